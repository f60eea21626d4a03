"""Vectors in memory, and the one definition of the distance between two of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from shortlist_index.backend import Ints, device_tiles

_PAIR_NUMBERS = 1 << 18


@dataclass(frozen=True)
class Points:
    """Float32 rows. With `residuals`, row i stands for the outer product of its two factors."""

    vectors: Tensor
    residuals: Tensor | None = None

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Tensor | Ints | slice) -> "Points":
        return Points(*(pick(factor, rows) for factor in self.factors))

    @property
    def factors(self) -> tuple[Tensor, ...]:
        return (self.vectors,) if self.residuals is None else (self.vectors, self.residuals)

    @property
    def device(self) -> torch.device:
        return self.vectors.device

    def lengths(self) -> Tensor:
        """Euclidean, in float64. On a GPU `prod` would first compile for seconds."""
        each: list[Tensor] = [
            torch.linalg.vector_norm(factor, dim=1).double() for factor in self.factors
        ]
        return reduce(torch.mul, each)

    def to(self, device: torch.device) -> "Points":
        return Points(*(factor.to(device) for factor in self.factors))

    @staticmethod
    def join(parts: Sequence["Points"]) -> "Points":
        filled = [part for part in parts if len(part)]
        if len(filled) <= 1:
            return (filled or parts)[0]
        return Points(*map(torch.cat, zip(*(part.factors for part in parts), strict=True)))


def pick(tensor: Tensor, rows: Tensor | Ints | slice) -> Tensor:
    if isinstance(rows, slice):
        return tensor[rows]
    return tensor.index_select(0, torch.as_tensor(rows, device=tensor.device))


def distances(left: Points, left_rows: Tensor, right: Points, right_rows: Tensor) -> Tensor:
    """The distance of each pair, in float64 and from differences, so equal rows give exactly 0."""
    out = torch.empty(len(left_rows), dtype=torch.float64, device=left.device)
    width = sum(factor.shape[1] for factor in left.factors)
    for pairs in device_tiles(left.device, len(out), width, _PAIR_NUMBERS):
        a, b = left[left_rows[pairs]], right[right_rows[pairs]]
        base = b.vectors.double()
        step = a.vectors.double().sub_(base)
        if a.residuals is None or b.residuals is None:
            out[pairs] = step.square_().sum(1)
            continue
        # r h - r' h' = r (h - h') + (r - r') h'
        residual = a.residuals.double()
        change = residual - b.residuals
        out[pairs] = (
            _dot(residual, residual) * _dot(step, step)
            + _dot(change, change) * _dot(base, base)
            + 2 * _dot(residual, change) * _dot(step, base)
        ).clamp_(min=0)
    return out


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1)
