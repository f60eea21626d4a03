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

from shortlist_index.arrays import Floats, Ints, spread
from shortlist_index.centres import Centres
from shortlist_index.kernels import gaussian
from shortlist_index.moments import typical_radius
from shortlist_index.ranking import Ranked
from shortlist_index.spaces import Probabilities
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.covering import cover_rows
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES, ScoreOptions
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import as_weights, margin_of

_CALIBRATION_ROWS = 2000


@dataclass(frozen=True)
class Options:
    sigma: float | None = bounded(None, 1e-15)
    sample: int = bounded(10_000, 100, 35_000)


@dataclass(frozen=True)
class UncertainOptions(Options, ScoreOptions):
    calibrate: bool = True


@strategy("herding", EMBEDDINGS)
def herding(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """The samples that most raise a smooth coverage of the pool."""
    return _herd(
        snapshot, snapshot.sample(rng, max(options.sample, 2 * size)), None, size, rng, options
    )


@strategy("uncertainty_herding", EMBEDDINGS, PROBABILITIES)
def uncertainty_herding(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: UncertainOptions
) -> Ranked:
    """Herding that counts each covered sample by its uncertainty."""
    rows, weights = snapshot.sample(rng, max(options.sample, 2 * size)), None
    if options.score:
        scorer = options.pushed.find(snapshot)
        weights = as_weights(
            snapshot.compute.gather(scorer.function, scorer.source, rows).cpu().numpy()
        )
    elif len(snapshot.labeled):
        p = snapshot.compute.gather(Probabilities.mean, snapshot.probabilities, rows)
        if options.calibrate and not snapshot.multilabel:
            p = _calibrated(p, _neighbour_accuracy(snapshot))
        weights = as_weights(margin_of(p, snapshot.multilabel).cpu().numpy())
    return _herd(snapshot, rows, weights, size, rng, options)


def _herd(
    snapshot: Snapshot,
    rows: Ints,
    weights: Floats | None,
    size: int,
    rng: np.random.Generator,
    options: Options,
) -> Ranked:
    space, sigma = snapshot.embeddings, options.sigma
    if sigma is None:
        some = spread(rows, 1000)
        unit = np.allclose(space.lengths(some, snapshot.compute.device), 1, atol=0.01)
        sigma = 1.0 if unit else typical_radius(snapshot.compute.take(space, some))
    priority = rng.random(len(rows)) if weights is None else weights
    covered = snapshot.covered_points(space)
    return cover_rows(
        snapshot, space, (rows, priority), (rows, weights), covered, gaussian(sigma**2), size, rng
    )


def _neighbour_accuracy(snapshot: Snapshot) -> float:
    rows = snapshot.labeled_with("embeddings", snapshot.embeddings)
    rows, labels = snapshot.labels_of(spread(rows, 10 * _CALIBRATION_ROWS))
    if len(rows) < 2:
        return 0.5
    points, asked = (
        snapshot.compute.take(snapshot.embeddings, rows),
        spread(np.arange(len(rows)), _CALIBRATION_ROWS),
    )
    pairs = Centres(points).nearest(points[asked], 2).cpu().numpy()
    others, classes = np.where(pairs[:, 0] == asked, pairs[:, 1], pairs[:, 0]), np.array(labels)
    return float(((classes[others] == classes[asked]).sum() + 1) / (len(asked) + 2))


def _calibrated(p: Tensor, accuracy: float) -> Tensor:
    logits = p.clamp(min=torch.finfo(p.dtype).tiny).log_()
    some, low, high = logits[spread(np.arange(len(p)), _CALIBRATION_ROWS)], -7.0, 7.0
    for _ in range(16):
        middle = (low + high) / 2
        too_sure = (some * 2**middle).softmax(1).amax(1).mean() > accuracy
        low, high = (low, middle) if too_sure else (middle, high)
    return logits.mul_(2**low).softmax(1)
