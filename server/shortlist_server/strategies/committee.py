"""Disagreement within a committee, or between epochs (Seung et al. 1992; Gal et al. 2017).

BALD is Houlsby et al. 2011, and equals the mean KL divergence from the consensus (McCallum and
Nigam 1998). Label dispersion (Bengar et al. 2021) is the variation ratio over epochs. The votes of
a model that has `predicted` labels are those; otherwise they are its likeliest classes.

Cost: one pass over every member's probabilities for each committee, then a partial sort.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Ints
from shortlist_index.sharding import Ranked, Scorer
from shortlist_index.vectors import Derived, Probabilities, Votes
from shortlist_server.acquisition import (
    COMMITTEE,
    VOTES,
    JobContext,
    PoolView,
    RankOptions,
    bald_score,
    entropy_score,
    rank,
    strategy,
)


def vote_entropy_score(source: Votes, rows: Ints, device: torch.device) -> Tensor:
    return 0 - source.agreeing(rows, device).log_().mean((1, 2))


def variation_ratio_score(source: Votes, rows: Ints, device: torch.device) -> Tensor:
    return 1 - source.agreeing(rows, device)[:, :, -1].mean(1)


def mean_std_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    p = source.of_members(rows, device).double()
    return p.sub_(p.mean(1, keepdim=True)).square_().mean(1).sqrt_().mean(1)


@strategy("vote_entropy", VOTES)
def vote_entropy(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The highest entropy of the members' votes."""
    return rank(job, view, Scorer(vote_entropy_score, view.votes), size, options)


@strategy("consensus_entropy", COMMITTEE)
def consensus_entropy(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The highest entropy of the members' mean probabilities."""
    return rank(job, view, Scorer(entropy_score, view.probabilities), size, options)


@strategy("bald", COMMITTEE)
def bald(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The entropy of the mean less the members' mean entropy: each is sure, but they differ."""
    return rank(job, view, Scorer(bald_score, view.probabilities), size, options)


@strategy("mean_std", COMMITTEE)
def mean_std(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The highest standard deviation over members, averaged over classes."""
    return rank(job, view, Scorer(mean_std_score, view.probabilities), size, options)


@strategy("variation_ratio", VOTES)
def variation_ratio(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The largest share of members outside the majority. Consensus entropy breaks ties."""
    if options.temperature:
        return rank(job, view, Scorer(variation_ratio_score, view.votes), size, options)
    soft = view.has_probabilities and view.probabilities.has(view.candidates).all()
    source = _WithTieBreak(view.votes, view.probabilities if soft else None)
    rows, keys = rank(job, view, Scorer(_ratio_then_entropy, source), size, options)
    return rows, np.floor(keys) / source.steps


@dataclass(frozen=True)
class _WithTieBreak(Derived):
    votes: Votes
    probabilities: Probabilities | None

    @property
    def steps(self) -> int:
        """The variation ratio is always a multiple of 1 / steps."""
        return self.votes.members * (self.votes.classes if self.votes.multilabel else 1)


def _ratio_then_entropy(source: _WithTieBreak, rows: Ints, device: torch.device) -> Tensor:
    """One key to sort by both: its whole part is the ratio, and its fraction the entropy."""
    if source.probabilities:
        entropy = entropy_score(source.probabilities, rows, device)
    else:
        entropy = vote_entropy_score(source.votes, rows, device)
    ratio = variation_ratio_score(source.votes, rows, device)
    return (ratio * source.steps).round_() + entropy / (1 + math.log(source.votes.classes + 1))
