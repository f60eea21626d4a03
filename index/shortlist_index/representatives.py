"""The rows that stand for the clusters of weighted k-means."""

import math

import numpy as np

from shortlist_index.arrays import HELD_NUMBERS, Floats, Ints
from shortlist_index.centres import Centres
from shortlist_index.kmeans import kmeans
from shortlist_index.points import Points
from shortlist_index.regions import REGIONS, Regions
from shortlist_index.shards import Compute
from shortlist_index.spaces import AnySpace

MOST_CLUSTERS = 2048
"""Past this, the rows are split into regions and each is clustered alone."""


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
        regions, picks = Regions(compute, space, rows, weights, rng), []
        of_fixed = regions.of_points(fixed)
        for number, inside, share in regions.shares(size):
            near = fixed[np.flatnonzero(of_fixed == number)]
            found = representatives(compute, space, rows[inside], weights[inside], share, near, rng)
            picks.append(inside[found])
        return np.concatenate(picks)
    points = compute.take(space, rows)
    return _nearest_distinct(points, kmeans(compute, points, weights, size, fixed, rng))


def needs_regions(size: int, rows: int, width: int) -> bool:
    return size > MOST_CLUSTERS or (size > REGIONS and rows * width > HELD_NUMBERS)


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
