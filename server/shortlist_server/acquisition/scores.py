"""Measures of uncertainty, and the shortlist that hybrid strategies take by them.

A *hybrid* combines uncertainty with diversity.
"""

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Floats, Ints
from shortlist_index.sharding import Ranked, Scorer, Ties, top_k
from shortlist_index.vectors import Probabilities
from shortlist_server.acquisition.context import JobContext
from shortlist_server.acquisition.needs import ScoreOptions
from shortlist_server.acquisition.view import PoolView


def as_problems(p: Tensor, multilabel: bool) -> Tensor:
    """(..., classes) as (..., problems, outcomes).

    A multiclass pool has one problem. In a multilabel pool each class is a problem, yes or no.
    """
    return torch.stack([1 - p, p], -1) if multilabel else p.unsqueeze(-2)


def entropy_of(p: Tensor) -> Tensor:
    """In nats, over the last axis, with 0 ln 0 = 0."""
    return 0 - (p.clamp(min=1e-300).log_().mul_(p)).sum(-1)


def least_confidence_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    return least_confidence_of(source.mean(rows, device), source.multilabel)


def least_confidence_of(p: Tensor, multilabel: bool) -> Tensor:
    """1 less the largest of each row's float32 probabilities."""
    bits = as_problems(p, multilabel).view(torch.int32)
    return 1 - bits.amax(2).view(torch.float32).double().mean(1)


def margin_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    return margin_of(source.mean(rows, device), source.multilabel)


def margin_of(p: Tensor, multilabel: bool) -> Tensor:
    """1 less the gap between the two largest of each row's float32 probabilities."""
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


def bald_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    p = as_problems(source.of_members(rows, device).double(), source.multilabel)
    return (entropy_of(p.mean(1)) - entropy_of(p).mean(1)).mean(1).clamp_(min=0)


def uncertainty_of(view: PoolView, options: ScoreOptions) -> Scorer:
    """A hybrid's uncertainty: the pushed score if one is named, or else the margin score."""
    if options.score:
        return options.pushed.scorer(view)
    return Scorer(margin_score, view.probabilities)


def as_weights(scores: Floats) -> Floats:
    """Scores, which may be negative, as weights from 0 to 1 that are not all 0."""
    weights = scores - min(0, scores.min())
    return weights / weights.max() if weights.any() else weights + 1


def most_uncertain(
    job: JobContext,
    view: PoolView,
    options: ScoreOptions,
    count: int,
    scorer: Scorer | None = None,
) -> Ranked:
    """A hybrid's shortlist, in ascending rows."""
    scorer = scorer or uncertainty_of(view, options)
    rows, scores = top_k(job.compute, scorer, view.candidates, count, Ties.of(job.rng))
    return np.sort(rows), scores[np.argsort(rows)]
