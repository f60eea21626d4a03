"""A file's columns as a pool's ids, labels, vectors and metadata."""

import json
import re
from collections import Counter
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist import InvalidInput, Pool
from shortlist.inputs import as_column, as_labels, as_sample_labels

_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")
_SCIENTIFIC = re.compile(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+")
_KEEP_AS_TEXT = "Export the batch as .xlsx, or import the id column as text."


def ids_for(pool: Pool, values: Any) -> pa.Array:
    """A column of ids, converted to the pool's type of id if it has one yet."""
    ids = as_column(values, "the id column")
    if ids.null_count:
        raise InvalidInput(f"{ids.null_count:,} rows have no id. Give each one, or remove it.")
    if ids.type == pa.int64():
        return ids.cast(pa.large_string()) if pool.id_type == "string" else ids
    if ids.type == pa.float64() or (pool.id_type == "integer" and len(ids)):
        return ids_for(pool, [_integer_id(cell) for cell in ids.to_pylist()])
    return ids


def refuse_damaged_ids(pool: Pool, ids: pa.Array) -> None:
    """Raises if a spreadsheet seems to have changed an id.

    A spreadsheet turns 007 into 7 and rounds long numbers, and the result may be another sample's
    id. The sign of that is a pending id which is missing, while its changed form is present.
    """
    given, pending = Counter(ids.to_pylist()), set(pool.samples("pending")["id"].to_pylist())
    missing = {_rounded(key): key for key in pending - given.keys()}
    for key, count in given.items():
        rounded, unexpected = _rounded(key), key not in pending or count > 1
        if rounded and rounded in missing and unexpected and _fits_a_spreadsheet(key, rounded):
            damage = f"the id {key!r} is what a spreadsheet makes of {missing[rounded]!r}"
            raise InvalidInput(f"{damage}. {_KEEP_AS_TEXT}")
    for key in given.keys() - pending:
        if _SCIENTIFIC.fullmatch(str(key)) and not len(pool.samples(where=[("id", "=", key)])):
            raise InvalidInput(f"a spreadsheet has rounded the id {key!r}. {_KEEP_AS_TEXT}")


def labels_for(pool: Pool, values: Any) -> pa.Array:
    """A column of labels, converted to the pool's type of label if it has one yet.

    In a multilabel pool, a cell's classes are separated by ; or , or |.
    """
    cells = as_sample_labels(values, "the label column", pool.task == "multilabel").to_pylist()
    if pool.task == "multilabel":
        cells = [
            cell if isinstance(cell, list | None) else re.split("[;,|]", str(cell).strip("[]"))
            for cell in cells
        ]
    rows = [_class_names(cell) for cell in cells]
    whole = r"(0|-?[1-9][0-9]{0,17})" + (r"([.,]0+)?" if pool.label_type == "integer" else "")
    if pool.label_type != "string" and all(re.fullmatch(whole, n) for row in rows for n in row):
        rows = [[int(re.split("[.,]", name)[0]) for name in row] for row in rows]
    labels = [
        row if isinstance(cell, list) else next(iter(row), None)
        for cell, row in zip(cells, rows, strict=True)
    ]
    return as_labels(labels, "the label column")


def vectors_of(values: pa.Array, name: str) -> Any:
    """In text, a vector is numbers between commas or spaces, as JSON or NumPy prints them."""
    if values.null_count:
        raise InvalidInput(
            f"{values.null_count:,} rows have no {name}. Give each one, or remove it."
        )
    if values.type not in (pa.string(), pa.large_string()):
        return values
    try:
        return [
            np.array(re.split(r"\s*,\s*|\s+", text.strip("[]() \n")), np.float64)
            for text in values.to_pylist()
        ]
    except ValueError as error:
        raise InvalidInput(
            f"{name} must be lists of numbers, such as [0.1, 0.2]: {error!s:.100}"
        ) from None


def metadata_of(values: pa.Array) -> pa.Array:
    """A column as metadata. A type that a pool cannot hold, such as a struct, becomes JSON text."""
    try:
        return as_column(values, "metadata")
    except InvalidInput:
        cells = values.to_pylist()
        texts = [None if cell is None else json.dumps(cell, default=_describe) for cell in cells]
        return pa.array(texts, pa.large_string())


def looks_mistyped(values: pa.Array) -> bool:
    """Whether a text column is mostly numbers or dates, spelled so that they compare wrongly."""
    if values.type != pa.large_string():
        return False
    texts = values.drop_null()[:200].to_pylist()
    like = [text for text in texts if re.fullmatch(r"[\W\d]*\d[\W\d]*(\w{3} \d{4})?", text)]
    ordered = all(re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9 :.]+|[0-9]+", text) for text in texts)
    return 2 * len(like) > len(texts) and not ordered


def _integer_id(cell: Any) -> int:
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()
    if re.fullmatch(r"-?[0-9]+(\.0+)?", text) and abs(key := int(text.partition(".")[0])) < 1 << 63:
        return key
    cause = f" A spreadsheet has rounded it. {_KEEP_AS_TEXT}" if _NUMBER.fullmatch(text) else ""
    raise InvalidInput(f"the id {text!r} is not an integer, as the pool's are.{cause}")


def _class_names(cell: Any) -> list[Any]:
    """A cell's one or several classes as text, without the blank ones."""
    parts = cell if isinstance(cell, list) else [cell]
    return [name for part in parts if part is not None and (name := str(part).strip())]


def _describe(value: Any) -> str:
    return f"({len(value):,} bytes)" if isinstance(value, bytes) else str(value)


def _rounded(key: int | str) -> str | None:
    """What survives of a numeric id in a spreadsheet, or None if the id is not a number.

    That is its exponent and first 14 digits. A 15th is kept too, but may be rounded or cut.
    """
    text = str(key)
    if not _NUMBER.fullmatch(text):
        return None
    mantissa, _, exponent = f"{Decimal(text.replace(',', '.')):.30e}".partition("e")
    return f"{mantissa[:15]}e{exponent}" if mantissa.strip("-0.") else "0"


def _fits_a_spreadsheet(key: int | str, rounded: str) -> bool:
    """Whether a spreadsheet could have written this id: no leading zero, and no 16th digit."""
    digits = re.split("[eE]", str(key))[0].lstrip("-")
    return (rounded == "0" or not digits.startswith("0")) and len(digits.rstrip("0")) <= 16
