"""Citovsky et al. 2021, "Batch Active Learning at Scale". For very large batches.

Takes the beta x batch lowest margins, groups them by fine clusters of the pool, and draws one at
random from each group in turn, the smallest group first. A pending sample uses up one of its
group's turns. Departure: the clusters are k-means of these samples and a random part of the pool,
found anew for each batch, in place of one agglomerative clustering of the whole pool.

Cost: that of `margin`, and of clustering beta x batch + sample rows.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.backend import places_within
from shortlist_index.sharding import Ranked
from shortlist_server.acquisition import (
    EMBEDDINGS,
    PROBABILITIES,
    JobContext,
    PoolView,
    ScoreOptions,
    bounded,
    clusters_of,
    most_uncertain,
    pending_with,
    sample_of,
    strategy,
)


@dataclass(frozen=True)
class Options(ScoreOptions):
    beta: int = bounded(10, 1, 50)
    cluster_size: int = bounded(10, 1)
    sample: int = bounded(10_000, 100, 1_000_000)


@strategy("cluster_margin", EMBEDDINGS, PROBABILITIES)
def cluster_margin(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The lowest margins, spread over fine clusters with the rarest first."""
    rows, scores = most_uncertain(job, view, options, options.beta * size)
    pending = pending_with(job, view, view.embeddings)
    pool = np.unique(np.concatenate([rows, pending, sample_of(job, view, options.sample)]))
    clusters = clusters_of(job, view, pool, max(1, len(pool) // options.cluster_size))
    shuffled = job.rng.permutation(len(rows))
    groups = clusters[np.searchsorted(pool, rows[shuffled])]
    waiting = np.bincount(clusters[np.searchsorted(pool, pending)], minlength=clusters.max() + 1)
    turns = waiting[groups] + places_within(groups)
    places = shuffled[np.lexsort((groups, np.bincount(groups)[groups], turns))[:size]]
    return rows[places], options.signed(scores[places])
