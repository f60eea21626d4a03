"""Files of any supported kind as Arrow batches, so that a file may be larger than memory."""

import csv
import glob
import itertools
import json
import math
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist import InvalidInput
from shortlist.files.sheets import read_sheet, spelling, text_lines

_BATCH_ROWS = 2048
_ROW_BYTES = 1 << 19
_KINDS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".xlsx"], "sheet"),
    **dict.fromkeys([".jsonl", ".ndjson"], "lines"),
    **dict.fromkeys([".npy", ".npz"], "numpy"),
}
_READ_ERRORS: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, KeyError, MemoryError)
_READ_ERRORS += (OverflowError, RecursionError, csv.Error, zipfile.BadZipFile, pa.ArrowException)


def read_batches(
    sources: Sequence[str],
    id_column: str,
    exact_columns: Collection[str] = (),
    lone_array: str = "embedding",
    first_row: int = 0,
) -> Iterator[pa.RecordBatch]:
    """Reads files a few thousand rows at a time.

    Args:
        sources: Files, folders or glob patterns.
        id_column: The column of ids. In a sheet, the header is the first row that has it.
        exact_columns: Other columns that a sheet must not read as floats, such as labels.
        lone_array: The column name to give the array of an .npy file.
        first_row: The first id for NumPy files without ids, whose rows are numbered.
    """
    for path in paths_of(sources):
        readers = {
            "parquet": _parquet(path),
            "arrow": _arrow(path),
            "sheet": read_sheet(path, id_column, [id_column, *exact_columns]),
            "lines": _json_lines(path),
            "numpy": _numpy(path, id_column, lone_array, first_row),
        }
        with _naming_failures(path):
            try:
                for batch in readers[_KINDS[path.suffix.lower()]]:
                    first_row += len(batch)
                    yield batch
            except UnicodeDecodeError:
                advice = 'Save it as "CSV UTF-8", or as .xlsx.'
                raise InvalidInput(f"{path} is not UTF-8. {advice}") from None


@contextmanager
def open_whole(path: Path) -> Iterator[Any]:
    """Opens an .npz archive, or else reads Parquet as one table. Index either by column name.

    Unlike in `read_batches`, the arrays of an archive may differ in length, and need no ids.
    """
    import pyarrow.parquet as pq

    with _naming_failures(f"{path} as Parquet or .npz"):
        path.stat()  # Arrow's error for a missing file gives no reason
        if path.suffix.lower() == ".npz":
            with np.load(path) as arrays:
                yield arrays
        else:
            yield pq.read_table(path)


def find_column(columns: Any, name: str) -> str | None:
    """How a batch, table or archive spells this column's name, or None if it has no such column."""
    names = _names(columns)
    alike = (other for other in names if spelling(other) == spelling(name))
    return name if name in names else next(alike, None)


def required_column(columns: Any, name: str, flag: str, source: Path | str = "the file") -> Any:
    """The column's values. If it is missing, the error suggests `flag` to name another."""
    if found := find_column(columns, name):
        return columns[found]
    listed = ", ".join(_names(columns))
    raise InvalidInput(f"{source} has no column {name!r}, only {listed}. Name one with {flag}.")


def paths_of(sources: Sequence[str]) -> Iterator[Path]:
    """The files that these names, folders and glob patterns stand for."""
    for source in sources:
        if (given := Path(source)).is_dir():
            found = list(filter(_is_table_part, sorted(given.rglob("*"))))
        elif given.exists():
            found = [given]
        else:
            found = sorted(map(Path, glob.glob(source, recursive=True)))
        if not found:
            raise InvalidInput(
                f"{source} is no file, no folder of Parquet or Arrow files, and no pattern of any."
            )
        if odd := [path for path in found if path.suffix.lower() not in _KINDS]:
            raise InvalidInput(f"cannot tell what {odd[0]} is; expected one of {' '.join(_KINDS)}.")
        yield from found


def _is_table_part(path: Path) -> bool:
    """Tools that write a table as a folder start their other files' names with _ or a dot."""
    is_table = _KINDS.get(path.suffix.lower()) in ("parquet", "arrow")
    return is_table and not path.name.startswith(("_", ".")) and path.is_file()


