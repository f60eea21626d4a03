"""Ash et al. 2020, "Deep Batch Active Learning by Diverse, Uncertain Gradient Lower Bounds".

A sample's gradient embedding is the outer product of its embedding and p - onehot(argmax p), unless
the model has pushed ones. The first pick has the longest, and the rest are k-means++ draws. Labeled
samples are ignored, as in the paper. Departure: pending samples are centres from the start.
With `score`, the gradient embedding is the embedding times that pushed score.

Cost: one pass over the probabilities, and about batch^2 distances.
"""

from dataclasses import dataclass, replace

import numpy as np

from shortlist_index.ranking import Ranked
from shortlist_index.seeding import seed
from shortlist_index.spaces import Magnitudes
from shortlist_server.strategies.base import strategy
from shortlist_server.strategies.needs import EMBEDDINGS, GRADIENTS, PushedScore
from shortlist_server.strategies.snapshot import Need, Snapshot


@dataclass(frozen=True)
class Options:
    score: str | None = None

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        return (EMBEDDINGS, PushedScore(self.score)) if self.score else needs


@strategy("badge", GRADIENTS)
def badge(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """k-means++ draws among gradient embeddings: uncertain samples that differ from each other."""
    if options.score:
        magnitudes = Magnitudes(PushedScore(options.score).matrix(snapshot))
        space = replace(snapshot.embeddings, probabilities=magnitudes)
    else:
        space = snapshot.gradients
    pending = snapshot.pending_points(space)
    seeds = seed(
        snapshot.compute, space, snapshot.candidates, pending, size, rng, longest_first=True
    )
    if seeds.uniform:
        snapshot.note(
            f"the last {seeds.uniform:,} picks were drawn uniformly: every gradient embedding "
            "left equals that of a pick or a pending sample"
        )
    return seeds.rows, seeds.distances
