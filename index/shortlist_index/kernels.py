"""Similarities between a fixed population and other points, as functions of their distance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from shortlist_index.centres import origin_of
from shortlist_index.device import each_tile
from shortlist_index.gauges import Encoded, TorchGauge
from shortlist_index.points import Points

Shape = Callable[[Tensor], Tensor]
"""Turns distances into similarities, in place. It never rises with distance."""

_LEAST_EXPONENT = -80.0  # below this come denormals, which are slow


def gaussian(squared_width: float) -> Shape:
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
        self, population: Points, shape: Shape, dtype: torch.dtype = torch.float32
    ) -> None:
        self.gauge = TorchGauge(population, origin_of(population), dtype)
        self._estimates = self.gauge.against_first(len(population))
        self._shape = shape
        self.size = len(population)

    def __call__(self, points: Points) -> Tensor:
        """(points, population)"""
        return self.of_encoded(self.gauge.encode(points))

    def of_encoded(self, rows: Encoded) -> Tensor:
        return self._shape(self._estimates(rows))

    def sums(self, points: Points, check: Callable[[], None]) -> Tensor:
        """Each point's total similarity to the population."""
        out = torch.zeros(len(points), dtype=torch.float64, device=points.device)

        def fill(tile: slice) -> None:
            check()
            out[tile] = self(points[tile]).sum(1)

        each_tile(points.device, fill, len(points), min(self.size, 1 << 14))
        return out
