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

from shortlist_index.arrays import Ints, Mask
from shortlist_index.ranking import Ranked, Scorer
from shortlist_index.spaces import Probabilities
from shortlist_index.votes import Votes
from shortlist_server.strategies.base import strategy
from shortlist_server.strategies.needs import COMMITTEE, VOTES
from shortlist_server.strategies.ranked import RankOptions, rank
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import as_problems, entropy_of, entropy_score


def vote_entropy_score(source: Votes, rows: Ints, device: torch.device) -> Tensor:
    return 0 - source.agreeing(rows, device).log_().mean((1, 2))


def variation_ratio_score(source: Votes, rows: Ints, device: torch.device) -> Tensor:
    return 1 - source.agreeing(rows, device)[:, :, -1].mean(1)


def bald_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    p = as_problems(source.of_members(rows, device).double(), source.multilabel)
    return (entropy_of(p.mean(1)) - entropy_of(p).mean(1)).mean(1).clamp_(min=0)


def mean_std_score(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    p = source.of_members(rows, device).double()
    return p.sub_(p.mean(1, keepdim=True)).square_().mean(1).sqrt_().mean(1)


@strategy("vote_entropy", VOTES)
def vote_entropy(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions
) -> Ranked:
    """The highest entropy of the members' votes."""
    return rank(snapshot, Scorer(vote_entropy_score, snapshot.votes), size, rng, options)


@strategy("consensus_entropy", COMMITTEE)
def consensus_entropy(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions
) -> Ranked:
    """The highest entropy of the members' mean probabilities."""
    return rank(snapshot, Scorer(entropy_score, snapshot.probabilities), size, rng, options)


@strategy("bald", COMMITTEE)
def bald(snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions) -> Ranked:
    """The entropy of the mean less the members' mean entropy: each is sure, but they differ."""
    return rank(snapshot, Scorer(bald_score, snapshot.probabilities), size, rng, options)


@strategy("mean_std", COMMITTEE)
def mean_std(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions
) -> Ranked:
    """The highest standard deviation over members, averaged over classes."""
    return rank(snapshot, Scorer(mean_std_score, snapshot.probabilities), size, rng, options)


@strategy("variation_ratio", VOTES)
def variation_ratio(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions
) -> Ranked:
    """The largest share of members outside the majority. Consensus entropy breaks ties."""
    if options.temperature:
        return rank(snapshot, Scorer(variation_ratio_score, snapshot.votes), size, rng, options)
    soft = snapshot.has_probabilities and snapshot.probabilities.has(snapshot.candidates).all()
    source = _WithTieBreak(snapshot.votes, snapshot.probabilities if soft else None)
    rows, keys = rank(snapshot, Scorer(_ratio_then_entropy, source), size, rng, options)
    return rows, np.floor(keys) / source.steps


@dataclass(frozen=True)
class _WithTieBreak:
    votes: Votes
    probabilities: Probabilities | None

    @property
    def steps(self) -> int:
        """The ratio is a multiple of one over this."""
        return self.votes.members * (self.votes.classes if self.votes.multilabel else 1)

    @property
    def width(self) -> int:
        return (self.probabilities or self.votes).width

    @property
    def key(self) -> object:
        return self.votes.key, self.probabilities and self.probabilities.key

    def has(self, rows: Ints) -> Mask:
        return self.votes.has(rows)


def _ratio_then_entropy(source: _WithTieBreak, rows: Ints, device: torch.device) -> Tensor:
    """A whole number for the ratio, and a fraction for the entropy."""
    if source.probabilities:
        entropy = entropy_score(source.probabilities, rows, device)
    else:
        entropy = vote_entropy_score(source.votes, rows, device)
    ratio = variation_ratio_score(source.votes, rows, device)
    return (ratio * source.steps).round_() + entropy / (1 + math.log(source.votes.classes + 1))
