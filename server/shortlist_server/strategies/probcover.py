"""Yehuda et al. 2022, "Active Learning Through a Covering Lens".

Each pick's ball holds the most samples that are in no ball of a labeled, pending or picked sample,
and that number is its score. The default radius is the largest at which 95% of balls are pure, with
k-means clusters as the classes. There are `classes` of those; by default as many as the model or
the labels have, or else 10. Once everything is covered, the rest of the batch is random.

Cost: up to sample^2 distances, a few times over, and sample x labeled.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.backend import Ints, fixed_sample
from shortlist_index.distance import Ball, ExactKnn
from shortlist_index.sharding import Ranked
from shortlist_server.acquisition import (
    EMBEDDINGS,
    JobContext,
    PoolView,
    bounded,
    clusters_of,
    cover_rows,
    covered_points,
    sample_of,
    strategy,
)

_PURITY = 0.95
_PURITY_BALLS = 1000


@dataclass(frozen=True)
class Options:
    radius: float | None = bounded(None, 0)
    classes: int | None = bounded(None, 2, 2048)
    sample: int = bounded(10_000, 100, 35_000)


@strategy("probcover", EMBEDDINGS)
def probcover(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The samples whose balls hold the most samples that no label is near."""
    rows, radius = sample_of(job, view, max(options.sample, 2 * size)), options.radius
    if radius is None:
        classes = options.classes or _known_classes(view)
        radius = _pure_radius(job, view, fixed_sample(rows, options.sample), classes)
        job.note(f"the radius is {radius:.4g}, from {classes} clusters")
    covered = covered_points(job, view, view.embeddings)
    candidates, ball = (rows, job.rng.random(len(rows))), Ball(radius**2)
    return cover_rows(job, view.embeddings, candidates, (rows, None), covered, ball, size)


def _known_classes(view: PoolView) -> int:
    count = len(view.classes)
    if count < 2 and not view.multilabel:
        count = len(set(view.labels.of(fixed_sample(view.labeled, 10_000))))
    return min(count, 2048) if count >= 2 else 10


def _pure_radius(job: JobContext, view: PoolView, rows: Ints, classes: int) -> float:
    """A ball is pure until it reaches the nearest sample of another cluster."""
    groups = clusters_of(job, view, rows, classes)
    if (groups == groups[0]).all():
        return 0.0
    points, balls = (
        job.compute.take(view.embeddings, rows),
        fixed_sample(np.arange(len(rows)), _PURITY_BALLS),
    )
    # Two clusters differ in some bit of their numbers, so a few searches serve all of them.
    reach = np.full(len(balls), np.inf)
    for bit in range(int(groups.max()).bit_length()):
        for side in (0, 1):
            job.compute.check()
            on_side = (groups >> bit) & 1 == side
            others = ExactKnn(points[np.flatnonzero(~on_side)])
            found = others.least_distances(points[balls[on_side[balls]]]).cpu().numpy()
            reach[on_side[balls]] = np.minimum(reach[on_side[balls]], found)
    return float(np.sqrt(np.quantile(reach, 1 - _PURITY)))
