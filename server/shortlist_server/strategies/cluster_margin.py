"""Citovsky et al. 2021, "Batch Active Learning at Scale". For very large batches.

Takes the beta x batch lowest margins, groups them by fine clusters of the pool, and draws one at
random from each group in turn, the smallest group first. A pending sample uses up one of its
group's turns. Departure: the clusters are k-means of these samples and a random part of the pool,
found anew for each batch, in place of one agglomerative clustering of the whole pool.

Cost: that of `margin`, and of clustering beta x batch + sample rows.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.arrays import places_within
from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.clusters import clusters_of
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES, ScoreOptions
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import most_uncertain


@dataclass(frozen=True)
class Options(ScoreOptions):
    beta: int = bounded(10, 1, 50)
    cluster_size: int = bounded(10, 1)
    sample: int = bounded(10_000, 100, 1_000_000)


@strategy("cluster_margin", EMBEDDINGS, PROBABILITIES)
def cluster_margin(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options
) -> Ranked:
    """The lowest margins, spread over fine clusters with the rarest first."""
    rows, scores = most_uncertain(snapshot, options, options.beta * size, rng)
    pending = snapshot.pending_with(snapshot.embeddings)
    pool = np.unique(np.concatenate([rows, pending, snapshot.sample(rng, options.sample)]))
    clusters = clusters_of(snapshot, pool, max(1, len(pool) // options.cluster_size), rng)
    shuffled = rng.permutation(len(rows))
    groups = clusters[np.searchsorted(pool, rows[shuffled])]
    waiting = np.bincount(clusters[np.searchsorted(pool, pending)], minlength=clusters.max() + 1)
    turns = waiting[groups] + places_within(groups)
    places = shuffled[np.lexsort((groups, np.bincount(groups)[groups], turns))[:size]]
    return rows[places], options.signed(scores[places])
