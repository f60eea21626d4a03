"""Files of any supported kind as Arrow batches, so that a file may be larger than memory."""

import csv
import glob
import itertools
import json
import math
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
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


def read_batches(
    sources: Sequence[str],
    key: str,
    keys: Collection[str] = (),
    matrix: str = "embedding",
    first_row: int = 0,
) -> Iterator[pa.RecordBatch]:
    """Sources are files, folders or glob patterns.

    `key` is the column of ids, and `keys` are others like it. A lone .npy array is the column
    `matrix`. NumPy files without ids get their row numbers, from `first_row`.
    """
    rows = first_row
    for path in (path for source in sources for path in paths_of(source)):
        readers = {
            "parquet": _parquet(path),
            "arrow": _arrow(path),
            "sheet": read_sheet(path, key, [key, *keys]),
            "lines": _json_lines(path),
            "numpy": _numpy(path, key, matrix, rows),
        }
        try:
            for batch in readers[_KINDS[path.suffix.lower()]]:
                rows += len(batch)
                yield batch
        except UnicodeDecodeError:
            raise InvalidInput(
                f'{path} is not UTF-8. Save it as "CSV UTF-8", or as .xlsx.'
            ) from None
        except InvalidInput:
            raise
        except (
            OSError,
            ValueError,
            KeyError,
            MemoryError,
            OverflowError,
            RecursionError,
            csv.Error,
            zipfile.BadZipFile,
            pa.ArrowException,
        ) as error:
            raise InvalidInput(f"cannot read {path}: {error}") from None


def find_column(batch: pa.RecordBatch, name: str) -> str | None:
    """The column of that name, in any letter case."""
    names: list[str] = batch.schema.names
    return (
        name
        if name in names
        else next((own for own in names if spelling(own) == spelling(name)), None)
    )


def required_column(batch: pa.RecordBatch, name: str, flag: str) -> pa.Array:
    if found := find_column(batch, name):
        return batch[found]
    raise InvalidInput(
        f"the file has no column {name!r}, only {', '.join(batch.schema.names)}. "
        f"Name one with {flag}."
    )


def paths_of(source: str) -> list[Path]:
    given = Path(source)
    if given.is_dir():
        inside = [p for p in sorted(given.rglob("*")) if not p.name.startswith(("_", "."))]
        found = [
            p
            for p in inside
            if _KINDS.get(p.suffix.lower()) in ("parquet", "arrow") and p.is_file()
        ]
    else:
        found = [given] if given.exists() else sorted(map(Path, glob.glob(source, recursive=True)))
    if not found:
        raise InvalidInput(
            f"{source} is no file, no folder of Parquet or Arrow files, and no pattern of any."
        )
    for path in found:
        if path.suffix.lower() not in _KINDS:
            raise InvalidInput(f"cannot tell what {path} is; expected one of {' '.join(_KINDS)}.")
    return found


def _parquet(path: Path) -> Iterator[pa.RecordBatch]:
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


def _numpy(path: Path, key: str, matrix: str, first_row: int) -> Iterator[pa.RecordBatch]:
    with ExitStack() as files:
        if path.suffix.lower() == ".npy":
            members: dict[str, IO[bytes]] = {matrix: files.enter_context(path.open("rb"))}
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
        raise ValueError(
            "it holds pickled objects or a lone value. Save arrays of numbers or strings."
        )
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
