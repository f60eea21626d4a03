"""Weighted k-means on points in memory, and the samples that stand for its clusters."""

import math

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, tiles
from shortlist_index.centres import Centres
from shortlist_index.points import Points
from shortlist_index.seeding import seed
from shortlist_index.shards import Compute
from shortlist_index.spaces import AnySpace, HeldSpace

MOST_CLUSTERS = 2048
"""Past this, `representatives` splits the rows into regions and clusters each."""
_HELD_NUMBERS = 1 << 26
_REGIONS = 16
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


def representatives(
    compute: Compute,
    space: AnySpace,
    rows: Ints,
    weights: Floats,
    size: int,
    fixed: Points,
    rng: np.random.Generator,
) -> Ints:
    """Positions in `rows` (ascending) of a distinct row nearest each of `size` centroids."""
    if size == len(rows):
        return np.arange(size)
    if needs_regions(size, len(rows), space.width):
        return _by_region(compute, space, rows, weights, size, fixed, rng)
    points = compute.take(space, rows)
    return _nearest_distinct(points, kmeans(compute, points, weights, size, fixed, rng))


def needs_regions(size: int, rows: int, width: int) -> bool:
    return size > MOST_CLUSTERS or (size > _REGIONS and rows * width > _HELD_NUMBERS)


def _by_region(
    compute: Compute,
    space: AnySpace,
    rows: Ints,
    weights: Floats,
    size: int,
    fixed: Points,
    rng: np.random.Generator,
) -> Ints:
    sample = np.sort(rng.choice(len(rows), min(len(rows), 128 * _REGIONS), replace=False))
    held = compute.take(space, rows[sample])
    regions = Centres(kmeans(compute, held, weights[sample], _REGIONS, fixed[:0], rng))

    def region_of(points: Points) -> Ints:
        return regions.nearest(points, 1)[:, 0].cpu().numpy()

    region = np.concatenate(
        [region_of(compute.take(space, rows[tile])) for tile in tiles(len(rows), space.width)]
    )
    if np.bincount(region).max() > 0.9 * len(rows):  # masses of equal rows cannot be told apart
        region = rng.integers(_REGIONS, size=len(rows))
    fixed_region = region_of(fixed)
    shares = _shares(
        size,
        np.bincount(region, weights, _REGIONS).astype(np.float64),
        np.bincount(region, None, _REGIONS),
    )
    picks = []
    for number in np.flatnonzero(shares):
        inside, near = (
            np.flatnonzero(region == number),
            fixed[np.flatnonzero(fixed_region == number)],
        )
        share = int(shares[number])
        picks.append(
            inside[representatives(compute, space, rows[inside], weights[inside], share, near, rng)]
        )
    return np.concatenate(picks)


def _shares(total: int, weights: Floats, caps: Ints) -> Ints:
    """Whole numbers in proportion to `weights`, none above its cap, that sum to `total`."""
    shares = np.zeros(len(caps), np.int64)
    while left := total - shares.sum():
        claims = (weights + 1e-300) * (shares < caps)
        more = np.minimum((left * (claims / claims.sum())).astype(np.int64), caps - shares)
        if not more.any():
            more[np.argmax(claims / (shares + 1))] = 1
        shares += more
    return shares


def _sum_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    # index_put_ sorts first on CUDA, so unlike index_add_ it sums in the same order every time.
    sums = values.new_zeros(count, values.shape[1])
    if values.is_cpu:
        return sums.index_add_(0, groups, values)
    return sums.index_put_((groups,), values, accumulate=True)


def _nearest_distinct(points: Points, centroids: Points) -> Ints:
    """Where centroids want the same point, the first gets it and the others look again."""
    chosen = np.full(len(centroids), -1)
    free, k = np.ones(len(points), bool), 1
    while len(waiting := np.flatnonzero(chosen < 0)):
        places = np.flatnonzero(free)
        centres, asking = Centres(points[places]), centroids[waiting]
        numbers = centres.nearest(asking, min(k, len(places))).sort(1).values
        order = centres.distances(asking, numbers).argsort(dim=1, stable=True)
        ranked = places[numbers.gather(1, order).cpu().numpy()]
        for centroid, wishes in zip(waiting, ranked, strict=True):
            if free[wishes].any():
                chosen[centroid] = wishes[free[wishes].argmax()]
                free[chosen[centroid]] = False
        k = min(4 * k, math.ceil(len(waiting) / 2), 64)
    return chosen
