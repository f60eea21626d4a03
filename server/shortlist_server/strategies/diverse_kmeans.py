"""Zhdanov 2019, "Diverse mini-batch Active Learning".

Keeps the beta x batch samples of highest margin score, clusters them by k-means weighted by that
score, and returns a distinct sample nearest each centroid, the most uncertain first. Departures:
pending samples are centroids that do not move, and a very large batch is clustered by regions.

Cost: that of `margin`, and beta x batch^2 distances for each of up to 20 iterations.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.arrays import largest
from shortlist_index.ranking import Ranked
from shortlist_index.representatives import needs_regions, representatives
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES, ScoreOptions
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import as_weights, most_uncertain


@dataclass(frozen=True)
class Options(ScoreOptions):
    beta: int = bounded(10, 1, 50)


@strategy("diverse_kmeans", EMBEDDINGS, PROBABILITIES)
def diverse_kmeans(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options
) -> Ranked:
    """One sample from each cluster of the most uncertain ones."""
    rows, scores = most_uncertain(snapshot, options, options.beta * size, rng)
    space = snapshot.embeddings
    if size < len(rows) and needs_regions(size, len(rows), space.width):
        snapshot.note("a batch this large is clustered one region at a time")
    weights, pending = as_weights(scores), snapshot.pending_points(space)
    places = np.sort(representatives(snapshot.compute, space, rows, weights, size, pending, rng))
    places = places[largest(scores[places], size)]
    return rows[places], options.signed(scores[places])
