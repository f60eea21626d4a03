"""Yehuda et al. 2022, "Active Learning Through a Covering Lens".

Each pick's ball holds the most samples that are in no ball of a labeled, pending or picked sample,
and that number is its score. The default radius is the largest at which 95% of balls are pure, with
k-means clusters as the classes. There are `classes` of those; by default as many as the model or
the labels have, or else 10. Once everything is covered, the rest of the batch is random.

Cost: up to sample^2 distances, a few times over, and sample x labeled.
"""

from dataclasses import dataclass

import numpy as np

from shortlist_index.arrays import Ints, spread
from shortlist_index.centres import Centres
from shortlist_index.kernels import Ball
from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.clusters import clusters_of
from shortlist_server.strategies.covering import cover_rows
from shortlist_server.strategies.needs import EMBEDDINGS
from shortlist_server.strategies.snapshot import Snapshot

_PURITY = 0.95
_PURITY_BALLS = 1000


@dataclass(frozen=True)
class Options:
    radius: float | None = bounded(None, 0)
    classes: int | None = bounded(None, 2, 2048)
    sample: int = bounded(10_000, 100, 35_000)


@strategy("probcover", EMBEDDINGS)
def probcover(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """The samples whose balls hold the most samples that no label is near."""
    rows, radius = snapshot.sample(rng, max(options.sample, 2 * size)), options.radius
    if radius is None:
        classes = options.classes or _known_classes(snapshot)
        radius = _pure_radius(snapshot, spread(rows, options.sample), classes, rng)
        snapshot.note(f"the radius is {radius:.4g}, from {classes} clusters")
    covered = snapshot.covered_points(snapshot.embeddings)
    return cover_rows(
        snapshot,
        snapshot.embeddings,
        (rows, rng.random(len(rows))),
        (rows, None),
        covered,
        Ball(radius**2),
        size,
        rng,
    )


def _known_classes(snapshot: Snapshot) -> int:
    count = len(snapshot.classes)
    if count < 2 and not snapshot.multilabel:
        count = len(set(snapshot.labels_of(spread(snapshot.labeled, 10_000))[1]))
    return min(count, 2048) if count >= 2 else 10


def _pure_radius(snapshot: Snapshot, rows: Ints, classes: int, rng: np.random.Generator) -> float:
    """A ball is pure until it reaches the nearest sample of another cluster."""
    groups = clusters_of(snapshot, rows, classes, rng)
    if (groups == groups[0]).all():
        return 0.0
    points, balls = (
        snapshot.compute.take(snapshot.embeddings, rows),
        spread(np.arange(len(rows)), _PURITY_BALLS),
    )
    # Two clusters differ in some bit of their numbers, so a few searches serve all of them.
    reach = np.full(len(balls), np.inf)
    for bit in range(int(groups.max()).bit_length()):
        for side in (0, 1):
            snapshot.compute.check()
            on_side = (groups >> bit) & 1 == side
            others = Centres(points[np.flatnonzero(~on_side)])
            found = others.least_distances(points[balls[on_side[balls]]]).cpu().numpy()
            reach[on_side[balls]] = np.minimum(reach[on_side[balls]], found)
    return float(np.sqrt(np.quantile(reach, 1 - _PURITY)))
