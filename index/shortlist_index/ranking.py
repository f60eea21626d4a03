"""The rows with the highest scores."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, Mask, largest
from shortlist_index.shards import Compute, Part
from shortlist_index.spaces import Matrix

Ranked = tuple[Ints, Floats]
"""Rows and their scores."""

_SCORE_NUMBERS = 1 << 19


class Stored(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def key(self) -> Hashable: ...

    def has(self, rows: Ints) -> Mask: ...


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


def merge_ranked(parts: Sequence[Ranked], count: int) -> Ranked:
    """Each shard's ranking, in order of ordinals, as one."""
    rows, scores = (np.concatenate(side) for side in zip(*parts, strict=True))
    best = largest(scores, count)
    return rows[best], scores[best]


def part_scores(part: Part[Any], scorer: Scorer) -> Floats:
    """The score of each of a shard's rows. It is computed once for each model."""

    def compute(rows: Ints) -> Floats:
        out = np.empty(len(rows))
        for tile in part.tiles(len(rows), scorer.source.width, _SCORE_NUMBERS):
            out[tile] = scorer.function(scorer.source, rows[tile], part.device).cpu().numpy()
        return out

    return part.once((scorer.function, scorer.source.key), compute)


def _top(part: Part[Scorer], count: int) -> Ranked:
    scores = part_scores(part, part.source)
    best = largest(scores, count)
    return part.rows[best], scores[best]
