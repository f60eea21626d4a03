"""What users pass (NumPy, torch, Arrow, pandas, lists) as NumPy or Arrow of the wire's types."""

import functools
import json
import math
import numbers
import uuid
from collections.abc import Callable, Iterable, KeysView, Mapping, Set
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.wire.columns import TEXT, TIMESTAMP, element_type, is_list

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def user_call(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Starts errors about a call's arguments with its name, as those from the server do."""

    @functools.wraps(call)
    def named(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return call(*args, **kwargs)
        except InvalidInput as error:
            if not str(error).partition(": ")[0].isidentifier():
                error.args = (f"{call.__name__}: {error}",)
            raise

    return named


def as_integer(value: Any, name: str, bits: int = 64) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise InvalidInput(f"{name} is {value!r}; expected a whole number.")
    number = int(value)  # type: ignore[call-overload]
    if abs(number) >= 1 << (bits - 1):
        raise InvalidInput(f"{name} is {value!r}; expected less than 2**{bits - 1}.")
    return int(number)


def as_number(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise InvalidInput(f"{name} is {value!r}; expected a number.")
    return float(value)


def as_seconds(value: Any, name: str) -> float | None:
    if value is not None and not (isinstance(value, numbers.Real) and float(value) > 0):
        raise InvalidInput(f"{name} is {value!r}; expected a number of seconds above 0.")
    return None if value in (None, math.inf) else float(value)


def as_text(value: Any, name: str) -> str:
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{name} is {value!r}; expected a string that is not empty.")
    return value


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """A strategy's options from text such as "beta=20"."""
    options = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InvalidInput(f"the option {pair!r} has no value; expected NAME=VALUE.")
        options[name] = parse_value(value)
    return options


def parse_value(text: str) -> Any:
    """A number, a boolean or quoted text as JSON spells it. Anything else is a string."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def as_array(values: Any, name: str) -> NDArray[Any]:
    """Numbers with one row for each sample. A NumPy array is not copied."""
    values = _from_torch(values)
    try:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            values = _arrow_matrix(_plain(values))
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


def in_order_of(values: Any, classes: pa.Array | None) -> Any:
    """A frame whose columns are named after the classes, with them in that order."""
    if (columns := _frame(values)) is None:
        return values
    names = list(range(len(columns))) if classes is None else classes.to_pylist()
    return (
        np.column_stack([columns[name] for name in names]) if set(names) == set(columns) else values
    )


def as_column(values: Any, name: str) -> pa.Array:
    values = _from_torch(values)
    if (columns := _frame(values)) is not None:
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
        elif hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
            values = pa.chunked_array(values)
        elif not isinstance(values, pa.Array):
            values = pa.array(_uuids_as_text(values), from_pandas=True)
        array = _plain(values)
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
    return as_column(_flattened(_from_torch(values)), name)


def as_sample_labels(values: Any, name: str, multilabel: bool, classes: Any = None) -> pa.Array:
    """A label for each sample. If `multilabel`, a 2-D array or a frame holds 0/1 indicators.

    Their columns stand for `classes`, or else for a frame's column names, or for 0, 1, ...
    """
    values = _from_torch(values) if hasattr(values, "detach") else values
    if not multilabel:
        return as_labels(_flattened(values), name)
    matrix, names = _label_matrix(values, name)
    if matrix is None:
        return as_labels(values, name)
    if matrix.dtype.kind not in "fiub" or not np.isin(matrix, (0, 1)).all():
        raise InvalidInput(
            f"{name} is a 2-D array, so it must hold 0 or 1 for each class. Pass lists of classes "
            "as nested lists, and threshold probabilities first."
        )
    names = as_labels(names if classes is None else classes, "classes")
    if len(names) != matrix.shape[1]:
        raise InvalidInput(f"{name} has {matrix.shape[1]:,} columns for {len(names):,} classes.")
    offsets = np.append(0, np.count_nonzero(matrix, axis=1).cumsum())
    return pa.LargeListArray.from_arrays(offsets, names.take(np.nonzero(matrix)[1]))


def as_labels(values: Any, name: str) -> pa.Array:
    """Whole floats, which pandas makes of integers with gaps, and booleans become integers."""
    if isinstance(values, Set) and not isinstance(values, KeysView):
        raise InvalidInput(f"{name} is a set, whose order is arbitrary. Pass a list.")
    if (columns := _frame(values)) is not None and len(columns) == 1:
        (values,) = columns.values()
    of_objects = getattr(values, "dtype", None) is np.dtype(object) and values.ndim == 1
    if isinstance(values, list | tuple) or of_objects:
        values = [None if isinstance(v, str) and not v.strip() else _from_torch(v) for v in values]
    array = as_column(values, name)
    if element_type(array.type) not in (pa.float64(), pa.bool_()):
        return array
    if array.type == pa.float64():
        array = pa.array(array.to_numpy(False), from_pandas=True)
    try:
        return array.cast(pa.large_list(pa.int64()) if is_list(array.type) else pa.int64())
    except pa.ArrowInvalid as error:
        raise InvalidInput(f"{name} must be integers or strings: {error}") from None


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


def left_out(values: Any) -> dict[str, NDArray[np.bool_]]:
    """For a list of records: each key that some of them lack, and which those are."""
    if not _is_records(values):
        return {}
    keys = {key for record in values for key in record}
    if all(len(record) == len(keys) for record in values):
        return {}
    return {key: np.array([key not in record for record in values]) for key in keys}


def _is_records(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(record, Mapping) for record in values)


def _frame(values: Any) -> dict[Any, Any] | None:
    """The columns of a pandas or polars frame or an Arrow table. None for anything else."""
    if not hasattr(values, "columns"):
        return None
    return {name: values[name] for name in getattr(values, "column_names", values.columns)}


def _flattened(values: Any) -> Any:
    one_column = isinstance(values, np.ndarray) and values.shape[1:] == (1,)
    return np.asarray(values)[:, 0] if one_column else values


def _label_matrix(values: Any, name: str) -> tuple[NDArray[Any] | None, Any]:
    """The values as a 2-D array, if they are one, and the names of its columns."""
    if (columns := _frame(values)) is not None:
        arrays = [np.asarray(column) for column in columns.values()]
        if len(arrays) == 1 and arrays[0].dtype == object:  # one column of lists
            return None, None
        return np.column_stack(arrays), list(columns)
    if hasattr(values, "toarray"):  # SciPy's sparse matrices
        values = values.toarray()
    elif hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        values = pa.chunked_array(values)
    if isinstance(values, pa.Array | pa.ChunkedArray) and pa.types.is_fixed_size_list(
        getattr(values.type, "storage_type", values.type)
    ):
        values = as_array(values, name)
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return np.asarray(values), range(values.shape[1])
    return None, None


def _uuids_as_text(values: Any) -> Any:
    if getattr(values, "dtype", np.dtype(object)) is not np.dtype(object) or iter(values) is values:
        return values
    if isinstance(next((own for own in values if own is not None), None), uuid.UUID):
        return [str(own) if isinstance(own, uuid.UUID) else own for own in values]
    return values


def _from_torch(values: Any) -> Any:
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return [_from_torch(value).tolist() for value in values]
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu()
    if tensor.is_floating_point() and str(tensor.dtype) not in ("torch.float16", "torch.float64"):
        tensor = tensor.float()  # NumPy has no bfloat16 or float8
    return tensor.numpy()[()]


def _plain(array: Any) -> pa.Array:
    """One chunk, with no dictionary or extension around it."""
    if isinstance(array, pa.ChunkedArray):
        if pa.types.is_dictionary(array.type) and array.num_chunks > 1:
            return pa.concat_arrays([_plain(chunk) for chunk in array.chunks])
        if array.type == pa.string():
            array = array.cast(TEXT)  # one chunk of `string` holds only 2 GiB
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        if array.type.extension_name == "arrow.uuid":
            return pa.array(
                [own and str(uuid.UUID(bytes=own)) for own in array.storage.to_pylist()]
            )
        if isinstance(array.type, pa.FixedShapeTensorType) and len(array.type.shape) > 1:
            return pa.array(array.to_numpy_ndarray().tolist())
        return array.storage
    if isinstance(array, pa.DictionaryArray):
        names = array.dictionary  # polars' are string views, which `take` does not read
        return (names.cast(TEXT) if names.type == pa.string_view() else names).take(array.indices)
    if isinstance(array.type, _LISTS) and pa.types.is_dictionary(array.type.value_type):
        return pa.array(array.to_pylist())
    return array


def _arrow_matrix(array: pa.Array) -> NDArray[Any]:
    if not isinstance(array.type, _LISTS):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    lengths = np.unique(array.value_lengths().fill_null(-1))
    if len(lengths) > 1 or array.null_count:
        raise ValueError("ragged rows")
    inner = _arrow_matrix(array.flatten())
    return inner.reshape(len(array), *lengths, *inner.shape[1:])


def _wire_type(kind: pa.DataType, name: str) -> pa.DataType:
    if isinstance(kind, _LISTS) and not isinstance(kind.value_type, _LISTS):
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
