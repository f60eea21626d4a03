"""Yang et al. 2017, "Suggestive Annotation".

Keeps the beta x batch most uncertain samples, by BALD for a committee and by margin otherwise.
Among them it greedily maximises the sum, over the whole unlabeled pool, of the largest cosine to a
pick. The score is a pick's gain. Departures: pending samples count as picks, and a large pool is
represented by a random part of it.

Cost: up to beta x batch x population similarities, a few times over.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.kernels import cosine
from shortlist_index.ranking import Ranked, Scorer
from shortlist_index.spaces import Directions
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.committee import bald_score
from shortlist_server.strategies.covering import cover_rows
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES, ScoreOptions
from shortlist_server.strategies.snapshot import EXACT_ROWS, Snapshot
from shortlist_server.strategies.uncertainty import most_uncertain

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Options(ScoreOptions):
    beta: int = bounded(10, 1, 50)


@strategy("suggestive", EMBEDDINGS, PROBABILITIES)
def suggestive(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """Among the most uncertain samples, those that best represent the whole pool."""
    scorer = None
    if not options.score and snapshot.probabilities.members > 1:
        scorer = Scorer(bald_score, snapshot.probabilities)
    rows, scores = most_uncertain(snapshot, options, options.beta * size, rng, scorer)
    population = snapshot.candidates
    if len(population) > EXACT_ROWS:
        population = snapshot.sample(rng, _SAMPLE_ROWS)
    space = Directions(snapshot.embeddings)
    pending = snapshot.compute.take(space, snapshot.pending_with(snapshot.embeddings))
    return cover_rows(
        snapshot, space, (rows, scores), (population, None), pending, cosine, size, rng
    )
