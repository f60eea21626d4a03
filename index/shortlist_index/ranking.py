"""The rows with the highest scores."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, Mask, largest
from shortlist_index.shards import Compute, Part
from shortlist_index.spaces import Matrix, Probabilities

Ranked = tuple[Ints, Floats]
"""Rows and their scores."""

_SCORE_NUMBERS = 1 << 19


class NegativeScore(ValueError):
    """A power of it cannot be a chance."""


class Stored(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def key(self) -> Hashable: ...

    def has(self, rows: Ints) -> Mask: ...


Other = TypeVar("Other", bound=Stored)


@dataclass(frozen=True)
class WithProbabilities(Generic[Other]):
    """The source of a score that reads a second array too."""

    other: Other
    probabilities: Probabilities

    @property
    def width(self) -> int:
        return self.probabilities.width

    @property
    def key(self) -> Hashable:
        return self.other.key, self.probabilities.key

    def has(self, rows: Ints) -> Mask:
        return self.other.has(rows) & self.probabilities.has(rows)


@dataclass(frozen=True)
class Scorer:
    """A module-level function that gives some rows of `source` a score each."""

    function: Callable[[Any, Ints, torch.device], Tensor]
    source: Stored

    def has(self, rows: Ints) -> Mask:
        return self.source.has(rows)


def stored_score(matrix: Matrix, rows: Ints, device: torch.device) -> Tensor:
    return torch.from_numpy(matrix.take(rows)[:, 0])


def negated_score(matrix: Matrix, rows: Ints, device: torch.device) -> Tensor:
    return -stored_score(matrix, rows, device)


def top(compute: Compute, scorer: Scorer, rows: Ints, count: int) -> Ranked:
    """The `count` highest, in descending order. Ties go to the lowest ordinal."""
    with compute.job(rows, scorer) as job:
        return merge_ranked(job.sweep(_top, count), count)


def below(compute: Compute, scorer: Scorer, rows: Ints, limit: float) -> Ranked:
    """The rows that score under `limit`, ascending."""
    with compute.job(rows, scorer) as job:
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
    with compute.job(rows, scorer) as job:
        parts = job.sweep(_drawn, count, temperature, int(rng.integers(1 << 62)))
    drawn, scores, keys = (np.concatenate(side) for side in zip(*parts, strict=True))
    best = largest(keys, count)
    return drawn[best], scores[best]


def merge_ranked(parts: Sequence[Ranked], count: int) -> Ranked:
    """Each shard's ranking, in order of ordinals, as one."""
    rows, scores = (np.concatenate(side) for side in zip(*parts, strict=True))
    best = largest(scores, count)
    return rows[best], scores[best]


def part_scores(part: Part[Any], scorer: Scorer) -> Floats:
    """The score of each of a shard's rows. It is computed once for each model."""

    def score(rows: Ints) -> Tensor:
        return scorer.function(scorer.source, rows, part.device)

    compute = partial(part.by_tiles, score, width=scorer.source.width, numbers=_SCORE_NUMBERS)
    return part.once((scorer.function, scorer.source.key), compute)


def _top(part: Part[Scorer], count: int) -> Ranked:
    scores = part_scores(part, part.source)
    best = largest(scores, count)
    return part.rows[best], scores[best]


def _below(part: Part[Scorer], limit: float) -> Ranked:
    scores = part_scores(part, part.source)
    return part.rows[scores < limit], scores[scores < limit]


def _drawn(
    part: Part[Scorer], count: int, temperature: float, seed: int
) -> tuple[Ints, Floats, Floats]:
    scores = part_scores(part, part.source)
    sign = -1 if part.source.function is negated_score else 1  # then the power is negative
    if (sign * scores < 0).any():
        raise NegativeScore
    # Each ordinal has its own place in the stream, so the draw does not depend on the shards.
    places, stream = part.rows - part.span.start, np.random.PCG64(seed)
    stream.advance(part.span.start)
    uniform = np.random.Generator(stream).random(places.max(initial=0) + 1)[places]
    keys = sign * np.log(np.maximum(sign * scores, 1e-300)) / temperature - np.log(
        -np.log1p(-uniform)
    )
    best = largest(keys, count)
    return part.rows[best], scores[best], keys[best]
