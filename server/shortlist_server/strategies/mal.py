"""Ebrahimi et al. 2020, "Minimax Active Learning".

The pushed score is a discriminator's probability that a sample is labeled (`shortlist.torch.MAL`).
Among the samples it scores below 0.5, topped up to the batch by lowest score, this takes the
highest entropy. That rule for joining the two criteria is ours.

Cost: that of `entropy`.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Ints
from shortlist_index.ranking import Ranked, Scorer, Ties, WithProbabilities, stored_score, top
from shortlist_index.spaces import Matrix
from shortlist_server.strategies.base import strategy
from shortlist_server.strategies.needs import PROBABILITIES, PushedScore
from shortlist_server.strategies.snapshot import Need, Snapshot
from shortlist_server.strategies.uncertainty import entropy_score


@dataclass(frozen=True)
class Options:
    score: str | None = None

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        return PushedScore(self.score), PROBABILITIES


@strategy("mal", PushedScore(), PROBABILITIES)
def mal(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """The highest entropy among the samples that a discriminator takes for unlabeled."""
    compute, rows = snapshot.compute, snapshot.candidates
    pushed, ties = PushedScore(options.score), Ties.of(rng)
    source = WithProbabilities(pushed.matrix(snapshot), snapshot.probabilities)
    picks, entropies = top(compute, Scorer(_entropy_if_unlike, source), rows, size, ties)
    if entropies[-1] >= 0:
        return picks, entropies
    lowest = top(compute, replace(pushed, largest=False).find(snapshot), rows, size, ties)[0]
    return top(compute, Scorer(entropy_score, snapshot.probabilities), np.sort(lowest), size, ties)


def _entropy_if_unlike(
    source: WithProbabilities[Matrix], rows: Ints, device: torch.device
) -> Tensor:
    alike = stored_score(source.other, rows, device).to(device) >= 0.5
    return entropy_score(source.probabilities, rows, device).clamp_(min=0).masked_fill_(alike, -1)
