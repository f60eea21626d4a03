"""Greedy k-center: plain greedy's picks, for a few percent of its distances.

Each round, shards find their few thousand farthest rows, and plain greedy runs on those until its
best is no farther than a row that was left out could be. Rows are ordered by distance and then by
lowest ordinal, so that every round picks something, even among masses of equal rows.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from shortlist_index.arrays import Floats, Ints, Mask, largest, spread
from shortlist_index.centres import Backend, distances_below
from shortlist_index.device import CPU
from shortlist_index.kmeans import kmeans
from shortlist_index.points import Points
from shortlist_index.ranking import Ranked
from shortlist_index.reach import ROUTED_CENTRES, ROUTED_ROWS, Reach
from shortlist_index.routes import LANDMARKS
from shortlist_index.shards import Compute, Job, Part
from shortlist_index.spaces import AnySpace

SURVIVORS = 4096
_SAMPLE_RANK = 12
_SURVIVOR_NUMBERS = 1 << 24
_LEADERS = (16, 256)


@dataclass(frozen=True, order=True)
class Floor:
    """The least that a row may be, to be sure that no row left out is farther."""

    distance: float
    negated_row: int

    def admits(self, distances: Floats, rows: Ints) -> Mask:
        tied = (distances == self.distance) & (rows <= -self.negated_row)
        return np.asarray((distances > self.distance) | tied)


_NO_FLOOR = Floor(0.0, -(1 << 62))


def k_center(
    compute: Compute, space: AnySpace, rows: Ints, centres: Points, size: int, backend: Backend
) -> Ranked:
    """Picks `size` of `rows`, each the farthest from `centres` (not empty) and the picks before it.

    The scores are those distances, Euclidean and not squared.
    """
    picks: list[Ranked] = [(rows[:0], np.zeros(0))]
    added, left = _shuffled(centres), size
    landmarks = _landmarks(compute, space, rows, len(centres) + size)
    with compute.job(rows, space) as job:
        job.sweep(_begin, backend, landmarks)
        while left:
            wanted = min(max(SURVIVORS, 2 * left), max(64, _SURVIVOR_NUMBERS // space.width))
            survivors, distances, floor = _survivors(job, added, np.sort(picks[-1][0]), wanted)
            points = compute.take(space, survivors)
            places, scores = _greedy(compute, points, survivors, distances, floor, left)
            picks.append((survivors[places], scores))
            added, left = points[places], left - len(places)
    picked, scores = (np.concatenate(side) for side in zip(*picks, strict=True))
    return picked, np.sqrt(scores)


def farthest(
    compute: Compute, space: AnySpace, rows: Ints, centres: Points, count: int, backend: Backend
) -> Ints:
    """The `count` rows that are farthest from `centres`."""
    with compute.job(rows, space) as job:
        job.sweep(_begin, backend, _landmarks(compute, space, rows, len(centres)))
        added, wanted = _shuffled(centres), max(SURVIVORS, 2 * count)
        while len((found := _survivors(job, added, rows[:0], wanted))[0]) < count:
            added, wanted = centres[:0], 2 * wanted
    return found[0][largest(found[1], count)]


def _landmarks(compute: Compute, space: AnySpace, rows: Ints, centres: int) -> Points | None:
    """None where routes would not pay: a GPU is faster at one large product."""
    if compute.device != CPU or len(rows) < ROUTED_ROWS or centres < ROUTED_CENTRES:
        return None
    sample = compute.take(space, spread(rows, 64 * LANDMARKS))
    if sample.residuals is not None:
        return None
    rng, weights = np.random.default_rng(0), np.ones(len(sample))
    return kmeans(compute, sample, weights, LANDMARKS, sample[:0], rng, iterations=6)


def _shuffled(centres: Points) -> Points:
    """In a random order the first few centres already stand for all, and rule out most rows."""
    return centres[np.random.default_rng(0).permutation(len(centres))]


def _survivors(
    job: Job[AnySpace], added: Points, picked: Ints, wanted: int
) -> tuple[Ints, Floats, Floor]:
    found = job.sweep(_farthest, added, picked, wanted)
    floor = max(own for _, _, own in found)
    rows, distances = (np.concatenate([own[side] for own in found]) for side in (0, 1))
    kept = floor.admits(distances, rows)
    return rows[kept], distances[kept], floor


def _begin(part: Part[AnySpace], backend: Backend, landmarks: Points | None) -> None:
    part.scratch = Reach(part, backend, landmarks)


def _farthest(
    part: Part[AnySpace], added: Points, picked: Ints, wanted: int
) -> tuple[Ints, Floats, Floor]:
    """About `wanted` ascending rows with exact distances, which are all that the floor admits."""
    reach: Reach = part.scratch
    reach.add(added, picked)
    places, floor = np.flatnonzero(reach.bound >= 0), _NO_FLOOR

    def floor_at(settled: Ints, rank: int) -> Floor:
        last = settled[largest(reach.bound[settled], rank)[-1]]
        return Floor(float(reach.bound[last]), -int(part.rows[last]))

    def admitted(among: Ints) -> Ints:
        return among[floor.admits(reach.bound[among], part.rows[among])]

    if len(places) > 2 * wanted:
        sample = spread(places, math.ceil(len(places) * _SAMPLE_RANK / wanted))
        reach.settle(sample)
        floor = floor_at(sample, _SAMPLE_RANK)
        places = admitted(places)
        reach.lower(places, floor.distance)
        places = admitted(places)
    reach.settle(places)
    places = admitted(places)
    if len(places) > 2 * wanted:
        floor = floor_at(places, 2 * wanted)
        places = admitted(places)
    return part.rows[places], reach.bound[places], floor


def _greedy(
    compute: Compute, points: Points, rows: Ints, distances: Floats, floor: Floor, size: int
) -> Ranked:
    """Plain greedy while the floor admits its best. Returns positions in `rows`, and distances.

    It is itself lazy: the leaders pick among themselves, and the rest catch up by one product.
    """
    picked: list[int] = []
    places, scores, count = np.arange(len(rows)), [], _LEADERS[0]
    while len(places) and len(picked) < size:
        compute.check()
        leaders = np.sort(largest(distances, count))
        last = largest(distances, count)[-1]
        bar = Floor(distances[last], -rows[last]) if len(places) > count else floor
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
        kept = np.flatnonzero(floor.admits(distances, rows))
        places, rows, distances, points = places[kept], rows[kept], distances[kept], points[kept]
        count = int(np.clip(4 * len(chosen), *_LEADERS))
    return np.array(picked, np.int64), np.array(scores)


def _tensor(values: Floats, compute: Compute) -> torch.Tensor:
    return torch.from_numpy(values).to(compute.device)