def _names(columns: Any) -> list[str]:
    return list(columns.schema.names if hasattr(columns, "schema") else columns)


@contextmanager
def _naming_failures(file: Path | str) -> Iterator[None]:
    """Turns the many errors that a bad file causes into one `InvalidInput` that names it."""
    try:
        yield
    except InvalidInput:
        raise
    except _READ_ERRORS as error:
        raise InvalidInput(f"cannot read {file}: {error}") from None


def _parquet(path: Path) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        yield from file.iter_batches(_BATCH_ROWS, columns=names)


def _arrow(path: Path) -> Iterator[pa.RecordBatch]:
    with pa.memory_map(str(path)) as file:
        if file.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(file)
            batches: Any = map(reader.get_batch, range(reader.num_record_batches))
        else:  # the stream format, which Hugging Face writes
            batches = pa.ipc.open_stream(file)
        for batch in batches:
            batch.validate(full=True)
            for start in range(0, len(batch), _BATCH_ROWS):
                yield batch.slice(start, _BATCH_ROWS)


def _json_lines(path: Path) -> Iterator[pa.RecordBatch]:
    """Read twice, so that a field has one type throughout."""

    def chunks() -> Iterator[list[Any]]:
        lines = ((number, line) for number, line in enumerate(text_lines(path), 1) if line.strip())
        while chunk := list(itertools.islice(lines, _BATCH_ROWS)):
            yield [_record(path, *line) for line in chunk]

    schemas = [pa.schema(pa.array(records).type) for records in chunks()]
    for records in chunks():
        schemas = [pa.unify_schemas(schemas, promote_options="permissive")]
        yield pa.RecordBatch.from_pylist(records, schemas[0])


def _record(path: Path, number: int, line: str) -> Any:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        record = error
    if not isinstance(record, dict):
        raise InvalidInput(f"line {number} of {path} is not one JSON object: {record!s:.80}")
    return record


def _numpy(path: Path, key: str, lone_array: str, first_row: int) -> Iterator[pa.RecordBatch]:
    with ExitStack() as files:
        if path.suffix.lower() == ".npy":
            members: dict[str, IO[bytes]] = {lone_array: files.enter_context(path.open("rb"))}
        else:
            archive = files.enter_context(zipfile.ZipFile(path))
            members = {
                Path(n).stem: files.enter_context(archive.open(n)) for n in archive.namelist()
            }
        for parts in itertools.zip_longest(*map(_array_rows, members.values()), fillvalue=()):
            if len(set(map(len, parts))) > 1:
                raise InvalidInput(f"the arrays of {path} differ in length: {', '.join(members)}.")
            batch = pa.record_batch(dict(zip(members, map(_as_arrow, parts), strict=True)))
            if not find_column(batch, key):
                if key != "id" or find_column(batch, "ids"):
                    required_column(batch, key, "--id-column")
                batch = batch.append_column(key, pa.array(first_row + np.arange(len(batch))))
            first_row += len(batch)
            yield batch


def _array_rows(file: IO[bytes]) -> Iterator[NDArray[Any]]:
    formats: Any = np.lib.format
    version = formats.read_magic(file)
    read = formats.read_array_header_1_0 if version == (1, 0) else formats.read_array_header_2_0
    shape, by_columns, dtype = read(file)
    if dtype.hasobject or not shape:
        advice = "Save arrays of numbers or strings."
        raise ValueError(f"it holds pickled objects or a lone value. {advice}")
    if math.prod(shape[1:]) * dtype.itemsize > _ROW_BYTES:
        raise ValueError(f"its shape is {shape}, and a row may have {_ROW_BYTES:,} bytes.")
    if by_columns:  # its rows are scattered over the file
        file.seek(0)
        whole = formats.read_array(file)
    for start in range(0, shape[0], _BATCH_ROWS):
        count = min(_BATCH_ROWS, shape[0] - start)
        if by_columns:
            yield whole[start : start + count]
        else:
            data = file.read(count * math.prod(shape[1:]) * dtype.itemsize)
            yield np.frombuffer(data, dtype).reshape(count, *shape[1:])


def _as_arrow(array: Any) -> pa.Array:
    values = pa.array(array.astype(array.dtype.newbyteorder("="), copy=False).ravel())
    for width in reversed(array.shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, width)
    return values
