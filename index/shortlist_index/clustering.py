"""k-means into any number of clusters, as each row's cluster."""

import numpy as np
from torch import Tensor

from shortlist_index.arrays import HELD_NUMBERS, Ints, spread, tiles
from shortlist_index.centres import Centres
from shortlist_index.kmeans import RoughNearest, kmeans
from shortlist_index.points import Points
from shortlist_index.regions import Regions
from shortlist_index.representatives import needs_regions
from shortlist_index.shards import Compute, Part
from shortlist_index.spaces import AnySpace, Space

_ROWS_PER_CLUSTER, _LEAST_ROWS_PER_CLUSTER = 170, 20
_LEAST_TRAINING_ROWS = 50_000
_ITERATIONS = 14
_STEP_ROWS = 1 << 17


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


def cluster_all(
    compute: Compute, space: Space, rows: Ints, k: int, rng: np.random.Generator
) -> Ints:
    """`cluster` for a pool of any size: centroids from a sample, then one pass over the rows."""
    if not _trains_on_sample(len(rows), k, space.width):
        return cluster(compute, space, rows, k, rng)
    sample = training_sample(compute, space, rows, k, rng, _ROWS_PER_CLUSTER)
    centroids = kmeans(compute, sample, np.ones(len(sample)), k, sample[:0], rng, _ITERATIONS)
    return assign(compute, space, rows, centroids)


def approximation(rows: int, k: int, width: int) -> str | None:
    """How `cluster_all` departs from plain k-means at this size, in words for users."""
    if _trains_on_sample(rows, k, width):
        count = _training_rows(k, width, _ROWS_PER_CLUSTER)
        return f"the centroids came from a random {count:,} samples" if count < rows else None
    return "the clusters were found one region at a time" if needs_regions(k, rows, width) else None


def _trains_on_sample(rows: int, k: int, width: int) -> bool:
    return rows > _LEAST_TRAINING_ROWS and k * _LEAST_ROWS_PER_CLUSTER * width <= HELD_NUMBERS


def _training_rows(k: int, width: int, each: int) -> int:
    return max(2 * k, min(max(_LEAST_TRAINING_ROWS, each * k), HELD_NUMBERS // width))


def training_sample(
    compute: Compute, space: Space, rows: Ints, k: int, rng: np.random.Generator, each: int
) -> Points:
    count = _training_rows(k, space.width, each)
    return compute.take(space, np.sort(rng.choice(rows, min(len(rows), count), replace=False)))


def assign(compute: Compute, space: Space, rows: Ints, centroids: Points) -> Ints:
    out = np.empty(len(rows), np.int64)
    with compute.job(rows, space) as job:
        for step in tiles(len(rows), 1, _STEP_ROWS):  # in steps, to report progress
            compute.report(0.5 + 0.5 * step.start / len(rows))
            out[step] = np.concatenate(
                job.sweep(_assign, centroids, rows[step.start], rows[step.stop - 1])
            )
    return out


def _assign(part: Part[Space], centroids: Points, first: int, last: int) -> Ints:
    rows = part.rows[slice(*np.searchsorted(part.rows, [first, last + 1]))]
    if len(rows) and not part.scratch:
        sample = part.source.points(spread(part.rows, 256), part.device)
        part.scratch = RoughNearest(centroids.to(part.device), sample)

    def nearest(some: Ints) -> Tensor:
        return rough.of(part.source.points(some, part.device))[:, 0]

    rough: RoughNearest = part.scratch
    return part.by_tiles(nearest, rows, max(part.source.width, len(centroids)), dtype=np.int64)
