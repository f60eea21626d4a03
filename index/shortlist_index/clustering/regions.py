"""Splits a very large job into *regions* of nearby rows, and shares the batch out among them.

Clustering and coverage cost the square of the batch, so this keeps them near linear.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shortlist_index.backend import HELD_NUMBERS, Floats, Ints, tiles
from shortlist_index.clustering.lloyd import kmeans
from shortlist_index.distance import ExactKnn
from shortlist_index.sharding import Compute
from shortlist_index.vectors import Points, PointSource

REGIONS = 16
MOST_CLUSTERS = 2048
_SAMPLE_ROWS = 128 * REGIONS


@dataclass(frozen=True)
class Region:
    number: int
    places: Ints
    """The positions of its rows among all."""
    rows: Ints
    share: int
    """How many picks or clusters it must provide."""
    fixed: Points
    """The centres, given beforehand, that lie in it."""
    compute: Compute
    """Reports progress as this region's part of the whole."""


class Regions:
    """A coarse k-means of ascending `rows`."""

    def __init__(
        self,
        compute: Compute,
        space: PointSource,
        rows: Ints,
        rng: np.random.Generator,
        weights: Floats | None = None,
    ) -> None:
        self._compute, self._space, self._rows, self._rng = compute, space, rows, rng
        self._weights = np.ones(len(rows)) if weights is None else weights
        sample = np.sort(rng.choice(len(rows), min(len(rows), _SAMPLE_ROWS), replace=False))
        points = compute.take(space, rows[sample])
        self._centroids = kmeans(compute.during(0, 0), points, REGIONS, rng, self._weights[sample])
        self._centres: ExactKnn | None = ExactKnn(self._centroids)
        self.of_each = self.of_rows(rows)
        if np.bincount(self.of_each).max() > 0.9 * len(rows):  # equal rows are split at random
            self._centres = None
            self.of_each = self.of_rows(rows)

    def of_rows(self, rows: Ints) -> Ints:
        out = np.empty(len(rows), np.int64)
        for tile in tiles(len(rows), self._space.width):
            out[tile] = self._of_points(self._compute.take(self._space, rows[tile]))
        return out

    def split(self, total: int, fixed: Points | None = None, least: int = 0) -> Iterator[Region]:
        """The regions that get a share of `total`: by their weight, and `least` at least."""
        fixed = self._centroids[:0] if fixed is None else fixed
        of_fixed, done = self._of_points(fixed), 0
        weights, caps = (np.bincount(self.of_each, w, REGIONS) for w in (self._weights, None))
        given = np.minimum(caps, least)
        shares = given + apportion(total - given.sum(), weights.astype(np.float64), caps - given)
        for number in np.flatnonzero(shares).tolist():
            places, share = np.flatnonzero(self.of_each == number), int(shares[number])
            inside = fixed[np.flatnonzero(of_fixed == number)]
            compute = self._compute.during(done / total, (done := done + share) / total)
            yield Region(number, places, self._rows[places], share, inside, compute)

    def _of_points(self, points: Points) -> Ints:
        if self._centres is None:
            return self._rng.integers(REGIONS, size=len(points))
        return self._centres.nearest(points, 1)[:, 0].cpu().numpy()


def needs_regions(size: int, rows: int, width: int) -> bool:
    """Whether that many clusters of that many rows are too much for one k-means."""
    return size > MOST_CLUSTERS or (size > REGIONS and rows * width > HELD_NUMBERS)


def apportion(total: int, weights: Floats, caps: Ints) -> Ints:
    """Whole numbers in proportion to `weights`, none above its cap, that sum to `total`."""
    shares = np.zeros(len(caps), np.int64)
    while left := total - shares.sum():
        claims = (weights + 1e-300) * (shares < caps)
        more = np.minimum((left * (claims / claims.sum())).astype(np.int64), caps - shares)
        if not more.any():
            more[np.argmax(claims / (shares + 1))] = 1
        shares += more
    return shares
