"""Greedy k-center: the same picks as plain greedy, from a few percent of its distances.

In each round the shards find their few thousand farthest rows, the *survivors*. Plain greedy runs
on those for as long as its pick is sure to be farther than every row left out. Equal distances go
by lowest ordinal, so that every round picks something, even among many equal rows.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from shortlist_index.backend import CPU, Floats, Ints, Mask, fixed_sample, largest
from shortlist_index.clustering import kmeans
from shortlist_index.distance import (
    PIVOTED_CENTRES,
    PIVOTED_ROWS,
    PIVOTS,
    Backend,
    NearestCentreBounds,
    distances_below,
)
from shortlist_index.sharding import Compute, Ranked, ShardedJob, ShardTask
from shortlist_index.vectors import AnySpace, Points

SURVIVORS = 4096
_SAMPLE_RANK = 12
_SURVIVOR_NUMBERS = 1 << 24
_LEADERS = (16, 256)


@dataclass(frozen=True, order=True)
class Threshold:
    """A place in the order of rows, by distance and then by lowest ordinal.

    Shards return every row at or above it. So any row that it admits beats all those not returned.
    """

    distance: float
    negated_row: int

    def admits(self, distances: Floats, rows: Ints) -> Mask:
        tied = (distances == self.distance) & (rows <= -self.negated_row)
        return np.asarray((distances > self.distance) | tied)


_NO_THRESHOLD = Threshold(0.0, -(1 << 62))


def greedy_k_center(
    compute: Compute, space: AnySpace, rows: Ints, centres: Points, size: int, backend: Backend
) -> Ranked:
    """Picks `size` of `rows`, each the farthest from `centres` (not empty) and the picks before it.

    The scores are those distances, Euclidean and not squared.
    """
    picks: list[Ranked] = [(rows[:0], np.zeros(0))]
    added, left = _shuffled(centres), size
    pivots = _pivots(compute, space, rows, len(centres) + size)
    with compute.on_shards(rows, space) as job:
        job.sweep(_begin, backend, pivots)
        while left:
            wanted = min(max(SURVIVORS, 2 * left), max(64, _SURVIVOR_NUMBERS // space.width))
            survivors, distances, threshold = _survivors(job, added, np.sort(picks[-1][0]), wanted)
            points = compute.take(space, survivors)
            places, scores = _greedy(compute, points, survivors, distances, threshold, left)
            picks.append((survivors[places], scores))
            added, left = points[places], left - len(places)
            compute.progress(1 - left / size)
    picked, scores = (np.concatenate(side) for side in zip(*picks, strict=True))
    return picked, np.sqrt(scores)


def farthest_from_centres(
    compute: Compute, space: AnySpace, rows: Ints, centres: Points, count: int, backend: Backend
) -> Ints:
    """The `count` rows that are farthest from `centres`."""
    with compute.on_shards(rows, space) as job:
        job.sweep(_begin, backend, _pivots(compute, space, rows, len(centres)))
        added, wanted = _shuffled(centres), max(SURVIVORS, 2 * count)
        while len((found := _survivors(job, added, rows[:0], wanted))[0]) < count:
            added, wanted = centres[:0], 2 * wanted
    return found[0][largest(found[1], count)]


def _pivots(compute: Compute, space: AnySpace, rows: Ints, centres: int) -> Points | None:
    """None where pivots would not save time: in a small job, or on a GPU."""
    if compute.device != CPU or len(rows) < PIVOTED_ROWS or centres < PIVOTED_CENTRES:
        return None
    sample = compute.take(space, fixed_sample(rows, 64 * PIVOTS))
    if sample.residuals is not None:
        return None
    return kmeans(compute.during(0, 0), sample, PIVOTS, np.random.default_rng(0), iterations=6)


def _shuffled(centres: Points) -> Points:
    """In a random order, most rows find a near centre among the first few."""
    return centres[np.random.default_rng(0).permutation(len(centres))]


def _survivors(
    job: ShardedJob[AnySpace], added: Points, picked: Ints, wanted: int
) -> tuple[Ints, Floats, Threshold]:
    found = job.sweep(_farthest, added, picked, wanted)
    threshold = max(threshold for _, _, threshold in found)
    rows, distances = (np.concatenate([shard[side] for shard in found]) for side in (0, 1))
    kept = threshold.admits(distances, rows)
    return rows[kept], distances[kept], threshold


def _begin(task: ShardTask[AnySpace], backend: Backend, pivots: Points | None) -> None:
    task.scratch = NearestCentreBounds(task, backend, pivots)


def _farthest(
    task: ShardTask[AnySpace], added: Points, picked: Ints, wanted: int
) -> tuple[Ints, Floats, Threshold]:
    """A shard's farthest rows, about `wanted`, with exact distances and the threshold they pass."""
    to_centres: NearestCentreBounds = task.scratch
    to_centres.add(added, picked)
    places, threshold = np.flatnonzero(to_centres.bound >= 0), _NO_THRESHOLD

    def threshold_at(settled: Ints, rank: int) -> Threshold:
        last = settled[largest(to_centres.bound[settled], rank)[-1]]
        return Threshold(float(to_centres.bound[last]), -int(task.rows[last]))

    def admitted(among: Ints) -> Ints:
        return among[threshold.admits(to_centres.bound[among], task.rows[among])]

    if len(places) > 2 * wanted:
        sample = fixed_sample(places, math.ceil(len(places) * _SAMPLE_RANK / wanted))
        to_centres.settle(sample)
        threshold = threshold_at(sample, _SAMPLE_RANK)
        places = admitted(places)
        to_centres.lower(places, threshold.distance)
        places = admitted(places)
    to_centres.settle(places)
    places = admitted(places)
    if len(places) > 2 * wanted:
        threshold = threshold_at(places, 2 * wanted)
        places = admitted(places)
    return task.rows[places], to_centres.bound[places], threshold


def _greedy(
    compute: Compute, points: Points, rows: Ints, distances: Floats, threshold: Threshold, size: int
) -> Ranked:
    """Plain greedy while its best passes `threshold`. Returns positions and distances.

    It makes several picks among the few farthest rows, and then updates the rest by one product.
    """
    picked: list[int] = []
    places, scores, count = np.arange(len(rows)), [], _LEADERS[0]
    while len(places) and len(picked) < size:
        compute.check()
        leaders = np.sort(largest(distances, count))
        last = largest(distances, count)[-1]
        bar = Threshold(distances[last], -rows[last]) if len(places) > count else threshold
        current, leading = distances[leaders], points[leaders]
        between = distances_below(leading, leading, _tensor(current, compute)).T.cpu().numpy()
        chosen = []
        while len(picked) < size:
            best = int(current.argmax())
            if not bar.admits(current[best], rows[leaders[best]]):
                break
            chosen.append(leaders[best])
            picked.append(places[leaders[best]])
            scores.append(current[best])
            np.minimum(current, between[best], out=current)
            current[best] = -1
        nearer = distances_below(points, points[np.array(chosen)], _tensor(distances, compute))
        distances = np.minimum(distances, nearer.amin(1).cpu().numpy())
        distances[chosen] = -1
        kept = np.flatnonzero(threshold.admits(distances, rows))
        places, rows, distances, points = places[kept], rows[kept], distances[kept], points[kept]
        count = int(np.clip(4 * len(chosen), *_LEADERS))
    return np.array(picked, np.int64), np.array(scores)


def _tensor(values: Floats, compute: Compute) -> torch.Tensor:
    return torch.from_numpy(values).to(compute.device)
