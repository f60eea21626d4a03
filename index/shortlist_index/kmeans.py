"""Weighted k-means on points in memory."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, spread
from shortlist_index.centres import Centres, origin_of
from shortlist_index.device import each_tile
from shortlist_index.gauges import Encoded, Gauge, TorchGauge, quick_argmin
from shortlist_index.points import Points
from shortlist_index.seeding import seed
from shortlist_index.shards import Compute
from shortlist_index.spaces import HeldSpace
from shortlist_index.threads import in_parallel

_EXACT_ROWS = 50_000
_ITERATIONS = 20
_SETTLED_SHARE = 0.002


def kmeans(
    compute: Compute,
    points: Points,
    weights: Floats,
    k: int,
    fixed: Points,
    rng: np.random.Generator,
    iterations: int = _ITERATIONS,
) -> Points:
    """k centroids. `fixed` are further centres that never move, and keep the rows nearest them."""
    everyone = np.arange(len(points))
    seeds = seed(compute.here(), HeldSpace(points), everyone, fixed, k, rng, weights).rows
    centroids = points[seeds]
    to_fixed = Centres(fixed).least_distances(points)
    # Far from 0, float32 sums would lose the clusters.
    origin = origin_of(centroids)
    offsets = points.vectors - origin if origin.any() else points.vectors
    given = torch.from_numpy(weights / max(weights.max(), 1e-300)).to(offsets)
    plain = not len(fixed) and bool((given == 1).all())
    # Many rows are worth encoding once, and assigning by estimates alone.
    rough = RoughNearest(centroids, points) if len(points) > _EXACT_ROWS else None
    encoded = rough.encode(points) if rough else []
    previous = None
    for _ in range(iterations):
        compute.check()
        centres = Centres(centroids)
        nearest = rough(encoded, centroids) if rough else centres.nearest(points, 1)
        mass = (
            given * (centres.distances(points, nearest)[:, 0] < to_fixed) if len(fixed) else given
        )
        cluster = nearest[:, 0]
        if previous is not None and (cluster != previous).sum() <= _SETTLED_SHARE * len(points):
            break
        previous = cluster
        totals = _sum_by(cluster, mass[:, None], k)
        means = _sum_by(cluster, offsets if plain else offsets * mass[:, None], k) / totals + origin
        centroids = Points(torch.where(totals > 0, means, centroids.vectors))
    return centroids


class RoughNearest:
    """The nearest centre but for near-ties, in the narrowest numbers that tell `centres` apart."""

    def __init__(self, centres: Points, rows: Points) -> None:
        sample, exact = rows[spread(np.arange(len(rows)), 256)], Centres(centres)
        gauge = exact.gauge_for(sample, float(exact.least_distances(sample).median()))
        self._first = gauge
        self._width = max(len(centres), centres.vectors.shape[1])

    def encode(self, points: Points) -> list[Encoded]:
        def encode(tile: slice) -> Encoded:
            return self._first.encode(points[tile])

        return each_tile(points.device, encode, len(points), self._width)

    def of(self, points: Points, count: int = 1) -> Tensor:
        """(rows, count), among the centres that it was made with."""
        return _nearest(self._first, count, self._first.encode(points))

    def __call__(self, encoded: list[Encoded], centres: Points) -> Tensor:
        gauge = TorchGauge(centres, self._first.origin, self._first.dtype)
        return torch.cat(in_parallel(partial(_nearest, gauge, 1), encoded))


def _nearest(gauge: Gauge, count: int, rows: Encoded) -> Tensor:
    assert isinstance(gauge, TorchGauge)
    table = gauge.estimates(rows, slice(gauge.count))
    found = [quick_argmin(table)[:, None]]
    while len(found) < count:
        found.append(quick_argmin(table.scatter_(1, found[-1], torch.inf))[:, None])
    return torch.cat(found, 1)


def _sum_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    # index_put_ sorts first on CUDA, so unlike index_add_ it sums in the same order every time.
    sums = values.new_zeros(count, values.shape[1])
    if values.is_cpu:
        return sums.index_add_(0, groups, values)
    return sums.index_put_((groups,), values, accumulate=True)
