"""What all strategies that give each sample one score share: the top, or a stochastic batch.

Kirsch et al. 2023, "Stochastic Batch Acquisition": with a temperature, the batch is the top of
ln(score) / temperature + Gumbel noise. That draws without replacement, in proportion to
score ** (1 / temperature).
"""

from dataclasses import dataclass

from shortlist.errors import InvalidInput
from shortlist_index.sharding import NegativeScore, Ranked, Scorer, Ties, power_sample, top_k
from shortlist_server.acquisition.context import JobContext
from shortlist_server.acquisition.declaration import bounded
from shortlist_server.acquisition.view import PoolView


@dataclass(frozen=True)
class RankOptions:
    temperature: float = bounded(0.0, 0, 1e6)
    """0 takes the highest scores. Above that, picks are drawn, and more evenly as it rises."""


def rank(
    job: JobContext, view: PoolView, scorer: Scorer, size: int, options: RankOptions
) -> Ranked:
    if not options.temperature:
        return top_k(job.compute, scorer, view.candidates, size, Ties.of(job.rng))
    try:
        return power_sample(
            job.compute, scorer, view.candidates, size, options.temperature, job.rng
        )
    except NegativeScore:
        raise InvalidInput(
            "temperature needs scores of 0 or more. Push their exponentials."
        ) from None
