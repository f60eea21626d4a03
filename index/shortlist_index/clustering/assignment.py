"""Assigns rows to k-means clusters, for any number of rows and clusters."""

import numpy as np
from numpy.typing import NDArray

from shortlist_index.backend import HELD_NUMBERS, Ints, fixed_sample, tiles
from shortlist_index.clustering.lloyd import RoughNearest, kmeans
from shortlist_index.clustering.regions import Regions, needs_regions
from shortlist_index.distance import ExactKnn
from shortlist_index.sharding import Compute, ShardTask
from shortlist_index.vectors import AnySpace, Points, PointSource, Space

_ROWS_PER_CLUSTER, _LEAST_ROWS_PER_CLUSTER = 170, 20
_LEAST_TRAINING_ROWS = 50_000
_ITERATIONS = 14
_STEP_ROWS = 1 << 17


def cluster(
    compute: Compute, space: AnySpace, rows: Ints, k: int, rng: np.random.Generator
) -> Ints:
    """The cluster, below k, of each of ascending `rows`. With equal rows some may stay empty."""
    if k >= len(rows):
        return np.arange(len(rows))
    if not needs_regions(k, len(rows), space.width):
        points = compute.take(space, rows)
        centroids = kmeans(compute, points, k, rng)
        return ExactKnn(centroids).nearest(points, 1)[:, 0].cpu().numpy()
    out, used = np.empty(len(rows), np.int64), 0
    for region in Regions(compute, space, rows, rng).split(k, least=1):
        out[region.places] = used + cluster(region.compute, space, region.rows, region.share, rng)
        used += region.share
    return out


def cluster_all(
    compute: Compute, space: Space, rows: Ints, k: int, rng: np.random.Generator
) -> Ints:
    """`cluster` for a pool of any size: centroids from a sample, then one pass over the rows."""
    if not _trains_on_sample(len(rows), k, space.width):
        return cluster(compute, space, rows, k, rng)
    sample = training_sample(compute, space, rows, k, rng, _ROWS_PER_CLUSTER)
    centroids = kmeans(compute.during(0, 0.5), sample, k, rng, iterations=_ITERATIONS)
    return assign(compute.during(0.5, 1), space, rows, centroids)[:, 0].astype(np.int64)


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


def assign(
    compute: Compute, space: PointSource, rows: Ints, centroids: Points, count: int = 1
) -> NDArray[np.int32]:
    """(rows, count): the numbers of the centroids nearest to each of ascending `rows`."""
    out = np.empty((len(rows), count), np.int32)
    with compute.on_shards(rows, space) as job:
        for step in tiles(len(rows), 1, _STEP_ROWS):  # in steps, to report progress
            compute.progress(step.start / len(rows))
            first, last = rows[step.start], rows[step.stop - 1]
            out[step] = np.concatenate(job.sweep(_assign, centroids, count, first, last))
    return out


def _assign(
    task: ShardTask[PointSource], centroids: Points, count: int, first: int, last: int
) -> NDArray[np.int32]:
    rows = task.rows[slice(*np.searchsorted(task.rows, [first, last + 1]))]
    if len(rows) and not task.scratch:
        sample = task.source.points(fixed_sample(task.rows, 256), task.device)
        task.scratch = RoughNearest(centroids.to(task.device), sample)
    out = np.empty((len(rows), count), np.int32)

    def fill(tile: slice) -> None:
        points = task.source.points(rows[tile], task.device)
        out[tile] = task.scratch.of(points, count).cpu().numpy()

    task.each_tile(fill, len(rows), max(task.source.width, len(centroids)))
    return out
