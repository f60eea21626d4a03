"""Weighted k-means on points in memory."""

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats
from shortlist_index.centres import Centres
from shortlist_index.points import Points
from shortlist_index.seeding import seed
from shortlist_index.shards import Compute
from shortlist_index.spaces import HeldSpace

_ITERATIONS = 20
_SETTLED_SHARE = 0.002


def kmeans(
    compute: Compute,
    points: Points,
    weights: Floats,
    k: int,
    fixed: Points,
    rng: np.random.Generator,
) -> Points:
    """k centroids. `fixed` are further centres that never move, and keep the rows nearest them."""
    everyone = np.arange(len(points))
    seeds = seed(compute.here(), HeldSpace(points), everyone, fixed, k, rng, weights).rows
    centroids = points[seeds]
    to_fixed = Centres(fixed).least_distances(points)
    # Far from 0, float32 sums would lose the clusters.
    origin = centroids.vectors[0].clone()
    offsets = points.vectors - origin
    given = torch.from_numpy(weights / max(weights.max(), 1e-300)).to(offsets)
    previous = None
    for _ in range(_ITERATIONS):
        compute.check()
        centres = Centres(centroids)
        nearest = centres.nearest(points, 1)
        mass = (
            given * (centres.distances(points, nearest)[:, 0] < to_fixed) if len(fixed) else given
        )
        cluster = nearest[:, 0]
        if previous is not None and (cluster != previous).sum() <= _SETTLED_SHARE * len(points):
            break
        previous = cluster
        totals = _sum_by(cluster, mass[:, None], k)
        means = _sum_by(cluster, offsets * mass[:, None], k) / totals + origin
        centroids = Points(torch.where(totals > 0, means, centroids.vectors))
    return centroids


def _sum_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    # index_put_ sorts first on CUDA, so unlike index_add_ it sums in the same order every time.
    sums = values.new_zeros(count, values.shape[1])
    if values.is_cpu:
        return sums.index_add_(0, groups, values)
    return sums.index_put_((groups,), values, accumulate=True)
