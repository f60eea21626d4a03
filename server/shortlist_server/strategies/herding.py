"""Bae et al. 2024, "Generalized Coverage" (MaxHerding), and Bae et al. 2025, "Uncertainty Herding".

With k = exp(-distance^2 / sigma^2), a sample is covered by its largest k to anything labeled,
pending or picked. Each pick most raises the total coverage, and that gain is its score. Uncertainty
herding weights each covered sample by its calibrated margin score, or by 1 while nothing is
labeled.

Departures: sigma is 1 on unit vectors, and otherwise the median distance from the middle of the
data; one near-duplicate would ruin the second paper's least distance between labels. That paper
calibrates on held-out labels. Here the temperature makes the mean confidence equal the
leave-one-out accuracy of the nearest labeled neighbour.

Cost: up to sample^2 similarities, a few times over, and sample x labeled.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Floats, Ints, fixed_sample
from shortlist_index.distance import ExactKnn, gaussian
from shortlist_index.models import typical_radius
from shortlist_index.sharding import Ranked
from shortlist_index.vectors import Probabilities
from shortlist_server.acquisition import (
    EMBEDDINGS,
    PROBABILITIES,
    JobContext,
    PoolView,
    ScoreOptions,
    as_weights,
    bounded,
    cover_rows,
    covered_points,
    labeled_with,
    margin_of,
    sample_of,
    strategy,
)

_CALIBRATION_ROWS = 2000


@dataclass(frozen=True)
class Options:
    sigma: float | None = bounded(None, 1e-15)
    sample: int = bounded(10_000, 100, 35_000)


@dataclass(frozen=True)
class UncertainOptions(Options, ScoreOptions):
    calibrate: bool = True


@strategy("herding", EMBEDDINGS)
def herding(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The samples that most raise a smooth coverage of the pool."""
    return _herd(
        job, view, sample_of(job, view, max(options.sample, 2 * size)), None, size, options
    )


@strategy("uncertainty_herding", EMBEDDINGS, PROBABILITIES)
def uncertainty_herding(
    job: JobContext, view: PoolView, size: int, options: UncertainOptions
) -> Ranked:
    """Herding that counts each covered sample by its uncertainty."""
    rows, weights = sample_of(job, view, max(options.sample, 2 * size)), None
    if options.score:
        scorer = options.pushed.scorer(view)
        weights = as_weights(job.compute.gather(scorer.function, scorer.source, rows).cpu().numpy())
    elif len(view.labeled):
        p = job.compute.gather(Probabilities.mean, view.probabilities, rows)
        if options.calibrate and not view.multilabel:
            p = _calibrated(p, _neighbour_accuracy(job, view))
        weights = as_weights(margin_of(p, view.multilabel).cpu().numpy())
    return _herd(job, view, rows, weights, size, options)


def _herd(
    job: JobContext,
    view: PoolView,
    rows: Ints,
    weights: Floats | None,
    size: int,
    options: Options,
) -> Ranked:
    space, sigma = view.embeddings, options.sigma
    if sigma is None:
        some = fixed_sample(rows, 1000)
        unit = np.allclose(space.lengths(some, job.compute.device), 1, atol=0.01)
        sigma = 1.0 if unit else typical_radius(job.compute.take(space, some))
    priority = job.rng.random(len(rows)) if weights is None else weights
    covered = covered_points(job, view, space)
    return cover_rows(
        job, space, (rows, priority), (rows, weights), covered, gaussian(sigma**2), size
    )


def _neighbour_accuracy(job: JobContext, view: PoolView) -> float:
    rows = labeled_with(job, view, "embeddings", view.embeddings)
    rows = fixed_sample(rows, 10 * _CALIBRATION_ROWS)
    if len(rows) < 2:
        return 0.5
    points, asked = (
        job.compute.take(view.embeddings, rows),
        fixed_sample(np.arange(len(rows)), _CALIBRATION_ROWS),
    )
    pairs = ExactKnn(points).nearest(points[asked], 2).cpu().numpy()
    others, classes = (
        np.where(pairs[:, 0] == asked, pairs[:, 1], pairs[:, 0]),
        np.array(view.labels.of(rows)),
    )
    return float(((classes[others] == classes[asked]).sum() + 1) / (len(asked) + 2))


def _calibrated(p: Tensor, accuracy: float) -> Tensor:
    logits = p.clamp(min=torch.finfo(p.dtype).tiny).log_()
    some, low, high = logits[fixed_sample(np.arange(len(p)), _CALIBRATION_ROWS)], -7.0, 7.0
    for _ in range(16):
        middle = (low + high) / 2
        too_sure = (some * 2**middle).softmax(1).amax(1).mean() > accuracy
        low, high = (low, middle) if too_sure else (middle, high)
    return logits.mul_(2**low).softmax(1)
