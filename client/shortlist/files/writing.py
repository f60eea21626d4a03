"""Writes a table to a file, in a form that a spreadsheet will not reinterpret."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from shortlist import InvalidInput
from shortlist.files.sheets import FORMULA

_SHEET_ROWS = 1_048_575
_CELL_BYTES = 2 * 32_767  # Excel counts in units of UTF-16
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LIKE_AN_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")  # Excel reads _x0100_ as one character


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InvalidInput(
            f"cannot tell what to write to {path}; expected one of {' '.join(_WRITERS)}."
        )
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InvalidInput(
            f"cannot write {path}: it is a folder, or its folder is missing or read-only."
        )


def write_table(table: pa.Table, path: Path) -> None:
    """Writes a draft and then renames it, so that a failure leaves any old file whole."""
    check_writable(path)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        _WRITERS[path.suffix.lower()](table, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def records(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(4096):
        yield from batch.to_pylist()


def as_json(value: Any) -> str:
    """JSON has no infinity or NaN, so those become null."""
    plain = json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
    return json.dumps(plain)


def cell_text(value: Any) -> str:
    """A value as the text of one cell. A list becomes "a; b", or "[]" if it is empty."""
    if isinstance(value, list):
        return "; ".join(map(str, value)) or "[]"
    return "" if value is None else str(value)


def _csv(table: pa.Table, path: Path) -> None:
    def cell(value: Any) -> str:
        text = cell_text(value)
        return f"'{text}" if isinstance(value, str | list) and FORMULA.match(text) else text

    # Without a byte-order mark, Excel on Windows reads the file in the local code page.
    plain = all(map(_is_ascii, [pa.array(table.column_names), *table.columns]))
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(map(cell, table.column_names))
        writer.writerows(map(cell, record.values()) for record in records(table))


def _is_ascii(values: pa.Array | pa.ChunkedArray) -> bool:
    import pyarrow.compute as pc

    if hasattr(values.type, "value_type"):
        return _is_ascii(pc.list_flatten(values))
    is_text = values.type in (pa.string(), pa.large_string())
    return not is_text or pc.all(pc.string_is_ascii(values)).as_py() is not False


def _workbook(table: pa.Table, path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import WriteOnlyCell

    if len(table) > _SHEET_ROWS:
        raise InvalidInput(
            f"a sheet holds {_SHEET_ROWS:,} rows, not {len(table):,}. Write Parquet or CSV."
        )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("shortlist")
    sheet.freeze_panes = "A2"

    def cell(name: str, value: Any) -> Any:
        if isinstance(value, int | float) and abs(value) < 1e15 and name != "id":
            return value
        text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", cell_text(value))
        text = text.encode("utf-16-le")[:_CELL_BYTES].decode("utf-16-le", "ignore")
        made = WriteOnlyCell(sheet, _LIKE_AN_ESCAPE.sub("_x005F_", text) or None)
        made.number_format = "@"  # so that a typed label such as 007 stays text too
        if text:
            made.data_type = "s"
        return made

    sheet.append([cell("", name) for name in table.column_names])
    for record in records(table):
        sheet.append([cell(*item) for item in record.items()])
    workbook.save(path)


def _parquet(table: pa.Table, path: Path) -> None:
    import pyarrow.parquet as pq

    pq.write_table(table, path)


def _json_lines(table: pa.Table, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{as_json(record)}\n" for record in records(table))


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    ".csv": _csv,
    ".xlsx": _workbook,
    ".parquet": _parquet,
    ".jsonl": _json_lines,
}
