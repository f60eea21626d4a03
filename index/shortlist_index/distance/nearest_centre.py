"""Each row's distance to its nearest centre, computed only as far as needed.

Centres are only ever added, so that distance only falls, and an out-of-date value is an upper
bound.
"""

from functools import partial

import numpy as np
import torch

from shortlist_index.backend import (
    CPU,
    Floats,
    Ints,
    fixed_sample,
    in_parallel,
    positions_by_value,
    tiles,
)
from shortlist_index.distance.estimators import DistanceEstimator, ProductEstimator
from shortlist_index.distance.exact_knn import Backend, ExactKnn, origin_of
from shortlist_index.distance.pivots import FIRST_CENTRES, PivotOrders
from shortlist_index.sharding import ShardTask
from shortlist_index.vectors import AnySpace, Points

_SETTLED_NUMBERS = 1 << 19
PIVOTED_CENTRES, PIVOTED_ROWS = 1024, 20_000
_FIRST_SPAN = 128
_LONGEST_SPAN = 2048


class NearestCentreBounds:
    """`bound` is an upper bound for each of the task's rows, by position. It is -1 once picked."""

    def __init__(
        self, task: ShardTask[AnySpace], backend: Backend, pivots: Points | None = None
    ) -> None:
        self._pivots = pivots if task.device == CPU else None
        self._task = task
        count = len(task.rows)
        self._sample = self._points(fixed_sample(np.arange(count), 127))
        self.centres = ExactKnn(self._sample[:0], backend, origin_of(self._sample))
        self.bound = np.full(count, np.inf)
        self._met = np.zeros(count, np.int32)
        """How many of the first centres `bound` has taken into account."""
        self._exact = np.full(count, np.inf)
        self._settled = np.zeros(count, np.int32)
        """How many centres `_exact` has taken into account."""

    def add(self, centres: Points, picked: Ints) -> None:
        """`picked` are ascending rows, of any shard, that are no longer candidates."""
        self.centres.extend(centres.to(self._task.device))
        self.bound[self.places(picked[self._task.owned(picked)])] = -1

    def places(self, rows: Ints) -> Ints:
        return np.searchsorted(self._task.rows, rows)

    def settle(self, places: Ints) -> None:
        """Makes the bounds of these rows, none of them picked, exact."""
        count, settled = len(self.centres), self._settled[places]
        # Rows that lack about as many centres share a product. Counting one twice does no harm.
        behind = np.frexp(count - settled)[1]
        for level in np.flatnonzero(np.bincount(behind)[1:]) + 1:
            group = places[behind == level]
            start = int(self._settled[group].min())
            width = max(self._task.source.width, (count - start) // 8)
            found = self._task.by_tiles(
                partial(self._least, start=start), group, width, _SETTLED_NUMBERS
            )
            self._exact[group] = np.minimum(self._exact[group], found)
        self.bound[places] = self._exact[places]
        self._met[places] = self._settled[places] = count

    def lower(self, places: Ints, threshold: float) -> None:
        """Compares rows with more centres, until none is left or they are below `threshold`."""
        count = len(self.centres)
        places = places[self._met[places] < count]
        if not len(places) or threshold <= 0:
            return
        estimator = self.centres.estimator_for(self._sample, threshold)
        behind = self._met[places] < count - max(count // 2, PIVOTED_CENTRES)
        if self._pivots and isinstance(estimator, ProductEstimator) and behind.sum() > PIVOTED_ROWS:
            self._lower_by_pivots(
                estimator, PivotOrders(estimator, self._pivots), places[behind], threshold
            )
            places = places[~behind]
        places = places[np.argsort(self._met[places], kind="stable")]

        def lower(tile: slice) -> None:
            some = places[tile]
            met = self._scan(estimator, some, int(self._met[some].min()), threshold)
            self._met[some] = np.maximum(self._met[some], met)

        self._task.each_tile(lower, len(places), self._task.source.width)

    def _lower_by_pivots(
        self, estimator: DistanceEstimator, orders: PivotOrders, places: Ints, threshold: float
    ) -> None:
        pivot, width = np.empty(len(places), np.uint8), self._task.source.width

        def start(tile: slice) -> None:
            rows = estimator.encode(self._points(places[tile]))
            pivot[tile], least = orders.start(rows)
            self._tighten(places[tile], least + estimator.error(rows.lengths, least))

        def go_on(group: Ints) -> None:
            whole = orders.whole(int(pivot[group[0]]))
            for tile in tiles(len(group), width):
                self._task.check()
                some = places[group[tile]]
                self._met[
                    some[self._scan(whole, some, FIRST_CENTRES, threshold) == estimator.count]
                ] = estimator.count

        self._task.each_tile(start, len(places), width)
        if len(going := np.flatnonzero(self.bound[places] >= threshold)):
            in_parallel(go_on, [going[same] for same in positions_by_value(pivot[going])])

    def _scan(
        self, estimator: DistanceEstimator, places: Ints, start: int, threshold: float
    ) -> Ints:
        """Returns how far through the estimator's centres each row got."""
        rows, size = estimator.encode(self._points(places)), _FIRST_SPAN
        reached, going = np.full(len(places), start), np.arange(len(places))
        while len(going) and start < estimator.count:
            stop = reached[going] = min(estimator.count, start + size)
            least = estimator.least(rows, slice(start, stop))
            bound = self._tighten(places[going], least + estimator.error(rows.lengths, least))
            kept = np.flatnonzero(bound >= threshold)
            going, rows = going[kept], rows[torch.from_numpy(kept)]
            start, size = stop, min(2 * size, _LONGEST_SPAN)
        return reached

    def _tighten(self, places: Ints, found: torch.Tensor) -> Floats:
        bound = self.bound[places] = np.minimum(self.bound[places], found.cpu().numpy())
        return np.asarray(bound)

    def _least(self, places: Ints, start: int) -> torch.Tensor:
        return self.centres.least_distances(self._points(places), start)

    def _points(self, places: Ints) -> Points:
        return self._task.source.points(self._task.rows[places], self._task.device)
