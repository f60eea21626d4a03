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
_KEEP_AS_TEXT = "Export the batch as .xlsx, or import the id column as text."


def ids_for(pool: Pool, values: Any) -> pa.Array:
    """Of the pool's type, where it has one."""
    ids = as_column(values, "the id column")
    if ids.null_count:
        raise InvalidInput(f"{ids.null_count:,} rows have no id. Give each one, or remove it.")
    if ids.type == pa.int64():
        return ids.cast(pa.large_string()) if pool.id_type == "string" else ids
    if ids.type == pa.float64() or (pool.id_type == "integer" and len(ids)):
        texts = [
            f"{own:.15g}" if isinstance(own, float) else str(own).strip() for own in ids.to_pylist()
        ]
        for text in texts:
            if (
                not re.fullmatch(r"-?[0-9]+(\.0+)?", text)
                or abs(int(text.partition(".")[0])) >= 1 << 63
            ):
                rounded = (
                    " A spreadsheet has rounded it. " + _KEEP_AS_TEXT
                    if _NUMBER.fullmatch(text)
                    else ""
                )
                raise InvalidInput(
                    f"the id {text!r} is not an integer, as the pool's are.{rounded}"
                )
        return ids_for(pool, [int(text.partition(".")[0]) for text in texts])
    return ids


def refuse_damaged_ids(pool: Pool, ids: pa.Array) -> None:
    """A spreadsheet makes 7 of 007 and rounds long numbers, and the result may be another sample's
    id.
    """
    given, pending = Counter(ids.to_pylist()), set(pool.samples("pending")["id"].to_pylist())
    lost = {_in_a_spreadsheet(own): own for own in pending - given.keys()}
    for own, count in given.items():
        seen = _in_a_spreadsheet(own)
        if (
            seen is not None
            and seen in lost
            and (own not in pending or count > 1)
            and _looks_made(own, seen)
        ):
            raise InvalidInput(
                f"the id {own!r} is what a spreadsheet makes of {lost[seen]!r}. {_KEEP_AS_TEXT}"
            )
    for own in given.keys() - pending:
        if re.fullmatch(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+", str(own)) and not len(
            pool.samples(where=[("id", "=", own)])
        ):
            raise InvalidInput(f"a spreadsheet has rounded the id {own!r}. {_KEEP_AS_TEXT}")


def labels_for(pool: Pool, values: Any) -> pa.Array:
    """Of the pool's type, where it has one. In a cell, several are separated by ; or , or |."""
    cells = as_sample_labels(values, "the label column", pool.task == "multilabel").to_pylist()
    if pool.task == "multilabel":
        cells = [
            cell if isinstance(cell, list | None) else re.split("[;,|]", str(cell).strip("[]"))
            for cell in cells
        ]
    parts = [
        [
            str(part).strip()
            for part in (cell if isinstance(cell, list) else [cell])
            if part is not None
        ]
        for cell in cells
    ]
    whole = r"(0|-?[1-9][0-9]{0,17})" + (r"([.,]0+)?" if pool.label_type == "integer" else "")
    integers = pool.label_type != "string" and all(
        re.fullmatch(whole, part) for own in parts for part in own if part
    )
    typed = [
        [int(re.split("[.,]", part)[0]) if integers else part for part in own if part]
        for own in parts
    ]
    return as_labels(
        [
            own if isinstance(cell, list) else next(iter(own), None)
            for cell, own in zip(cells, typed, strict=True)
        ],
        "the label column",
    )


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
    """What a pool cannot hold as it is, such as a struct, is kept as JSON text."""
    try:
        return as_column(values, "metadata")
    except InvalidInput:
        texts = [
            None if own is None else json.dumps(own, default=_plain) for own in values.to_pylist()
        ]
        return pa.array(texts, pa.large_string())


def looks_mistyped(values: pa.Array) -> bool:
    """Whether text is mostly numbers or dates in some spelling, which would not compare as such."""
    if values.type != pa.large_string():
        return False
    texts = values.drop_null()[:200].to_pylist()
    like = [text for text in texts if re.fullmatch(r"[\W\d]*\d[\W\d]*(\w{3} \d{4})?", text)]
    ordered = all(re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9 :.]+|[0-9]+", text) for text in texts)
    return 2 * len(like) > len(texts) and not ordered


def _plain(value: Any) -> str:
    return f"({len(value):,} bytes)" if isinstance(value, bytes) else str(value)


def _in_a_spreadsheet(key: int | str) -> str | None:
    """Its first 14 digits and its size, which survive whether the 15th is rounded or cut."""
    text = str(key)
    if not _NUMBER.fullmatch(text):
        return None
    mantissa, _, exponent = f"{Decimal(text.replace(',', '.')):.30e}".partition("e")
    return f"{mantissa[:15]}e{exponent}" if mantissa.strip("-0.") else "0"


def _looks_made(key: int | str, seen: str) -> bool:
    """Whether a spreadsheet could have written it: no leading zero, and no 16th digit."""
    digits = re.split("[eE]", str(key))[0].lstrip("-")
    return (seen == "0" or not digits.startswith("0")) and len(digits.rstrip("0")) <= 16
