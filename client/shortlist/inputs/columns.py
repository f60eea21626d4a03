"""Values with one row for each sample: numbers as NumPy arrays, and all else as Arrow columns."""

import uuid
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.inputs import libraries
from shortlist.inputs.scalars import as_text
from shortlist.wire.columns import TEXT, TIMESTAMP, is_list


def as_array(values: Any, name: str) -> NDArray[Any]:
    """Numbers with one row for each sample. A NumPy array is not copied."""
    values = libraries.from_torch(values)
    try:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            values = _arrow_matrix(libraries.plain_arrow(values))
        array = np.asarray(values)
        if array.dtype == object and array.ndim:  # a pandas column of rows
            array = np.array(array.tolist())
    except ValueError:
        raise InvalidInput(f"{name} has rows of different lengths; expected one length.") from None
    if array.dtype.kind not in "fiub" or not array.ndim:
        raise InvalidInput(
            f"{name} is {type(values).__name__} of {array.dtype}; expected a dense array of "
            "numbers, with one row for each id and none missing."
        )
    return array


def as_column(values: Any, name: str) -> pa.Array:
    """An Arrow array of one of the types that the protocol carries."""
    values = libraries.from_torch(values)
    if (columns := libraries.frame_columns(values)) is not None:
        if len(columns) != 1:
            raise InvalidInput(f"{name} is a frame of {len(columns)} columns; expected one column.")
        (values,) = columns.values()
    if isinstance(values, Set):
        values = list(values)
    if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
        raise InvalidInput(f"{name} is {values!r:.60}; expected a list or array, even of one.")
    try:
        if isinstance(values, np.ndarray) and values.ndim == 2:
            rows, width = values.shape
            values = pa.LargeListArray.from_arrays(np.arange(rows + 1) * width, values.ravel())
        elif libraries.is_arrow_stream(values):
            values = pa.chunked_array(values)
        elif not isinstance(values, pa.Array):
            values = pa.array(_uuids_as_text(values), from_pandas=True)
        array = libraries.plain_arrow(values)
        array = array.cast(_wire_type(array.type, name), safe=not pa.types.is_temporal(array.type))
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InvalidInput(
            f"{name} must hold values of one type, and integers below 2**63 (pass larger ones as "
            f"strings): {error}"
        ) from None
    if is_list(array.type) and array.flatten().null_count:
        raise InvalidInput(f"{name} has a list with a missing value in it. Leave that value out.")
    return array


def as_ids(values: Any, name: str = "ids") -> pa.Array:
    return as_column(libraries.flattened(libraries.from_torch(values)), name)


def as_named(values: Any, name: str) -> dict[str, Any]:
    """The columns of a mapping, a pandas frame, an Arrow table or a list of records."""
    if values is None:
        return {}
    if _is_records(values):
        keys = dict.fromkeys(key for record in values for key in record)
        values = {key: [record.get(key) for record in values] for key in keys}
    elif not hasattr(values, "items") and hasattr(values, "__arrow_c_stream__"):
        table = pa.table(values)
        values = dict(zip(table.column_names, table.columns, strict=True))
    if not hasattr(values, "items"):
        raise InvalidInput(f"{name} is {type(values).__name__}; expected {{name: column}}.")
    return {as_text(key, f"a name in {name}"): column for key, column in values.items()}


def absent_keys(values: Any) -> dict[str, NDArray[np.bool_]]:
    """For a list of records whose keys differ: for each key, a mask of the records that lack it."""
    if not _is_records(values):
        return {}
    keys = {key for record in values for key in record}
    if all(len(record) == len(keys) for record in values):
        return {}
    return {key: np.array([key not in record for record in values]) for key in keys}


def _is_records(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(record, Mapping) for record in values)


def _uuids_as_text(values: Any) -> Any:
    if getattr(values, "dtype", np.dtype(object)) is not np.dtype(object) or iter(values) is values:
        return values
    if isinstance(next((value for value in values if value is not None), None), uuid.UUID):
        return [str(value) if isinstance(value, uuid.UUID) else value for value in values]
    return values


def _arrow_matrix(array: pa.Array) -> NDArray[Any]:
    if not isinstance(array.type, libraries.LIST_TYPES):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    lengths = np.unique(array.value_lengths().fill_null(-1))
    if len(lengths) > 1 or array.null_count:
        raise ValueError("ragged rows")
    inner = _arrow_matrix(array.flatten())
    return inner.reshape(len(array), *lengths, *inner.shape[1:])


def _wire_type(kind: pa.DataType, name: str) -> pa.DataType:
    if isinstance(kind, libraries.LIST_TYPES) and not isinstance(
        kind.value_type, libraries.LIST_TYPES
    ):
        return pa.large_list(_wire_type(kind.value_type, name))
    if pa.types.is_timestamp(kind):
        return TIMESTAMP if kind.tz else pa.timestamp("us")
    for matches, wire_type in (
        (pa.types.is_integer(kind), pa.int64()),
        (pa.types.is_floating(kind), pa.float64()),
        (kind in (pa.string(), pa.large_string(), pa.string_view()), TEXT),
        (pa.types.is_date(kind), pa.date32()),
        (kind in (pa.bool_(), pa.null()), kind),
    ):
        if matches:
            return wire_type
    raise InvalidInput(
        f"{name} holds {kind}; expected numbers, strings, booleans, dates, times or lists of "
        "those. Convert it to strings."
    )
