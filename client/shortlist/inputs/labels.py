"""Labels and class names, which are integers or strings, or lists of those if multilabel."""

from collections.abc import KeysView, Set
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.inputs.columns import as_array, as_column
from shortlist.inputs.libraries import flattened, frame_columns, from_torch, is_arrow_stream
from shortlist.wire.columns import element_type, is_list


def as_labels(values: Any, name: str) -> pa.Array:
    """Booleans become integers. So do whole floats, which pandas makes of integers with gaps."""
    if isinstance(values, Set) and not isinstance(values, KeysView):
        raise InvalidInput(f"{name} is a set, whose order is arbitrary. Pass a list.")
    if (columns := frame_columns(values)) is not None and len(columns) == 1:
        (values,) = columns.values()
    of_objects = getattr(values, "dtype", None) is np.dtype(object) and values.ndim == 1
    if isinstance(values, list | tuple) or of_objects:
        values = [None if isinstance(v, str) and not v.strip() else from_torch(v) for v in values]
    array = as_column(values, name)
    if element_type(array.type) not in (pa.float64(), pa.bool_()):
        return array
    if array.type == pa.float64():
        array = pa.array(array.to_numpy(False), from_pandas=True)
    try:
        return array.cast(pa.large_list(pa.int64()) if is_list(array.type) else pa.int64())
    except pa.ArrowInvalid as error:
        raise InvalidInput(f"{name} must be integers or strings: {error}") from None


def as_sample_labels(values: Any, name: str, multilabel: bool, classes: Any = None) -> pa.Array:
    """A label for each sample.

    If `multilabel`, a 2-D array or a frame holds 0 or 1 for each class. Its columns stand for
    `classes`, or else for the frame's column names, or else for 0, 1, ...
    """
    values = from_torch(values) if hasattr(values, "detach") else values
    if not multilabel:
        return as_labels(flattened(values), name)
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


def in_class_order(values: Any, classes: pa.Array | None) -> Any:
    """Puts a frame's columns in the order of `classes`, if they are named after the classes."""
    if (columns := frame_columns(values)) is None:
        return values
    names = list(range(len(columns))) if classes is None else classes.to_pylist()
    return np.column_stack([columns[n] for n in names]) if set(names) == set(columns) else values


def _label_matrix(values: Any, name: str) -> tuple[NDArray[Any] | None, Any]:
    """The values as a 2-D array, if they are one, and the names of its columns."""
    if (columns := frame_columns(values)) is not None:
        arrays = [np.asarray(column) for column in columns.values()]
        if len(arrays) == 1 and arrays[0].dtype == object:  # one column of lists
            return None, None
        return np.column_stack(arrays), list(columns)
    if hasattr(values, "toarray"):  # SciPy's sparse matrices
        values = values.toarray()
    elif is_arrow_stream(values):
        values = pa.chunked_array(values)
    if isinstance(values, pa.Array | pa.ChunkedArray) and pa.types.is_fixed_size_list(
        getattr(values.type, "storage_type", values.type)
    ):
        values = as_array(values, name)
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return np.asarray(values), range(values.shape[1])
    return None, None
