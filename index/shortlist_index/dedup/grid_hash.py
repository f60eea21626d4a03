"""Finds near-copies quickly, as the rows that fall in one cell of a fine random grid."""

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Ints, fixed_sample
from shortlist_index.distance import middle_of
from shortlist_index.sharding import Compute, ShardTask
from shortlist_index.vectors import Space

_AXES = 8
_CELL = 0.05
"""As a share of the radius that holds nine tenths of the rows."""


def first_copies(compute: Compute, space: Space, rows: Ints, among: Ints) -> Ints:
    """Ascending positions of the `rows`, in any order, that no earlier one is a copy of.

    The ascending rows `among` give the scale.
    """
    sample = compute.take(space, fixed_sample(among, 512))
    origin = middle_of(sample)
    radius = float(
        torch.linalg.vector_norm((sample.vectors - origin).double(), dim=1).quantile(0.9)
    )
    rng = np.random.default_rng(0)
    axes = torch.from_numpy(rng.standard_normal((space.width, _AXES)) / (_CELL * (radius or 1)))
    order, cells = np.argsort(rows), np.empty(len(rows), np.int64)
    with compute.on_shards(rows[order], space) as job:
        cells[order] = np.concatenate(
            job.sweep(_cells, origin, axes, rng.integers(1 << 62, size=_AXES))
        )
    return np.sort(np.unique(cells, return_index=True)[1])


def _cells(task: ShardTask[Space], origin: Tensor, axes: Tensor, mixers: Ints) -> Ints:
    origin, axes = origin.to(task.device), axes.to(task.device)

    def cells(rows: Ints) -> Tensor:
        offsets = task.source.points(rows, task.device).vectors.sub_(origin)
        return (offsets.double() @ axes).round_().long().cpu() @ torch.from_numpy(mixers)

    return task.by_tiles(cells, task.rows, task.source.width, 1 << 19, np.int64)
