"""Stored rows as vectors and as class probabilities."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, Mask
from shortlist_index.device import each_tile
from shortlist_index.points import Points
from shortlist_index.residency import RESIDENT, Blocked


class Matrix(Protocol):
    """Rows of numbers by ordinal, immutable. It can be pickled to reach a shard.

    One that computes its rows also has `derive(rows, device)`, to do so there.
    """

    @property
    def width(self) -> int: ...

    @property
    def key(self) -> frozenset[str]:
        """The pieces that it is made of. Equal keys mean equal contents."""

    def has(self, rows: Ints) -> Mask: ...

    def take(self, rows: Ints) -> NDArray[Any]:
        """A fresh array."""


class StoredMatrix(Matrix, Protocol):
    """One that writes extend, so that an index of it can outlive them."""

    def rows_since(self, key: frozenset[str]) -> Ints:
        """The rows that a matrix of that key may have lacked, or held otherwise."""


def load(matrix: Matrix, rows: Ints, device: torch.device) -> Tensor:
    """A fresh float32 tensor."""
    if device in RESIDENT and isinstance(matrix, Blocked):
        return RESIDENT[device].load(matrix, rows)
    if derive := getattr(matrix, "derive", None):
        return cast(Tensor, derive(rows, device))
    return torch.from_numpy(matrix.take(rows)).to(device).float()


@dataclass(frozen=True)
class Member:
    """One stored model: (rows, members * classes), whose classes are these of the committee's."""

    matrix: Matrix
    members: int
    classes: tuple[int, ...]


@dataclass(frozen=True)
class Probabilities:
    """One model, or several aligned by class. A class that a model lacks has probability 0."""

    parts: tuple[Member, ...]
    classes: int
    multilabel: bool = False

    @property
    def members(self) -> int:
        return sum(part.members for part in self.parts)

    @property
    def width(self) -> int:
        return self.members * self.classes

    @property
    def key(self) -> Hashable:
        return tuple((part.matrix.key, part.classes) for part in self.parts)

    def has(self, rows: Ints) -> Mask:
        return np.asarray(np.all([part.matrix.has(rows) for part in self.parts], axis=0))

    def of_members(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, members, classes)"""
        stacked = []
        for part in self.parts:
            own = load(part.matrix, rows, device).view(len(rows), part.members, len(part.classes))
            if len(part.classes) < self.classes:
                aligned = own.new_zeros(len(rows), part.members, self.classes)
                aligned[..., part.classes] = own
                own = aligned
            stacked.append(own)
        return stacked[0] if len(stacked) == 1 else torch.cat(stacked, 1)

    def mean(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, classes)"""
        each = self.of_members(rows, device)
        return each[:, 0] if self.members == 1 else each.mean(1)

    def residuals(self, rows: Ints, device: torch.device) -> Tensor:
        """The probabilities less the predicted label: the loss's gradient at the logits."""
        mean = self.mean(rows, device)
        if self.multilabel:
            return mean.sub_((mean > 0.5).float())
        return mean.scatter_add_(1, mean.argmax(1, keepdim=True), mean.new_full((len(mean), 1), -1))


class PointSource(Protocol):
    @property
    def width(self) -> int: ...

    def points(self, rows: Ints, device: torch.device) -> Points: ...


@dataclass(frozen=True)
class Magnitudes:
    """One stored number for each row, in place of the residuals of its probabilities."""

    matrix: Matrix
    width = 1

    @property
    def key(self) -> Hashable:
        return self.matrix.key

    def has(self, rows: Ints) -> Mask:
        return self.matrix.has(rows)

    def residuals(self, rows: Ints, device: torch.device) -> Tensor:
        return load(self.matrix, rows, device)


@dataclass(frozen=True)
class Space:
    """Embeddings or, with `probabilities`, the last layer's gradients, which are never built."""

    matrix: StoredMatrix
    stored_lengths: Matrix
    """One column: each row's Euclidean length."""
    unit: bool = False
    probabilities: Probabilities | Magnitudes | None = None

    @property
    def width(self) -> int:
        return self.matrix.width + (self.probabilities.width if self.probabilities else 0)

    @property
    def key(self) -> Hashable:
        return self.matrix.key, self.probabilities and self.probabilities.key

    def has(self, rows: Ints) -> Mask:
        found = self.matrix.has(rows)
        return found & self.probabilities.has(rows) if self.probabilities else found

    def points(self, rows: Ints, device: torch.device) -> Points:
        vectors = load(self.matrix, rows, device)
        if self.unit:
            vectors.div_(load(self.stored_lengths, rows, device))
        if self.probabilities:
            return Points(vectors, self.probabilities.residuals(rows, device))
        return Points(vectors)

    def lengths(self, rows: Ints, device: torch.device) -> Floats:
        """Euclidean, not squared."""
        out = np.ones(len(rows))
        if not self.unit:
            out[:] = self.stored_lengths.take(rows)[:, 0]
        if source := self.probabilities:

            def scale(tile: slice) -> None:
                residuals = source.residuals(rows[tile], device)
                out[tile] *= torch.linalg.vector_norm(residuals, dim=1).cpu().numpy()

            each_tile(device, scale, len(rows), source.width, 1 << 19)
        return out


@dataclass(frozen=True)
class HeldSpace:
    """Points that are already in memory, whose ordinals are their positions."""

    held: Points
    key: None = None

    @property
    def width(self) -> int:
        return sum(factor.shape[1] for factor in self.held.factors)

    def points(self, rows: Ints, device: torch.device) -> Points:
        return self.held[rows].to(device)

    def lengths(self, rows: Ints, device: torch.device) -> Floats:
        return self.held.lengths().cpu().numpy()[rows]


@dataclass(frozen=True)
class Directions:
    """Length 1. A zero vector gets an axis of its own, so that its cosine to any other is 0."""

    space: Space

    @property
    def width(self) -> int:
        return self.space.width + 1

    def points(self, rows: Ints, device: torch.device) -> Points:
        lengths = torch.from_numpy(self.space.lengths(rows, device)).to(device).float()[:, None]
        vectors = self.space.points(rows, device).vectors.div_(lengths.where(lengths > 0, 1))
        return Points(torch.cat([vectors, lengths == 0], 1))


AnySpace = Space | HeldSpace
