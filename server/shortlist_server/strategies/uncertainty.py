"""Uncertainty sampling (Lewis and Gale 1994; Settles 2009): one score for each sample.

Cost: one pass over the probabilities for each model, then a partial sort. On a committee these use
the mean. In a multilabel pool each label is a two-class problem, and the score is their mean.
"""

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, Ints
from shortlist_index.ranking import Ranked, Scorer, Ties, top
from shortlist_index.spaces import Probabilities
from shortlist_server.strategies.base import strategy
from shortlist_server.strategies.needs import PROBABILITIES, ScoreOptions
from shortlist_server.strategies.ranked import RankOptions, rank
from shortlist_server.strategies.snapshot import Snapshot


def as_problems(p: Tensor, multilabel: bool) -> Tensor:
    """(..., classes) as (..., problems, outcomes)."""
    return torch.stack([1 - p, p], -1) if multilabel else p.unsqueeze(-2)


def entropy_of(p: Tensor) -> Tensor:
    """In nats, over the last axis, with 0 ln 0 = 0."""
    return 0 - (p.clamp(min=1e-300).log_().mul_(p)).sum(-1)


def least_confidence_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    p = as_problems(source.mean(rows, device), source.multilabel)
    return 1 - p.view(torch.int32).amax(2).view(torch.float32).double().mean(1)


def margin_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    return margin_of(source.mean(rows, device), source.multilabel)


def margin_of(p: Tensor, multilabel: bool) -> Tensor:
    """`p` is float32."""
    if multilabel:
        return 1 - (2 * p.double() - 1).abs().mean(1)
    # Probabilities order as their bits do, and integers reduce several times faster.
    bits = p.view(torch.int32)
    first = bits.amax(1, keepdim=True)
    below = torch.lt(bits, first, out=torch.empty_like(bits))
    tied = below.sum(1, dtype=torch.int32) < bits.shape[1] - 1
    second = torch.where(tied, first[:, 0], below.mul_(bits).amax(1))
    return 1 - (first[:, 0].view(torch.float32).double() - second.view(torch.float32))


def entropy_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    return entropy_of(as_problems(source.mean(rows, device).double(), source.multilabel)).mean(1)


def uncertainty_of(snapshot: Snapshot, options: ScoreOptions) -> Scorer:
    """A hybrid's uncertainty: the pushed score if one is named, or else the margin score."""
    if options.score:
        return options.pushed.find(snapshot)
    return Scorer(margin_score, snapshot.probabilities)


def as_weights(scores: Floats) -> Floats:
    """From 0 to 1, and not all 0. A pushed score may be negative."""
    weights = scores - min(0, scores.min())
    return weights / weights.max() if weights.any() else weights + 1


def most_uncertain(
    snapshot: Snapshot,
    options: ScoreOptions,
    count: int,
    rng: np.random.Generator,
    scorer: Scorer | None = None,
) -> Ranked:
    """A hybrid's shortlist, in ascending rows."""
    scorer = scorer or uncertainty_of(snapshot, options)
    rows, scores = top(snapshot.compute, scorer, snapshot.candidates, count, Ties.of(rng))
    return np.sort(rows), scores[np.argsort(rows)]


@strategy("least_confidence", PROBABILITIES)
def least_confidence(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions
) -> Ranked:
    """The highest 1 - max p."""
    scorer = Scorer(least_confidence_score, snapshot.probabilities)
    return rank(snapshot, scorer, size, rng, options)


@strategy("margin", PROBABILITIES)
def margin(snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions) -> Ranked:
    """The smallest gap between the two likeliest classes; the score is 1 less that gap."""
    scorer = Scorer(margin_score, snapshot.probabilities)
    return rank(snapshot, scorer, size, rng, options)


@strategy("entropy", PROBABILITIES)
def entropy(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions
) -> Ranked:
    """The highest entropy of the probabilities, in nats."""
    scorer = Scorer(entropy_score, snapshot.probabilities)
    return rank(snapshot, scorer, size, rng, options)
