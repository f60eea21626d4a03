"""How far each of a shard's rows is from its nearest centre, worked out only as far as needed.

Centres are only ever added, so a row's distance only falls and a stale one is an upper bound.
"""

from functools import partial

import numpy as np
import torch

from shortlist_index.arrays import Ints, spread
from shortlist_index.centres import Backend, Centres, origin_of
from shortlist_index.gauges import Gauge
from shortlist_index.points import Points
from shortlist_index.shards import Part
from shortlist_index.spaces import AnySpace

_SETTLED_NUMBERS = 1 << 19
_FIRST_SPAN = 128
_LONGEST_SPAN = 2048


class Reach:
    """Arrays are by position in the part's rows. Picked rows have a bound of -1."""

    def __init__(self, part: Part[AnySpace], backend: Backend) -> None:
        self._part = part
        count = len(part.rows)
        self._sample = self._points(spread(np.arange(count), 127))
        self.centres = Centres(self._sample[:0], backend, origin_of(self._sample))
        self.bound = np.full(count, np.inf)
        self._met = np.zeros(count, np.int32)
        """How many centres `bound` has taken into account."""
        self._exact = np.full(count, np.inf)
        self._settled = np.zeros(count, np.int32)
        """How many centres `_exact` has taken into account."""

    def add(self, centres: Points, picked: Ints) -> None:
        """`picked` are ascending rows, of any shard, that are no longer candidates."""
        self.centres.extend(centres.to(self._part.device))
        self.bound[self.places(picked[self._part.own(picked)])] = -1

    def places(self, rows: Ints) -> Ints:
        return np.searchsorted(self._part.rows, rows)

    def settle(self, places: Ints) -> None:
        """Makes the bounds of these rows, none of them picked, exact."""
        count, settled = len(self.centres), self._settled[places]
        # Rows that are about as far behind share a product: meeting a centre twice does no harm.
        behind = np.frexp(count - settled)[1]
        for level in np.flatnonzero(np.bincount(behind)[1:]) + 1:
            group = places[behind == level]
            start = int(self._settled[group].min())
            width = max(self._part.source.width, (count - start) // 8)
            found = self._part.by_tiles(
                partial(self._least, start=start), group, width, _SETTLED_NUMBERS
            )
            self._exact[group] = np.minimum(self._exact[group], found)
        self.bound[places] = self._exact[places]
        self._met[places] = self._settled[places] = count

    def lower(self, places: Ints, floor: float) -> None:
        """Has each row meet more centres, until its bound is below `floor` or all are met."""
        places = places[self._met[places] < len(self.centres)]
        if not len(places) or floor <= 0:
            return
        gauge = self.centres.gauge_for(self._sample, floor)
        places = places[np.argsort(self._met[places], kind="stable")]

        def lower(tile: slice) -> None:
            self._lower_tile(gauge, places[tile], floor)

        self._part.each_tile(lower, len(places), self._part.source.width)

    def _least(self, places: Ints, start: int) -> torch.Tensor:
        return self.centres.least_distances(self._points(places), start)

    def _lower_tile(self, gauge: Gauge, places: Ints, floor: float) -> None:
        rows, size = gauge.encode(self._points(places)), _FIRST_SPAN
        while len(places):
            start = int(self._met[places].min())
            stop = min(len(self.centres), start + size)
            least = gauge.least(rows, slice(start, stop))
            found = (least + gauge.error(rows.lengths, least)).cpu().numpy()
            bound = self.bound[places] = np.minimum(self.bound[places], found)
            met = self._met[places] = np.maximum(self._met[places], stop)
            going = np.flatnonzero((bound >= floor) & (met < len(self.centres)))
            places, rows = places[going], rows[torch.from_numpy(going)]
            size = min(2 * size, _LONGEST_SPAN)

    def _points(self, places: Ints) -> Points:
        return self._part.source.points(self._part.rows[places], self._part.device)
