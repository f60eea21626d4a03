"""Sener and Savarese 2018, "Active Learning for Convolutional Neural Networks: A Core-Set
Approach".

Cost: at most candidates x (labeled + batch) distances, and usually a tenth of that. With nothing
labeled or pending, the first pick is random and its score is infinite.

Departure: the paper's robust form solves an integer program. Here `outliers` sets aside that
fraction of the candidates, the farthest from what is covered (or else from their mean).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shortlist_index.models import farthest_from_mean
from shortlist_index.selection import farthest_from_centres, greedy_k_center
from shortlist_index.sharding import Ranked
from shortlist_server.acquisition import (
    EMBEDDINGS,
    GRADIENTS,
    JobContext,
    Need,
    PoolView,
    bounded,
    covered_points,
    strategy,
)


@dataclass(frozen=True)
class Options:
    backend: Literal["auto", "faiss", "torch"] = "auto"
    space: Literal["embeddings", "gradients"] = "embeddings"
    outliers: float = bounded(0.0, 0, 0.5)

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        return (GRADIENTS,) if self.space == "gradients" else needs


@strategy("k_center", EMBEDDINGS)
def k_center(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """Each pick is the sample farthest from everything labeled, pending or already picked."""
    need = GRADIENTS if options.space == "gradients" else EMBEDDINGS
    space, rows = need.find(view), view.candidates
    job.check_backend(options.backend)
    if options.backend == "faiss" and space.probabilities:
        job.note("derived gradient embeddings have no FAISS index, so torch swept them")

    centres, first = covered_points(job, view, space, need.name), rows[:0]
    backend: Literal["faiss", "torch"] = "faiss" if options.backend == "faiss" else "torch"
    if count := min(int(options.outliers * len(rows) + 1e-9), len(rows) - size):
        if len(centres):
            outliers = farthest_from_centres(job.compute, space, rows, centres, count, backend)
        else:
            outliers = farthest_from_mean(job.compute, space, rows, count)
        rows = np.setdiff1d(rows, outliers, assume_unique=True)
        job.note(f"{count:,} outliers were set aside")
    if not len(centres):
        first = job.rng.choice(rows, 1)
        centres, rows = job.compute.take(space, first), rows[rows != first[0]]
    picks, distances = greedy_k_center(
        job.compute, space, rows, centres, size - len(first), backend
    )
    return np.concatenate([first, picks]), np.concatenate([np.full(len(first), np.inf), distances])
