"""Similarities between a fixed population and other points, as functions of their distance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from shortlist_index.backend import each_tile
from shortlist_index.distance.estimators import Encoded, ProductEstimator
from shortlist_index.distance.exact_knn import origin_of
from shortlist_index.vectors import Points

KernelFunction = Callable[[Tensor], Tensor]
"""Turns distances into similarities, in place. It never rises with distance."""

_LEAST_EXPONENT = -80.0  # below this come denormals, which are slow


def gaussian(squared_width: float) -> KernelFunction:
    return partial(_gaussian, rate=-1 / max(squared_width, 1e-30))


def _gaussian(distances: Tensor, rate: float) -> Tensor:
    least = _LEAST_EXPONENT if distances.dtype == torch.float32 else -700.0
    return distances.mul_(rate).clamp_(least, 0).exp_()


def cosine(distances: Tensor) -> Tensor:
    """Between vectors of length 1."""
    return distances.mul_(-0.5).add_(1)


@dataclass(frozen=True)
class Ball:
    squared_radius: float

    def __call__(self, distances: Tensor) -> Tensor:
        return distances.le_(self.squared_radius)


class Kernel:
    def __init__(
        self, population: Points, similarity: KernelFunction, dtype: torch.dtype = torch.float32
    ) -> None:
        self.estimator = ProductEstimator(population, origin_of(population), dtype)
        self._estimates = self.estimator.against_first(len(population))
        self._similarity = similarity
        self.size = len(population)

    def __call__(self, points: Points) -> Tensor:
        """(points, population)"""
        return self.of_encoded(self.estimator.encode(points))

    def of_encoded(self, rows: Encoded) -> Tensor:
        return self._similarity(self._estimates(rows))

    def sums(self, points: Points, check: Callable[[], None]) -> Tensor:
        """Each point's total similarity to the population."""
        out = torch.zeros(len(points), dtype=torch.float64, device=points.device)

        def fill(tile: slice) -> None:
            check()
            out[tile] = self(points[tile]).sum(1)

        each_tile(points.device, fill, len(points), min(self.size, 1 << 14))
        return out
