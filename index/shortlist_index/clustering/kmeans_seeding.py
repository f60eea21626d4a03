"""k-means++ seeding, by rejection: the exact distribution, without a pass over the rows per draw.

Proposals are drawn in proportion to upper bounds on their distances. Each in turn is accepted with
probability true distance / bound, counting the centres accepted just before it.
"""

from dataclasses import dataclass

import numpy as np
import torch

from shortlist_index.backend import Floats, Ints
from shortlist_index.distance import ExactKnn, NearestCentreBounds, distances_below
from shortlist_index.sharding import Compute, Ranked, ShardedJob, ShardTask, merge_ranked
from shortlist_index.vectors import AnySpace, Points

_MOST_ACCEPTED = 256
_MOST_PROPOSALS = 8192
_PROPOSAL_NUMBERS = 1 << 23
_POOR_ACCEPTANCE = 0.01
_ROUNDING = 1.001  # lengths are float32 sums


@dataclass(frozen=True)
class Seeds:
    rows: Ints
    distances: Floats
    """Euclidean, not squared, to the nearest centre when drawn. For the very first, its length."""
    uniform: int
    """How many of the last were drawn uniformly, because every weight had fallen to 0."""


@dataclass
class _Scratch:
    to_centres: NearestCentreBounds
    lengths: Floats
    weights: Floats | None
    cumulative: Floats
    shortest_centre: float = np.inf


def kmeans_plus_plus(
    compute: Compute,
    space: AnySpace,
    rows: Ints,
    centres: Points,
    size: int,
    rng: np.random.Generator,
    weights: Floats | None = None,
    longest_first: bool = False,
) -> Seeds:
    """Draws `size` distinct rows, each in proportion to its weight times its distance.

    With no `centres`, the first is the longest row, or else is drawn by weight alone.
    """
    picked: list[int] = []
    scores: list[float] = []
    known, added, accepted = ExactKnn(centres), centres, rows[:0]
    with compute.on_shards(rows, space) as job:
        longest = merge_ranked(job.sweep(_begin, None if weights is None else (rows, weights)), 1)
        if not len(centres):
            chances = weights / weights.sum() if weights is not None and weights.any() else None
            accepted = longest[0] if longest_first else rng.choice(rows, 1, p=chances)
            added = compute.take(space, accepted)
            known = ExactKnn(added)
            picked, scores = accepted.tolist(), longest[1].tolist()

        most = min(_MOST_PROPOSALS, max(64, _PROPOSAL_NUMBERS // space.width))
        tried, true, rate, refresh = rows[:0], np.zeros(0), 0.5, False
        while len(picked) < size:
            totals = job.sweep(_update, added, np.sort(accepted), tried, true, refresh)
            if not any(totals):
                break
            wanted = min(_MOST_ACCEPTED, 8 * len(known), 2 * (size - len(picked)))
            proposals, bounds = _propose(job, totals, rng.random(min(most, int(wanted / rate))))
            tried, which = np.unique(proposals, return_inverse=True)
            points = compute.take(space, tried)
            true = known.least_distances(points).cpu().numpy()
            bars = rng.random(len(proposals)) * bounds
            hopeful = np.flatnonzero(true[which] > bars)
            rate = max(len(hopeful), 0.5) / len(proposals)
            refresh = len(proposals) == most and len(hopeful) < _POOR_ACCEPTANCE * len(tried)

            hopeful = hopeful[:_MOST_ACCEPTED]
            places, distances = _accept(points[which[hopeful]], true[which[hopeful]], bars[hopeful])
            places = which[hopeful[places[: size - len(picked)]]]
            accepted, added = tried[places], points[places]
            known.extend(added)
            picked += accepted.tolist()
            compute.progress(len(picked) / size)
            scores += np.sqrt(distances[: len(places)]).tolist()

    uniform = size - len(picked)
    if uniform:
        picked += rng.choice(np.setdiff1d(rows, picked), uniform, replace=False).tolist()
    return Seeds(np.array(picked, np.int64), np.pad(scores, (0, uniform)), uniform)


def _propose(job: ShardedJob[AnySpace], totals: list[float], draws: Floats) -> Ranked:
    ends = np.cumsum(totals)
    targets = draws * ends[-1]
    owner = np.minimum(np.searchsorted(ends, targets, "right"), np.flatnonzero(totals)[-1])
    shares = [(targets[owner == n] - (ends[n] - total),) for n, total in enumerate(totals)]
    rows, bounds = np.empty(len(draws), np.int64), np.empty(len(draws))
    for shard, drawn in enumerate(job.sweep_each(_draw, shares)):
        rows[owner == shard], bounds[owner == shard] = drawn
    return rows, bounds


def _accept(points: Points, distances: Floats, bars: Floats) -> Ranked:
    """Accepts, in turn, each proposal whose distance to all centres so far exceeds its bar."""
    accepted = []
    if len(points):
        limits = torch.from_numpy(distances).to(points.device)
        between = distances_below(points, points, limits).T.cpu().numpy()
        for place in range(len(points)):
            if distances[place] > bars[place]:
                accepted.append(place)
                later = slice(place + 1, None)
                np.minimum(distances[later], between[place, later], out=distances[later])
    return np.array(accepted, np.int64), distances[accepted]


def _begin(task: ShardTask[AnySpace], weighted: Ranked | None) -> Ranked:
    """Returns the shard's longest row."""
    space = task.source
    if space.key is None:
        lengths = space.lengths(task.rows, task.device)
    else:
        lengths = task.once(("lengths", space.key), lambda rows: space.lengths(rows, task.device))
    weights = None if weighted is None else weighted[1][task.owned(weighted[0])]
    task.scratch = _Scratch(
        NearestCentreBounds(task, "torch"), lengths, weights, np.empty(len(lengths))
    )
    longest = [lengths.argmax()] if len(lengths) else slice(0)
    return task.rows[longest], lengths[longest]


def _update(
    task: ShardTask[AnySpace], added: Points, picked: Ints, tried: Ints, true: Floats, refresh: bool
) -> float:
    """Lowers the bounds by what the last round found, and returns their weighted sum."""
    scratch: _Scratch = task.scratch
    to_centres, here = scratch.to_centres, task.owned(tried)
    to_centres.bound[to_centres.places(tried[here])] = true[here]
    to_centres.add(added, picked)
    if not len(task.rows):
        return 0.0

    # No row is farther from a centre than the sum of their lengths: a bound that reads no vector.
    shortest = float(added.lengths().min()) if len(added) else np.inf
    bound, mass = torch.from_numpy(to_centres.bound), torch.from_numpy(scratch.cumulative)
    if shortest < 0.9 * scratch.shortest_centre:
        scratch.shortest_centre = shortest
        torch.add(torch.from_numpy(scratch.lengths), shortest, out=mass)
        torch.minimum(bound, mass.mul_(_ROUNDING).square_(), out=bound)
    if refresh:
        to_centres.settle(np.flatnonzero(to_centres.bound > 0))

    torch.clamp(bound, min=0, out=mass)
    if scratch.weights is not None:
        scratch.cumulative *= scratch.weights
    return float(mass.cumsum_(0)[-1])


def _draw(task: ShardTask[AnySpace], targets: Floats) -> Ranked:
    scratch: _Scratch = task.scratch
    places = np.searchsorted(scratch.cumulative, np.maximum(targets, 0), "right")
    if len(places):  # rounding can put a target at the very end
        places = np.minimum(places, np.searchsorted(scratch.cumulative, scratch.cumulative[-1]))
    return task.rows[places], scratch.to_centres.bound[places]
