"""Reads sheets, meaning CSV files and .xlsx workbooks, and works out their columns' types."""

import csv
import itertools
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from shortlist import InvalidInput

FORMULA = re.compile(r"'*[=+\-@\t\r]")
"""Text that a spreadsheet would run. It is written after an apostrophe, and read without one."""
_ESCAPED_UNDERSCORE = re.compile("_x005F_(?=x[0-9A-Fa-f]{4}_)")
_TITLE_LINES = 100
_BATCH_CELLS = 1 << 17
_LINE_CHARACTERS = 1 << 24
# The types that a column may get, narrowest first, and what their text looks like. A value with a
# leading zero or too many digits stays text, since a number would lose those.
_TYPES = {
    pa.bool_(): "(?i)true|false",
    pa.int64(): r"(0|-?[1-9]\d*)(\.0)?",
    pa.float64(): r"-?(0|[1-9]\d{0,14}|(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|\d[eE][-+]\d+)",
}


class NoHeader(InvalidInput):
    """No row of a sheet names the column that was asked for."""


def spelling(name: str) -> str:
    """A column's name in a form that ignores case, underscores and extra spaces."""
    return " ".join(name.replace("_", " ").split()).casefold()


def text_lines(path: Path) -> Generator[str, None, None]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        while line := file.readline(_LINE_CHARACTERS):
            if len(line) == _LINE_CHARACTERS:
                raise InvalidInput(f"{path} has a line of {len(line):,} characters or more.")
            yield line


def read_sheet(path: Path, key: str, exact_columns: Collection[str]) -> Iterator[pa.RecordBatch]:
    """Reads the rows below the header, which is the first row that has the column `key`.

    `exact_columns` become integers or stay text, since a float could change an id or a label. The
    file is read twice, so that each column has one type throughout.
    """
    possible: dict[str, list[pa.DataType]] = {}
    for batch in _text_batches(path, key):
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            exact = spelling(name) in map(spelling, exact_columns)
            kinds = [pa.int64()] if exact else list(_TYPES)
            possible[name] = [kind for kind in possible.get(name, kinds) if _fits(values, kind)]
    schema = pa.schema(
        {name: kinds[0] if kinds else pa.large_string() for name, kinds in possible.items()}
    )
    for batch in _text_batches(path, key):
        yield pa.record_batch([_cast(batch[field.name], field.type) for field in schema], schema)


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    import pyarrow.compute as pc

    if kind == pa.int64():  # pandas writes 1.0 for 1 in a column with gaps
        values = pc.replace_substring_regex(values, r"\.0$", "")
    return values.cast(kind)


def _fits(values: pa.Array, kind: pa.DataType) -> bool:
    import pyarrow.compute as pc

    if values.null_count == len(values):
        return True
    try:
        return bool(
            pc.all(pc.match_substring_regex(values, f"^({_TYPES[kind]})$")).as_py()
            and _cast(values, kind)
        )
    except pa.ArrowInvalid:
        return False


def _text_batches(path: Path, key: str) -> Iterator[pa.RecordBatch]:
    rows = _workbook_rows(path, key) if path.suffix.lower() == ".xlsx" else _csv_rows(path, key)
    header = [name.strip() for name in next(rows)]
    named = [name for name in header if name]
    if len(set(map(spelling, named))) < len(named):
        raise InvalidInput(f"{path} has a column name twice in {', '.join(named)}. Rename one.")
    held: list[list[str | None]] = []
    size = 0
    for row in rows:
        cells = [_cell(text) for text in row]
        if stray := [cell for cell in cells[len(header) :] if cell]:
            raise InvalidInput(
                f"{path}: the row of {row[0]!r:.40} has more cells than the header "
                f"({stray[0]!r:.40}). "
                "Put text that holds the separator in double quotes."
            )
        if any(cells) and [cell or "" for cell in cells] != header:
            held.append(cells + [None] * (len(header) - len(cells)))
            size += len(header) + sum(map(len, row)) // 64
        if size >= _BATCH_CELLS:
            yield _batch(header, held)
            held, size = [], 0
    yield _batch(header, held)


def _cell(text: str) -> str | None:
    text = text.strip()
    return (text[1:] if text.startswith("'") and FORMULA.match(text) else text) or None


def _batch(header: list[str], rows: list[list[str | None]]) -> pa.RecordBatch:
    columns = {name: [row[place] for row in rows] for place, name in enumerate(header) if name}
    return pa.record_batch(
        {name: pa.array(cells, pa.large_string()) for name, cells in columns.items()}
    )


def _csv_rows(path: Path, key: str) -> Iterator[list[str]]:
    """The header and the rows below it."""
    csv.field_size_limit(_LINE_CHARACTERS)
    with closing(text_lines(path)) as file:
        for line in itertools.islice(file, _TITLE_LINES):
            try:
                delimiter = csv.Sniffer().sniff(line[:4096], ",;\t|").delimiter
            except csv.Error:  # one column, or a title
                delimiter = ","
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if spelling(key) in map(spelling, header):
                yield header
                yield from csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
                return
    raise _no_header(path, key)


def _workbook_rows(path: Path, key: str) -> Iterator[list[str]]:
    """The first header in the workbook, and the rows of every sheet that has that header."""
    import openpyxl

    first: list[str] = []
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True):
            sheet.reset_dimensions()
            rows = ([_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
            for header in itertools.islice(rows, _TITLE_LINES):
                if spelling(key) in map(spelling, header):
                    if not first:
                        first = header
                        yield header
                    if _names(header) == _names(first):  # such as a sheet for each labeler
                        yield from rows
                    break
    if not first:
        raise _no_header(path, key)


def _names(header: list[str]) -> str:
    return "\t".join(map(spelling, header)).rstrip()


def _text(cell: Any) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return f"{cell:.15g}"  # all the digits that a spreadsheet keeps
    text = "" if cell is None else _ESCAPED_UNDERSCORE.sub("_", str(cell))
    return f"'{text}" if text.startswith("'") and FORMULA.match(text) else text


def _no_header(path: Path, key: str) -> NoHeader:
    return NoHeader(f"{path} has no header with a column {key!r}. Add one, or pass --id-column.")
