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

from shortlist_index.backend import Ints
from shortlist_index.sharding import Ranked, Scorer, Ties, stored_score, top_k
from shortlist_index.vectors import Matrix, WithProbabilities
from shortlist_server.acquisition import (
    PROBABILITIES,
    JobContext,
    Need,
    PoolView,
    PushedScore,
    entropy_score,
    strategy,
)


@dataclass(frozen=True)
class Options:
    score: str | None = None

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        return PushedScore(self.score), PROBABILITIES


@strategy("mal", PushedScore(), PROBABILITIES)
def mal(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The highest entropy among the samples that a discriminator takes for unlabeled."""
    compute, rows = job.compute, view.candidates
    pushed, ties = PushedScore(options.score), Ties.of(job.rng)
    source = WithProbabilities(pushed.find(view), view.probabilities)
    picks, entropies = top_k(compute, Scorer(_entropy_if_unlike, source), rows, size, ties)
    if entropies[-1] >= 0:
        return picks, entropies
    lowest = top_k(compute, replace(pushed, largest=False).scorer(view), rows, size, ties)[0]
    return top_k(compute, Scorer(entropy_score, view.probabilities), np.sort(lowest), size, ties)


def _entropy_if_unlike(
    source: WithProbabilities[Matrix], rows: Ints, device: torch.device
) -> Tensor:
    alike = stored_score(source.other, rows, device).to(device) >= 0.5
    return entropy_score(source.probabilities, rows, device).clamp_(min=0).masked_fill_(alike, -1)
