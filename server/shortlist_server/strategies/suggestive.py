"""Yang et al. 2017, "Suggestive Annotation".

Keeps the beta x batch most uncertain samples, by BALD for a committee and by margin otherwise.
Among them it greedily maximises the sum, over the whole unlabeled pool, of the largest cosine to a
pick. The score is a pick's gain. Departures: pending samples count as picks, and a large pool is
represented by a random part of it.

Cost: up to beta x batch x population similarities, a few times over.
"""

from dataclasses import dataclass

from shortlist_index.distance import cosine
from shortlist_index.sharding import Ranked, Scorer
from shortlist_index.vectors import Directions
from shortlist_server.acquisition import (
    EMBEDDINGS,
    EXACT_ROWS,
    PROBABILITIES,
    JobContext,
    PoolView,
    ScoreOptions,
    bald_score,
    bounded,
    cover_rows,
    most_uncertain,
    pending_with,
    sample_of,
    strategy,
)

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Options(ScoreOptions):
    beta: int = bounded(10, 1, 50)


@strategy("suggestive", EMBEDDINGS, PROBABILITIES)
def suggestive(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """Among the most uncertain samples, those that best represent the whole pool."""
    scorer = None
    if not options.score and view.probabilities.members > 1:
        scorer = Scorer(bald_score, view.probabilities)
    rows, scores = most_uncertain(job, view, options, options.beta * size, scorer)
    population = view.candidates
    if len(population) > EXACT_ROWS:
        population = sample_of(job, view, _SAMPLE_ROWS)
    space = Directions(view.embeddings)
    pending = job.compute.take(space, pending_with(job, view, view.embeddings))
    return cover_rows(job, space, (rows, scores), (population, None), pending, cosine, size)
