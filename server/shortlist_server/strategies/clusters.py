"""Clustering, for the strategies that start from it."""

import numpy as np

from shortlist_index.arrays import Ints
from shortlist_index.clustering import cluster
from shortlist_index.representatives import needs_regions
from shortlist_server.strategies.snapshot import Snapshot


def clusters_of(snapshot: Snapshot, rows: Ints, count: int, rng: np.random.Generator) -> Ints:
    if count < len(rows) and needs_regions(count, len(rows), snapshot.embeddings.width):
        snapshot.note(f"the {count:,} clusters were found one region at a time")
    return cluster(snapshot.compute, snapshot.embeddings, rows, count, rng)
