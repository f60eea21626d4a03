"""Ebrahimi et al. 2020, "Minimax Active Learning".

The pushed score is a discriminator's probability that a sample is labeled (`shortlist.torch.MAL`).
Among the samples it scores below 0.5, topped up to the batch by lowest score, this takes the
highest entropy. That rule for joining the two criteria is ours.

Cost: that of `entropy`.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.ranking import Ranked, Scorer, below, top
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
    unlike = below(compute, PushedScore(options.score).find(snapshot), rows, 0.5)[0]
    if len(unlike) < size:
        lowest = PushedScore(options.score, largest=False).find(snapshot)
        unlike = np.sort(top(compute, lowest, rows, size)[0])
    return top(compute, Scorer(entropy_score, snapshot.probabilities), unlike, size)
