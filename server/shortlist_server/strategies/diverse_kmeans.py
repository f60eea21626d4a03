"""Zhdanov 2019, "Diverse mini-batch Active Learning".

Keeps the beta x batch samples of highest margin score, clusters them by k-means weighted by that
score, and returns a distinct sample nearest each centroid, the most uncertain first. Departures:
pending samples are centroids that do not move, and a very large batch is clustered by regions.

Cost: that of `margin`, and beta x batch^2 distances for each of up to 20 iterations.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.backend import largest
from shortlist_index.clustering import needs_regions, representatives
from shortlist_index.sharding import Ranked
from shortlist_server.acquisition import (
    EMBEDDINGS,
    PROBABILITIES,
    JobContext,
    PoolView,
    ScoreOptions,
    as_weights,
    bounded,
    most_uncertain,
    pending_with,
    strategy,
)


@dataclass(frozen=True)
class Options(ScoreOptions):
    beta: int = bounded(10, 1, 50)


@strategy("diverse_kmeans", EMBEDDINGS, PROBABILITIES)
def diverse_kmeans(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """One sample from each cluster of the most uncertain ones."""
    rows, scores = most_uncertain(job, view, options, options.beta * size)
    space = view.embeddings
    if size < len(rows) and needs_regions(size, len(rows), space.width):
        job.note("a batch this large is clustered one region at a time")
    weights, pending = as_weights(scores), job.compute.take(space, pending_with(job, view, space))
    places = np.sort(representatives(job.compute, space, rows, weights, size, pending, job.rng))
    places = places[largest(scores[places], size)]
    return rows[places], options.signed(scores[places])
