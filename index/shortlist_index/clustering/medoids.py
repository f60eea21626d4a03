"""The rows that stand for the clusters of weighted k-means."""

import math

import numpy as np

from shortlist_index.backend import Floats, Ints
from shortlist_index.clustering.lloyd import kmeans
from shortlist_index.clustering.regions import Regions, needs_regions
from shortlist_index.distance import ExactKnn
from shortlist_index.sharding import Compute
from shortlist_index.vectors import AnySpace, Points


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
        picks = []
        for region in Regions(compute, space, rows, rng, weights).split(size, fixed):
            inside = region.rows, weights[region.places], region.share, region.fixed
            picks.append(region.places[representatives(region.compute, space, *inside, rng)])
        return np.concatenate(picks)
    points = compute.take(space, rows)
    return _nearest_distinct(points, kmeans(compute, points, size, rng, weights, fixed))


def _nearest_distinct(points: Points, centroids: Points) -> Ints:
    """Where centroids want the same point, the first gets it and the others look again."""
    chosen = np.full(len(centroids), -1)
    free, k = np.ones(len(points), bool), 1
    while len(waiting := np.flatnonzero(chosen < 0)):
        places = np.flatnonzero(free)
        centres, asking = ExactKnn(points[places]), centroids[waiting]
        numbers = centres.nearest(asking, min(k, len(places))).sort(1).values
        order = centres.distances(asking, numbers).argsort(dim=1, stable=True)
        ranked = places[numbers.gather(1, order).cpu().numpy()]
        for centroid, wishes in zip(waiting, ranked, strict=True):
            if free[wishes].any():
                chosen[centroid] = wishes[free[wishes].argmax()]
                free[chosen[centroid]] = False
        k = min(4 * k, math.ceil(len(waiting) / 2), 64)
    return chosen
