"""What the index needs of stored arrays. The server's columns implement these protocols."""

from collections.abc import Hashable
from typing import Any, Protocol, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.backend import GPU_CACHES, Blocked, Ints, Mask


class Matrix(Protocol):
    """Rows of numbers by ordinal, immutable. It can be pickled to reach a shard.

    One that computes its rows also has `derive(rows, device)`, to do so there.
    """

    @property
    def width(self) -> int: ...

    @property
    def key(self) -> frozenset[str]:
        """The names of the segments that it is made of. Equal keys mean equal contents."""

    def has(self, rows: Ints) -> Mask: ...

    def take(self, rows: Ints) -> NDArray[Any]:
        """A fresh array."""


class StoredMatrix(Matrix, Protocol):
    """A matrix that can say what was written to it since, so that an index of it stays useful."""

    def rows_since(self, key: frozenset[str]) -> Ints:
        """The rows that were added or changed since the matrix had that key."""


def load(matrix: Matrix, rows: Ints, device: torch.device) -> Tensor:
    """A fresh float32 tensor."""
    if device in GPU_CACHES and isinstance(matrix, Blocked):
        return GPU_CACHES[device].load(matrix, rows)
    if derive := getattr(matrix, "derive", None):
        return cast(Tensor, derive(rows, device))
    return torch.from_numpy(matrix.take(rows)).to(device).float()


class Stored(Protocol):
    """Anything that has values for some rows. Equal keys mean equal contents."""

    @property
    def width(self) -> int: ...

    @property
    def key(self) -> Hashable: ...

    def has(self, rows: Ints) -> Mask: ...


class Derived:
    """A base for dataclasses that compute something from the stored arrays among their fields.

    It has the rows that they all have, and is as wide as the last. It is a `Stored` itself.
    """

    @property
    def width(self) -> int:
        return self._arrays()[-1].width

    @property
    def key(self) -> Hashable:
        return tuple(getattr(value, "key", value) for value in vars(self).values())

    def has(self, rows: Ints) -> Mask:
        return np.asarray(np.all([array.has(rows) for array in self._arrays()], axis=0))

    def _arrays(self) -> list[Stored]:
        return [value for value in vars(self).values() if hasattr(value, "has")]
