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

from shortlist_index.k_center import farthest
from shortlist_index.k_center import k_center as greedy
from shortlist_index.moments import farthest_from_mean
from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.needs import EMBEDDINGS, GRADIENTS
from shortlist_server.strategies.snapshot import Need, Snapshot


@dataclass(frozen=True)
class Options:
    backend: Literal["auto", "faiss", "torch"] = "auto"
    space: Literal["embeddings", "gradients"] = "embeddings"
    outliers: float = bounded(0.0, 0, 0.5)

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        return (GRADIENTS,) if self.space == "gradients" else needs


@strategy("k_center", EMBEDDINGS)
def k_center(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """Each pick is the sample farthest from everything labeled, pending or already picked."""
    need = GRADIENTS if options.space == "gradients" else EMBEDDINGS
    space, rows = need.find(snapshot), snapshot.candidates
    snapshot.check_backend(options.backend)
    if options.backend == "faiss" and space.probabilities:
        snapshot.note("derived gradient embeddings have no FAISS index, so torch swept them")

    centres, first = snapshot.covered_points(space, need.name), rows[:0]
    backend: Literal["faiss", "torch"] = "faiss" if options.backend == "faiss" else "torch"
    if count := min(int(options.outliers * len(rows) + 1e-9), len(rows) - size):
        if len(centres):
            outliers = farthest(snapshot.compute, space, rows, centres, count, backend)
        else:
            outliers = farthest_from_mean(snapshot.compute, space, rows, count)
        rows = np.setdiff1d(rows, outliers, assume_unique=True)
        snapshot.note(f"{count:,} outliers were set aside")
    if not len(centres):
        first = rng.choice(rows, 1)
        centres, rows = snapshot.compute.take(space, first), rows[rows != first[0]]
    picks, distances = greedy(snapshot.compute, space, rows, centres, size - len(first), backend)
    return np.concatenate([first, picks]), np.concatenate([np.full(len(first), np.inf), distances])
