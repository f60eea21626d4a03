"""Vector spaces: where the points of some rows come from."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Floats, Ints, Mask, each_tile
from shortlist_index.vectors.matrices import Derived, Matrix, StoredMatrix, load
from shortlist_index.vectors.points import Points
from shortlist_index.vectors.probabilities import Probabilities


class PointSource(Protocol):
    @property
    def width(self) -> int: ...

    def points(self, rows: Ints, device: torch.device) -> Points: ...


@dataclass(frozen=True)
class Magnitudes(Derived):
    """A pushed score that scales each embedding, where a gradient would use the residuals."""

    matrix: Matrix

    def residuals(self, rows: Ints, device: torch.device) -> Tensor:
        return load(self.matrix, rows, device)


@dataclass(frozen=True)
class Space:
    """Stored embeddings or, with `probabilities`, gradient embeddings.

    A gradient of the last layer is the outer product of an embedding and its residuals. Only those
    two factors are ever held. `unit` scales each embedding to length 1.
    """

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
    """A space scaled to length 1. Zero vectors get an extra axis, so their cosines are 0."""

    space: Space

    @property
    def width(self) -> int:
        return self.space.width + 1

    def points(self, rows: Ints, device: torch.device) -> Points:
        lengths = torch.from_numpy(self.space.lengths(rows, device)).to(device).float()[:, None]
        vectors = self.space.points(rows, device).vectors.div_(lengths.where(lengths > 0, 1))
        return Points(torch.cat([vectors, lengths == 0], 1))


AnySpace = Space | HeldSpace
