"""The default: one rule for whatever the pool has."""

import numpy as np

from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import NoOptions, Strategy, strategy
from shortlist_server.strategies.diverse_kmeans import diverse_kmeans, stand_ins
from shortlist_server.strategies.needs import EMBEDDINGS
from shortlist_server.strategies.random import random
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import margin

_LEAST_SAMPLE, _SAMPLE_PER_PICK = 20_000, 20


@strategy("auto")
def auto(snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions) -> Ranked:
    """diverse_kmeans with a model, and k-means representatives without one."""
    chosen, reason = _choose(snapshot)
    snapshot.note(f"auto chose {chosen.name}: {reason}")
    return chosen.select(snapshot, size, rng, chosen.parse({}))


def _choose(snapshot: Snapshot) -> tuple[Strategy, str]:  # type: ignore[type-arg]
    if snapshot.has_embeddings and snapshot.has_probabilities:
        return diverse_kmeans, "there are embeddings and probabilities"
    if snapshot.has_embeddings:
        return _representatives, "there are embeddings but no probabilities"
    if snapshot.has_probabilities:
        return margin, "there are probabilities but no embeddings"
    return random, "there are neither embeddings nor probabilities"


@strategy("k-means representatives", EMBEDDINGS)
def _representatives(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions
) -> Ranked:
    rows, most = snapshot.candidates, max(_LEAST_SAMPLE, _SAMPLE_PER_PICK * size)
    if len(rows) > most:
        snapshot.note(f"clustered a random {most:,} of the {len(rows):,} candidates")
        rows = np.sort(rng.choice(rows, most, replace=False))
    covered = snapshot.covered_points(snapshot.embeddings)
    return rows[stand_ins(snapshot, rows, np.ones(len(rows)), size, covered, rng)], np.zeros(size)
