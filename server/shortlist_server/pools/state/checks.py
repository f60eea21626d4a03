"""Checks of what clients send. Each error says what came, what was expected and what to do."""

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist.wire.columns import TEXT, element_type, is_list, text_bytes
from shortlist_index.backend import Mask

_NEAR_UNDERFLOW = 1e-15


def check_name(name: str, what: str) -> None:
    if not 0 < len(name) <= limits.NAME_CHARACTERS:
        raise InvalidInput(
            f"{what} has {len(name):,} characters; expected 1 to {limits.NAME_CHARACTERS}."
        )


def check_choice(value: str, what: str, known: Sequence[str]) -> None:
    if value not in known:
        raise InvalidInput(f"{what} is {value!r:.60}; expected {' or '.join(map(repr, known))}.")


def check_range(value: int, what: str, low: int, high: int) -> None:
    if not low <= value <= high:
        raise InvalidInput(f"{what} is {value:,}; expected {low:,} to {high:,}.")


def check_budget(budget: int | None) -> None:
    if budget is not None and budget < 0:
        raise InvalidInput(f"budget is {budget:,}; expected 0 or more, or None for no limit.")


def check_seed(seed: int | None) -> None:
    if seed is not None and seed < 0:
        raise InvalidInput(f"seed is {seed}; expected 0 or more.")


def check_lengths(ids: pa.Array, arrays: Mapping[str, Sized | None]) -> None:
    for name, values in arrays.items():
        if values is not None and len(values) != len(ids):
            raise InvalidInput(
                f"{name} has {len(values):,} rows, but there are {len(ids):,} ids. "
                "Pass one row for each id."
            )


def key_kind(kind: pa.DataType) -> str:
    names = {
        pa.int64(): "integers",
        TEXT: "strings",
        pa.float64(): "floats",
        pa.bool_(): "booleans",
    }
    if is_list(kind):
        return f"lists of {key_kind(kind.value_type)}"
    return names.get(kind, str(kind))


def check_text(values: pa.Array, what: str, most: int) -> None:
    if element_type(values.type) == TEXT:
        longest = text_bytes(values.flatten() if is_list(values.type) else values).max(initial=0)
        if longest > most:
            raise InvalidInput(f"{what} has a string of {longest:,} bytes; the limit is {most:,}.")


def check_keys(values: pa.Array, what: str) -> None:
    """Labels or classes, alone or in lists."""
    if element_type(values.type) not in (pa.int64(), TEXT, pa.null()):
        raise InvalidInput(f"{what} are {key_kind(values.type)}; expected integers or strings.")
    check_text(values, what, limits.KEY_BYTES)


def checked_ids(ids: pa.Array, what: str = "ids") -> pa.Array:
    if not len(ids):
        return pa.nulls(0, pa.int64())
    if ids.null_count:
        first = int(np.argmax(ids.is_null().to_numpy(False)))
        raise InvalidInput(f"{what} has {ids.null_count:,} missing values (first: row {first:,}).")
    if is_list(ids.type):
        raise InvalidInput(f"{what} has a list in each row; expected one integer or string.")
    check_keys(ids, what)
    return ids


def refuse_rows(
    bad: Mask, ids: pa.Array | None, fault: str, detail: Callable[[int], str], remedy: str
) -> None:
    if bad.any():
        first = int(bad.argmax())
        which = f"row {first:,}" if ids is None else f"id {ids[first].as_py()!r}"
        raise InvalidInput(
            f"{bad.sum():,} of {len(bad):,} {fault} (first: {which}, {detail(first)}). {remedy}"
        )


def check_finite(array: NDArray[Any], ids: pa.Array | None, what: str) -> None:
    flat = array.reshape(len(array), -1)
    limit = np.float64(limits.MAGNITUDE)
    if len(flat) and not -limit < float(flat.min()) <= float(flat.max()) < limit:
        wild = ~(np.abs(flat.astype(np.float64)) < limit)
        refuse_rows(
            np.asarray(wild.any(1)),
            ids,
            f"{what} rows hold NaN, infinity or a number past {limits.MAGNITUDE:g}",
            lambda row: f"value {flat[row, wild[row].argmax()]:g}",
            "Fix those rows or leave them out.",
        )


def stored_floats(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.dtype == np.float16 else array.astype(np.float32, copy=False)


def checked_vectors(
    array: NDArray[Any], ids: pa.Array | None, what: str, unit: bool
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """The vectors as they are stored, and their lengths as one column."""
    if array.ndim != 2:
        raise InvalidInput(f"{what} has shape {array.shape}; expected (rows, dimensions).")
    check_range(array.shape[1], f"the number of dimensions of {what}", 1, limits.DIMENSIONS)
    with np.errstate(all="ignore"):
        vectors = stored_floats(array)
        wide = vectors.astype(np.float32, copy=False)
        lengths = np.sqrt(wide[:, None, :] @ wide[:, :, None])[:, 0]
    if not (lengths < limits.MAGNITUDE).all():
        check_finite(array, ids, what)
        fault = f"{what} rows are longer than {limits.MAGNITUDE:g}"
        too_long = lengths[:, 0] >= limits.MAGNITUDE
        refuse_rows(too_long, ids, fault, lambda row: f"{lengths[row, 0]:g}", "Scale them down.")
    tiny = np.flatnonzero(lengths < _NEAR_UNDERFLOW)
    lengths[tiny, 0] = np.linalg.norm(wide[tiny].astype(np.float64), axis=1)
    if unit:
        fault = f"{what} rows have no direction, which a cosine pool needs"
        refuse_rows(lengths[:, 0] == 0, ids, fault, lambda row: "length 0", "Leave them out.")
    return vectors, lengths
