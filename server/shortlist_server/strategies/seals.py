"""Coleman et al. 2022, "Similarity Search for Efficient Active Learning and Search of Rare
Concepts".

The candidates are the nearest available neighbours of the labeled samples, and the batch is the
most uncertain of them, by margin or by a pushed score. If they are too few, the most uncertain of
the rest fill it. Departure: neighbours are found once for a batch, not after each label.

Cost: one search for each labeled sample, and a score for each neighbour.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.backend import tiles
from shortlist_index.knn import knn_search
from shortlist_index.sharding import Ranked, Ties, top_k
from shortlist_server.acquisition import (
    EMBEDDINGS,
    PROBABILITIES,
    JobContext,
    PoolView,
    ScoreOptions,
    bounded,
    labeled_with,
    strategy,
    uncertainty_of,
)

_RESULTS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Options(ScoreOptions):
    neighbours: int = bounded(100, 1, 1024)


@strategy("seals", EMBEDDINGS, PROBABILITIES)
def seals(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The most uncertain neighbours of the labeled samples: for rare classes in huge pools."""
    compute, space, rows = job.compute, view.embeddings, view.candidates
    labeled, near = labeled_with(job, view, "embeddings", space), np.zeros(rows[-1] + 2, bool)
    for tile in tiles(len(labeled), max(options.neighbours, space.width // 4), _RESULTS_AT_ONCE):
        found, kind = knn_search(
            compute.during(0, 0),
            space,
            rows,
            compute.take(space, labeled[tile]),
            options.neighbours,
        )
        compute.progress(tile.stop / len(labeled))
        near[found.rows] = True  # padding, -1, lands on the spare last place
        if kind == "ivf":
            job.note("neighbours came from an approximate index (IVF)")
    scorer, ties = uncertainty_of(view, options), Ties.of(job.rng)
    picks, scores = top_k(compute, scorer, rows[near[rows]], size, ties)
    if len(picks) < size:
        job.note(
            f"the labeled samples have {len(picks):,} available neighbours; others fill the batch"
        )
        more, lower = top_k(compute, scorer, rows[~near[rows]], size - len(picks), ties)
        picks, scores = np.concatenate([picks, more]), np.concatenate([scores, lower])
    return picks, options.signed(scores)
