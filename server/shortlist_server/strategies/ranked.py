"""What all strategies that give each sample one score share: the top, or a stochastic batch.

Kirsch et al. 2023, "Stochastic Batch Acquisition": with a temperature, the batch is the top of
ln(score) / temperature + Gumbel noise. That draws without replacement, in proportion to
score ** (1 / temperature).
"""

from dataclasses import dataclass

import numpy as np

from shortlist.errors import InvalidInput
from shortlist_index.ranking import NegativeScore, Ranked, Scorer, Ties, power_sample, top
from shortlist_server.strategies.base import bounded
from shortlist_server.strategies.snapshot import Snapshot


@dataclass(frozen=True)
class RankOptions:
    temperature: float = bounded(0.0, 0, 1e6)
    """0 takes the top."""


def rank(
    snapshot: Snapshot, scorer: Scorer, size: int, rng: np.random.Generator, options: RankOptions
) -> Ranked:
    if not options.temperature:
        return top(snapshot.compute, scorer, snapshot.candidates, size, Ties.of(rng))
    try:
        return power_sample(
            snapshot.compute, scorer, snapshot.candidates, size, options.temperature, rng
        )
    except NegativeScore:
        raise InvalidInput(
            "temperature needs scores of 0 or more. Push their exponentials."
        ) from None
