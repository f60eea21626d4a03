"""Ash et al. 2020, "Deep Batch Active Learning by Diverse, Uncertain Gradient Lower Bounds".

A sample's gradient embedding is the outer product of its embedding and p - onehot(argmax p), unless
the model has pushed ones. The first pick has the longest, and the rest are k-means++ draws. Labeled
samples are ignored, as in the paper. Departure: pending samples are centres from the start.
With `score`, the gradient embedding is the embedding times that pushed score.

Cost: one pass over the probabilities, and about batch^2 distances.
"""

from dataclasses import dataclass, replace

from shortlist_index.clustering import kmeans_plus_plus
from shortlist_index.sharding import Ranked
from shortlist_index.vectors import Magnitudes
from shortlist_server.acquisition import (
    EMBEDDINGS,
    GRADIENTS,
    JobContext,
    Need,
    PoolView,
    PushedScore,
    pending_with,
    strategy,
)


@dataclass(frozen=True)
class Options:
    score: str | None = None

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        return (EMBEDDINGS, PushedScore(self.score)) if self.score else needs


@strategy("badge", GRADIENTS)
def badge(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """k-means++ draws among gradient embeddings: uncertain samples that differ from each other."""
    if options.score:
        magnitudes = Magnitudes(PushedScore(options.score).find(view))
        space = replace(view.embeddings, probabilities=magnitudes)
    else:
        space = view.gradients
    pending = job.compute.take(space, pending_with(job, view, space))
    seeds = kmeans_plus_plus(
        job.compute, space, view.candidates, pending, size, job.rng, longest_first=True
    )
    if seeds.uniform:
        job.note(
            f"the last {seeds.uniform:,} picks were drawn uniformly: every gradient embedding "
            "left equals that of a pick or a pending sample"
        )
    return seeds.rows, seeds.distances
