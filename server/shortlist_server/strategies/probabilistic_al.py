"""Kottke et al. 2016, "Multi-class Probabilistic Active Learning" (McPAL), looking one label ahead.

A sample's label counts are its probabilities times the RBF kernel mass of the labeled samples at
it. The score is the gain in accuracy there that one more label is expected to bring, under a
Dirichlet posterior with a prior of 1. `density` multiplies it by the mean kernel to the pool.
`gamma` defaults to the mean criterion. Departure: a large pool is first cut to its lowest margins.

Cost: candidates x labeled kernel values.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import device_tiles, fixed_sample
from shortlist_index.distance import Kernel, gaussian
from shortlist_index.models import total_variance
from shortlist_index.sharding import Ranked, Ties
from shortlist_index.vectors import Probabilities
from shortlist_server.acquisition import (
    EMBEDDINGS,
    EXACT_ROWS,
    PROBABILITIES,
    JobContext,
    PoolView,
    ScoreOptions,
    as_problems,
    bounded,
    labeled_with,
    most_uncertain,
    pending_with,
    strategy,
)

_FLOAT64_PRODUCT = 1 << 30
_POOL_SAMPLE = 10_000


@dataclass(frozen=True)
class Options:
    gamma: float | None = bounded(None, 0)
    density: bool = False


@strategy("probabilistic_al", EMBEDDINGS, PROBABILITIES)
def probabilistic_al(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The largest expected gain in accuracy, given how many labels are already nearby."""
    compute, space, rows = job.compute, view.embeddings, view.candidates
    labeled = labeled_with(job, view, "embeddings", space)
    everyone = np.sort(np.concatenate([rows, labeled, pending_with(job, view, space)]))
    pool = compute.take(space, fixed_sample(everyone, _POOL_SAMPLE))
    if len(pool) < len(everyone) and (options.density or options.gamma is None):
        job.note(f"the pool's spread and density were measured on {len(pool):,} samples")
    if len(rows) > max(EXACT_ROWS, size):
        rows = most_uncertain(job, view, ScoreOptions(), max(EXACT_ROWS, size))[0]
        job.note(f"only the {len(rows):,} lowest margins were scored")

    gamma = options.gamma
    if gamma is None:
        gamma = mean_criterion(len(everyone), total_variance(pool))
    small = len(rows) * len(labeled) * space.width <= _FLOAT64_PRODUCT
    shape, dtype = gaussian(1 / max(gamma, 1e-300)), torch.float64 if small else torch.float32
    mass = Kernel(compute.take(space, labeled), shape, dtype)
    density = Kernel(pool, shape) if options.density else None
    scores = np.empty(len(rows))
    width = max(space.width, view.probabilities.width)
    for tile in device_tiles(compute.device, len(rows), width):
        points = compute.take(space, rows[tile])
        p = compute.gather(Probabilities.mean, view.probabilities, rows[tile]).double()
        counts = as_problems(p, view.multilabel) * mass.sums(points, compute.check)[:, None, None]
        gains = _expected_gain(counts).mean(1)
        if density:
            gains *= density.sums(points, compute.check) / len(pool)
        compute.progress(tile.stop / len(rows))
        scores[tile] = gains.cpu().numpy()
    best = Ties.of(job.rng).largest(scores, size)
    return rows[best], scores[best]


def mean_criterion(rows: int, variance: float) -> float:
    if rows < 2 or not variance:
        return 1.0
    return (rows - 1) * math.log((rows - 1) / 2e-12) / (4 * rows * variance)


def _expected_gain(counts: Tensor) -> Tensor:
    """Only a class within one label of the leader can change the decision, so only those add."""
    alpha = counts + 1
    total, (most, leader) = alpha.sum(2), alpha.max(2, keepdim=True)
    overtaking = (alpha * (alpha + 1 - most).clamp_(min=0)).scatter_(2, leader, 0)
    return overtaking.sum(2) / (total * (total + 1))
