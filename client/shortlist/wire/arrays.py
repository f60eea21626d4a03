"""NumPy arrays to and from `Array` messages."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import limits

_DTYPES: dict[Any, np.dtype[Any]] = {
    pb.Array.FLOAT16: np.dtype("<f2"),
    pb.Array.FLOAT32: np.dtype("<f4"),
    pb.Array.FLOAT64: np.dtype("<f8"),
}
_TYPES = {dtype: code for code, dtype in _DTYPES.items()}


def write_array(message: pb.Array, array: NDArray[Any]) -> None:
    """Fills `message` in place, since handing it to a parent would copy the data again."""
    message.shape.extend(array.shape)
    message.type = _TYPES[array.dtype]
    message.data = array.tobytes()


def read_array(message: pb.Array, name: str) -> NDArray[Any]:
    if not 1 <= len(message.shape) <= 3:
        raise InvalidInput(f"{name} has {len(message.shape)} axes; expected 1 to 3 in its shape.")
    if message.type not in _DTYPES:
        raise InvalidInput(f"{name} has the unknown number type {message.type}.")
    shape, data, dtype = tuple(message.shape), message.data, _DTYPES[message.type]
    count = math.prod(shape)
    if math.prod(shape[1:]) > limits.CLASSES * limits.MEMBERS:
        raise InvalidInput(f"{name} has shape {shape}, whose rows would not fit in a message.")
    if 0 in shape[1:]:
        raise InvalidInput(f"{name} has shape {shape}; expected at least one number a row.")
    if not data and len(message.values) == count:
        return np.array(message.values, np.float64).reshape(shape)
    if message.values or len(data) != count * dtype.itemsize:
        raise InvalidInput(
            f"{name} has {len(data):,} bytes of data and {len(message.values):,} values, but shape "
            f"{shape} needs either {count * dtype.itemsize:,} bytes or {count:,} values."
        )
    return np.frombuffer(data, dtype).reshape(shape)
