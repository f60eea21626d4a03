"""Coleman et al. 2022, "Similarity Search for Efficient Active Learning and Search of Rare
Concepts".

The candidates are the nearest available neighbours of the labeled samples, and the batch is the
most uncertain of them, by margin or by a pushed score. If they are too few, the most uncertain of
the rest fill it. Departure: neighbours are found once for a batch, not after each label.

Cost: one search for each labeled sample, and a score for each neighbour.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.arrays import tiles
from shortlist_index.ranking import Ranked, Ties, top
from shortlist_index.search import search
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES, ScoreOptions
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import uncertainty_of

_RESULTS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Options(ScoreOptions):
    neighbours: int = bounded(100, 1, 1024)


@strategy("seals", EMBEDDINGS, PROBABILITIES)
def seals(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """The most uncertain neighbours of the labeled samples: for rare classes in huge pools."""
    compute, space, rows = snapshot.compute, snapshot.embeddings, snapshot.candidates
    labeled, near = snapshot.labeled_with("embeddings", space), np.zeros(rows[-1] + 2, bool)
    for tile in tiles(len(labeled), max(options.neighbours, space.width // 4), _RESULTS_AT_ONCE):
        found, kind = search(
            compute, space, rows, compute.take(space, labeled[tile]), options.neighbours
        )
        near[found.rows] = True  # padding, -1, lands on the spare last place
        if kind == "ivf":
            snapshot.note("neighbours came from an approximate index (IVF)")
    scorer, ties = uncertainty_of(snapshot, options), Ties.of(rng)
    picks, scores = top(compute, scorer, rows[near[rows]], size, ties)
    if len(picks) < size:
        snapshot.note(
            f"the labeled samples have {len(picks):,} available neighbours; others fill the batch"
        )
        more, lower = top(compute, scorer, rows[~near[rows]], size - len(picks), ties)
        picks, scores = np.concatenate([picks, more]), np.concatenate([scores, lower])
    return picks, options.signed(scores)
