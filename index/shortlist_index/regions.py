"""Splits a job that would cost the square of a huge batch into jobs on nearby rows."""

from collections.abc import Iterator

import numpy as np

from shortlist_index.arrays import Floats, Ints, tiles
from shortlist_index.centres import Centres
from shortlist_index.kmeans import kmeans
from shortlist_index.points import Points
from shortlist_index.shards import Compute
from shortlist_index.spaces import PointSource

REGIONS = 16
_SAMPLE_ROWS = 128 * REGIONS


class Regions:
    def __init__(
        self,
        compute: Compute,
        space: PointSource,
        rows: Ints,
        weights: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._compute, self._space, self._weights, self._rng = compute, space, weights, rng
        sample = np.sort(rng.choice(len(rows), min(len(rows), _SAMPLE_ROWS), replace=False))
        held = compute.take(space, rows[sample])
        self._centres: Centres | None = Centres(
            kmeans(compute, held, weights[sample], REGIONS, held[:0], rng)
        )
        self.region = self.of_rows(rows)
        if np.bincount(self.region).max() > 0.9 * len(rows):  # equal rows cannot be told apart
            self._centres = None
            self.region = self.of_rows(rows)

    def of_points(self, points: Points) -> Ints:
        if self._centres is None:
            return self._rng.integers(REGIONS, size=len(points))
        return self._centres.nearest(points, 1)[:, 0].cpu().numpy()

    def of_rows(self, rows: Ints) -> Ints:
        out = np.empty(len(rows), np.int64)
        for tile in tiles(len(rows), self._space.width):
            out[tile] = self.of_points(self._compute.take(self._space, rows[tile]))
        return out

    def shares(self, total: int, least: int = 0) -> Iterator[tuple[int, Ints, int]]:
        """Each region's number, the positions of its rows, and its share of `total` by weight."""
        weights, caps = (np.bincount(self.region, w, REGIONS) for w in (self._weights, None))
        given = np.minimum(caps, least)
        shares = given + apportion(total - given.sum(), weights.astype(np.float64), caps - given)
        for number in np.flatnonzero(shares).tolist():
            yield number, np.flatnonzero(self.region == number), int(shares[number])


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
