"""Unwraps the containers of torch, pandas, polars and Arrow.

The first three are recognised by their attributes, so that the client need not import them.
"""

import uuid
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.wire.columns import TEXT

LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def from_torch(values: Any) -> Any:
    """Converts a tensor to NumPy, and a list of tensors to lists. Other values are unchanged."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return [from_torch(value).tolist() for value in values]
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu()
    if tensor.is_floating_point() and str(tensor.dtype) not in ("torch.float16", "torch.float64"):
        tensor = tensor.float()  # NumPy has no bfloat16 or float8
    return tensor.numpy()[()]


def frame_columns(values: Any) -> dict[Any, Any] | None:
    """The columns of a pandas or polars frame or an Arrow table. None for anything else."""
    if not hasattr(values, "columns"):
        return None
    return {name: values[name] for name in getattr(values, "column_names", values.columns)}


def flattened(values: Any) -> Any:
    """Converts an array of shape (n, 1) to shape (n,). Other values are unchanged."""
    one_column = isinstance(values, np.ndarray) and values.shape[1:] == (1,)
    return np.asarray(values)[:, 0] if one_column else values


def is_arrow_stream(values: Any) -> bool:
    """Whether to read it as Arrow chunks. pandas offers those too, but `pa.array` reads it."""
    return hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc")


def plain_arrow(array: Any) -> pa.Array:
    """The same values in one chunk, without dictionary encoding or an extension type."""
    if isinstance(array, pa.ChunkedArray):
        if pa.types.is_dictionary(array.type) and array.num_chunks > 1:
            return pa.concat_arrays([plain_arrow(chunk) for chunk in array.chunks])
        if array.type == pa.string():
            array = array.cast(TEXT)  # one chunk of `string` holds only 2 GiB
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        if array.type.extension_name == "arrow.uuid":
            stored = array.storage.to_pylist()
            return pa.array([raw and str(uuid.UUID(bytes=raw)) for raw in stored])
        if isinstance(array.type, pa.FixedShapeTensorType) and len(array.type.shape) > 1:
            return pa.array(array.to_numpy_ndarray().tolist())
        return array.storage
    if isinstance(array, pa.DictionaryArray):
        names = array.dictionary  # polars' are string views, which `take` does not read
        return (names.cast(TEXT) if names.type == pa.string_view() else names).take(array.indices)
    if isinstance(array.type, LIST_TYPES) and pa.types.is_dictionary(array.type.value_type):
        return pa.array(array.to_pylist())
    return array
