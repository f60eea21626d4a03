"""Scores every row on its shard, and finds the highest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Floats, Ints, largest
from shortlist_index.sharding.compute import Compute, ShardedJob
from shortlist_index.sharding.shards import ShardTask
from shortlist_index.vectors import Matrix, Stored

Ranked = tuple[Ints, Floats]
"""Rows and their scores."""

_SCORE_NUMBERS = 1 << 19


class NegativeScore(ValueError):
    """Sampling in proportion to a power of the scores needs scores of 0 or more."""


@dataclass(frozen=True)
class Scorer:
    """A module-level function that gives some rows of `source` a score each."""

    function: Callable[[Any, Ints, torch.device], Tensor]
    source: Stored


@dataclass(frozen=True)
class Ties:
    """A seeded order for equal scores. Files are often sorted by class, so theirs would not do.

    It goes by a row's position among the job's rows, and so does not depend on the shards.
    """

    seed: int
    start: int = 0

    @staticmethod
    def of(rng: np.random.Generator) -> "Ties":
        """Leaves the generator's own draws as they would have been."""
        return Ties(int(rng.spawn(1)[0].integers(1 << 62)))

    def by_shard(self, job: ShardedJob[Any]) -> list["Ties"]:
        return [replace(self, start=start) for start in job.starts]

    def uniform(self, places: Ints) -> Floats:
        """For each position, a number between 0 and 1 (SplitMix64)."""
        mixed = (places + self.start).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed += np.uint64(self.seed)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed ^= mixed >> np.uint64(shift)
            mixed *= np.uint64(factor)
        return np.asarray(((mixed >> np.uint64(12)) + 0.5) / (1 << 52))

    def largest(self, scores: Floats, count: int, places: Ints | None = None) -> Ints:
        """Positions of the `count` highest scores, descending.

        `places` are their rows' positions, if `scores` is not of all rows.
        """
        best = np.arange(len(scores))
        places = best if places is None else places
        if 0 < count < len(scores):
            cut = np.partition(scores, -count)[-count]
            above, tied = np.flatnonzero(scores > cut), np.flatnonzero(scores == cut)
            best = np.append(above, tied[largest(self.uniform(places[tied]), count - len(above))])
        return best[np.lexsort((-self.uniform(places[best]), -scores[best]))][:count]

    def merge(self, parts: Sequence[Ranked], rows: Ints, count: int) -> Ranked:
        """Each shard's best of a job on `rows`, as one ranking."""
        found, scores = (np.concatenate(side) for side in zip(*parts, strict=True))
        best = self.largest(scores, count, np.searchsorted(rows, found))
        return found[best], scores[best]


def stored_score(matrix: Matrix, rows: Ints, device: torch.device) -> Tensor:
    return torch.from_numpy(matrix.take(rows)[:, 0])


def negated_score(matrix: Matrix, rows: Ints, device: torch.device) -> Tensor:
    return -stored_score(matrix, rows, device)


def top_k(compute: Compute, scorer: Scorer, rows: Ints, count: int, ties: Ties) -> Ranked:
    """The `count` highest, in descending order."""
    with compute.on_shards(rows, scorer) as job:
        parts = job.sweep_each(_top, [(count, order) for order in ties.by_shard(job)])
    return ties.merge(parts, rows, count)


def scores_below(compute: Compute, scorer: Scorer, rows: Ints, limit: float) -> Ranked:
    """The rows that score under `limit`, ascending."""
    with compute.on_shards(rows, scorer) as job:
        found, scores = zip(*job.sweep(_below, limit), strict=True)
    return np.concatenate(found), np.concatenate(scores)


def power_sample(
    compute: Compute,
    scorer: Scorer,
    rows: Ints,
    count: int,
    temperature: float,
    rng: np.random.Generator,
) -> Ranked:
    """Draws without replacement, in proportion to score ** (1 / temperature)."""
    with compute.on_shards(rows, scorer) as job:
        draws = Ties.of(rng).by_shard(job)
        parts = job.sweep_each(_drawn, [(count, temperature, order) for order in draws])
    drawn, scores, keys = (np.concatenate(side) for side in zip(*parts, strict=True))
    best = largest(keys, count)
    return drawn[best], scores[best]


def merge_ranked(parts: Sequence[Ranked], count: int) -> Ranked:
    """Each shard's ranking, in order of ordinals, as one."""
    rows, scores = (np.concatenate(side) for side in zip(*parts, strict=True))
    best = largest(scores, count)
    return rows[best], scores[best]


def _scores(task: ShardTask[Any], scorer: Scorer) -> Floats:
    """The score of each of a shard's rows. It is computed once for each model."""

    def score(rows: Ints) -> Tensor:
        return scorer.function(scorer.source, rows, task.device)

    compute = partial(task.by_tiles, score, width=scorer.source.width, numbers=_SCORE_NUMBERS)
    return task.once((scorer.function, scorer.source.key), compute)


def _top(task: ShardTask[Scorer], count: int, ties: Ties) -> Ranked:
    scores = _scores(task, task.source)
    best = ties.largest(scores, count)
    return task.rows[best], scores[best]


def _below(task: ShardTask[Scorer], limit: float) -> Ranked:
    scores = _scores(task, task.source)
    return task.rows[scores < limit], scores[scores < limit]


def _drawn(
    task: ShardTask[Scorer], count: int, temperature: float, draws: Ties
) -> tuple[Ints, Floats, Floats]:
    scores = _scores(task, task.source)
    sign = -1 if task.source.function is negated_score else 1  # then the power is negative
    if (sign * scores < 0).any():
        raise NegativeScore
    uniform = draws.uniform(np.arange(len(scores)))
    keys = sign * np.log(np.maximum(sign * scores, 1e-300)) / temperature - np.log(
        -np.log1p(-uniform)
    )
    best = largest(keys, count)
    return task.rows[best], scores[best], keys[best]
