"""Partial whitening, so that a few strong directions do not drown the rest."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import inner_products
from shortlist_index.distance import middle_of
from shortlist_index.models.moments import typical_radius
from shortlist_index.vectors import Points

_MOST_DIMENSIONS = 1024
_POWER = 0.25
"""Each principal direction is divided by its variance to this power; 0.5 would equalise them."""
_FLOOR = 0.1
"""Directions with less than this share of the mean variance are not stretched further."""


@dataclass(frozen=True)
class Whitening:
    origin: Tensor
    matrix: Tensor
    """(new dimensions, old ones)"""

    @staticmethod
    def of(points: Points) -> "Whitening":
        origin, radius = middle_of(points), typical_radius(points)
        offsets = (points.vectors - origin) / radius
        offsets /= (_lengths(offsets) / 2).clamp_(min=1)  # an outlier is no principal direction
        matrix = None
        if len(origin) > _MOST_DIMENSIONS:
            draws = np.random.default_rng(0).standard_normal((_MOST_DIMENSIONS, len(origin)), "f4")
            matrix = torch.from_numpy(draws).to(origin.device)
            offsets = inner_products(offsets, matrix)
        columns = offsets.T.contiguous()
        variances, directions = torch.linalg.eigh(inner_products(columns, columns).double())
        stretch = (variances.clamp(min=0) + _FLOOR * variances.mean() + 1e-30) ** -_POWER
        turn = (directions * stretch / stretch.max()).T.float().contiguous()
        turn /= float(_lengths(inner_products(offsets, turn)).median()) or 1.0
        return Whitening(origin, (turn if matrix is None else turn @ matrix) / radius)

    def __call__(self, vectors: Tensor) -> Tensor:
        """The median length is about 1. Lengths are square-rooted, so direction counts for more."""
        turned = inner_products(
            vectors - self.origin.to(vectors.device), self.matrix.to(vectors.device)
        )
        return turned.div_(_lengths(turned).clamp_(1e-12, 1e12).sqrt_())


def _lengths(vectors: Tensor) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
    return lengths
