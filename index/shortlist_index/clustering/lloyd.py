"""Weighted k-means on points in memory."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Floats, each_tile, fixed_sample, in_parallel
from shortlist_index.clustering.kmeans_seeding import kmeans_plus_plus
from shortlist_index.distance import (
    DistanceEstimator,
    Encoded,
    ExactKnn,
    ProductEstimator,
    origin_of,
    quick_argmin,
)
from shortlist_index.sharding import Compute
from shortlist_index.vectors import HeldSpace, Points

_EXACT_ROWS = 50_000
_ITERATIONS = 20
_SETTLED_SHARE = 0.002


def kmeans(
    compute: Compute,
    points: Points,
    k: int,
    rng: np.random.Generator,
    weights: Floats | None = None,
    fixed: Points | None = None,
    iterations: int = _ITERATIONS,
) -> Points:
    """k centroids. `fixed` are further centres that never move, and keep the rows nearest them."""
    everyone = np.arange(len(points))
    weights = np.ones(len(points)) if weights is None else weights
    fixed = points[:0] if fixed is None else fixed
    seeds = kmeans_plus_plus(
        compute.here(), HeldSpace(points), everyone, fixed, k, rng, weights
    ).rows
    centroids = points[seeds]
    to_fixed = ExactKnn(fixed).least_distances(points)
    # Far from 0, float32 sums would lose the clusters.
    origin = origin_of(centroids)
    offsets = points.vectors - origin if origin.any() else points.vectors
    given = torch.from_numpy(weights / max(weights.max(), 1e-300)).to(offsets)
    plain = not len(fixed) and bool((given == 1).all())
    # Many rows are worth encoding once, and assigning by estimates alone.
    rough = RoughNearest(centroids, points) if len(points) > _EXACT_ROWS else None
    encoded = rough.encode(points) if rough else []
    previous = None
    for iteration in range(iterations):
        compute.check()
        compute.progress(iteration / iterations)
        centres = ExactKnn(centroids)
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
    """Finds nearest centres by estimates alone, which may be wrong only in a near-tie."""

    def __init__(self, centres: Points, rows: Points) -> None:
        sample, exact = rows[fixed_sample(np.arange(len(rows)), 256)], ExactKnn(centres)
        estimator = exact.estimator_for(sample, float(exact.least_distances(sample).median()))
        self._first = estimator
        self._width = max(len(centres), centres.vectors.shape[1])

    def encode(self, points: Points) -> list[Encoded]:
        def encode(tile: slice) -> Encoded:
            return self._first.encode(points[tile])

        return each_tile(points.device, encode, len(points), self._width)

    def of(self, points: Points, count: int = 1) -> Tensor:
        """(rows, count): the numbers of each point's nearest centres, the nearest first."""
        return _nearest(self._first, count, self._first.encode(points))

    def __call__(self, encoded: list[Encoded], centres: Points) -> Tensor:
        estimator = ProductEstimator(centres, self._first.origin, self._first.dtype)
        return torch.cat(in_parallel(partial(_nearest, estimator, 1), encoded))


def _nearest(estimator: DistanceEstimator, count: int, rows: Encoded) -> Tensor:
    assert isinstance(estimator, ProductEstimator)
    table = estimator.estimates(rows, slice(estimator.count))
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
