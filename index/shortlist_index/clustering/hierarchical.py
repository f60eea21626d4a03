"""Vo et al. 2024, "Automatic Data Curation for Self-Supervised Learning": hierarchical k-means.

Centroids are spread more evenly than the rows that they come from, and more so at each level and
each time a level is refitted on the few members nearest each centroid. Sampling then goes top-down,
with equal shares, and what a small cluster cannot use goes to the larger ones.
"""

import itertools

import numpy as np

from shortlist_index.backend import Ints, places_within
from shortlist_index.clustering.assignment import assign, training_sample
from shortlist_index.clustering.lloyd import kmeans
from shortlist_index.clustering.regions import apportion
from shortlist_index.distance import ExactKnn
from shortlist_index.sharding import Compute
from shortlist_index.vectors import Points, Space

_ROWS_PER_LEAF, _MOST_LEAVES = 10, 2000
_BRANCHING, _LEAST_CLUSTERS = 4, 8
_REFITS, _NEAREST = 5, 3


def balanced_sample(
    compute: Compute, space: Space, rows: Ints, size: int, rng: np.random.Generator
) -> Ints:
    """`size` of ascending `rows`, ascending."""
    if size >= len(rows):
        return rows
    count = int(np.clip(len(rows) // _ROWS_PER_LEAF, 1, _MOST_LEAVES))
    centroids = _even_kmeans(
        compute, training_sample(compute, space, rows, count, rng, 25), count, rng
    )
    parents = [assign(compute.during(0.5, 1), space, rows, centroids)[:, 0].astype(np.int64)]
    while (count := count // _BRANCHING) >= _LEAST_CLUSTERS:
        below, centroids = centroids, _even_kmeans(compute, centroids, count, rng)
        parents.append(ExactKnn(centroids).nearest(below, 1)[:, 0].cpu().numpy())
    parents.append(np.zeros(len(centroids), np.int64))

    sizes = [np.ones(len(rows), np.int64)]
    for parent, above in itertools.pairwise(parents):
        sizes.append(np.bincount(parent, sizes[-1], len(above)).astype(np.int64))
    shares = np.array([size])
    for parent, caps in zip(parents[:0:-1], sizes[:0:-1], strict=True):
        handed = np.zeros(len(parent), np.int64)
        for number in np.flatnonzero(shares):
            children = rng.permutation(np.flatnonzero(parent == number))
            handed[children] = apportion(shares[number], np.ones(len(children)), caps[children])
        shares = handed
    shuffled = rng.permutation(len(rows))
    leaves = parents[0][shuffled]
    return np.sort(rows[shuffled[places_within(leaves) < shares[leaves]]])


def _even_kmeans(compute: Compute, points: Points, k: int, rng: np.random.Generator) -> Points:
    def fit(some: Points) -> Points:
        return kmeans(compute.during(0, 0), some, k, rng)

    centroids = fit(points)
    for _ in range(_REFITS):
        centres = ExactKnn(centroids)
        nearest = centres.nearest(points, 1)
        order = centres.distances(points, nearest)[:, 0].argsort(stable=True).cpu().numpy()
        members = order[places_within(nearest[:, 0].cpu().numpy()[order]) < _NEAREST]
        if len(members) > k:
            centroids = fit(points[np.sort(members)])
    return centroids
