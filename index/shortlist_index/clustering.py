"""k-means into any number of clusters, as each row's cluster."""

import numpy as np

from shortlist_index.arrays import Ints
from shortlist_index.centres import Centres
from shortlist_index.kmeans import kmeans
from shortlist_index.regions import Regions
from shortlist_index.representatives import needs_regions
from shortlist_index.shards import Compute
from shortlist_index.spaces import AnySpace


def cluster(
    compute: Compute, space: AnySpace, rows: Ints, k: int, rng: np.random.Generator
) -> Ints:
    """Numbers below k, some of which equal rows may leave unused. `rows` ascend."""
    weights = np.ones(len(rows))
    if k >= len(rows):
        return np.arange(len(rows))
    if not needs_regions(k, len(rows), space.width):
        points = compute.take(space, rows)
        centroids = kmeans(compute, points, weights, k, points[:0], rng)
        return Centres(centroids).nearest(points, 1)[:, 0].cpu().numpy()
    out, used = np.empty(len(rows), np.int64), 0
    for _, inside, share in Regions(compute, space, rows, weights, rng).shares(k, least=1):
        out[inside] = used + cluster(compute, space, rows[inside], share, rng)
        used += share
    return out
