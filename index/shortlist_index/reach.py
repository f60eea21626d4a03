"""How far each of a shard's rows is from its nearest centre, worked out only as far as needed.

Centres are only ever added, so a row's distance only falls and a stale one is an upper bound.
"""

from functools import partial

import numpy as np
import torch

from shortlist_index.arrays import Floats, Ints, positions_by_value, spread, tiles
from shortlist_index.centres import Backend, Centres, origin_of
from shortlist_index.device import CPU
from shortlist_index.gauges import Gauge, TorchGauge
from shortlist_index.points import Points
from shortlist_index.routes import FIRST_STOPS, Routes
from shortlist_index.shards import Part
from shortlist_index.spaces import AnySpace
from shortlist_index.threads import in_parallel

_SETTLED_NUMBERS = 1 << 19
ROUTED_CENTRES, ROUTED_ROWS = 1024, 20_000
_FIRST_SPAN = 128
_LONGEST_SPAN = 2048


class Reach:
    """Arrays are by position in the part's rows. Picked rows have a bound of -1."""

    def __init__(
        self, part: Part[AnySpace], backend: Backend, landmarks: Points | None = None
    ) -> None:
        self._landmarks = landmarks if part.device == CPU else None
        self._part = part
        count = len(part.rows)
        self._sample = self._points(spread(np.arange(count), 127))
        self.centres = Centres(self._sample[:0], backend, origin_of(self._sample))
        self.bound = np.full(count, np.inf)
        self._met = np.zeros(count, np.int32)
        """How many of the first centres `bound` has taken into account."""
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
        count = len(self.centres)
        places = places[self._met[places] < count]
        if not len(places) or floor <= 0:
            return
        gauge = self.centres.gauge_for(self._sample, floor)
        behind = self._met[places] < count - max(count // 2, ROUTED_CENTRES)
        if self._landmarks and isinstance(gauge, TorchGauge) and behind.sum() > ROUTED_ROWS:
            self._lower_by_routes(gauge, Routes(gauge, self._landmarks), places[behind], floor)
            places = places[~behind]
        places = places[np.argsort(self._met[places], kind="stable")]

        def lower(tile: slice) -> None:
            own = places[tile]
            met = self._scan(gauge, own, int(self._met[own].min()), floor)
            self._met[own] = np.maximum(self._met[own], met)

        self._part.each_tile(lower, len(places), self._part.source.width)

    def _lower_by_routes(self, gauge: Gauge, routes: Routes, places: Ints, floor: float) -> None:
        route, width = np.empty(len(places), np.uint8), self._part.source.width

        def start(tile: slice) -> None:
            rows = gauge.encode(self._points(places[tile]))
            route[tile], least = routes.start(rows)
            self._tighten(places[tile], least + gauge.error(rows.lengths, least))

        def go_on(group: Ints) -> None:
            whole = routes.whole(int(route[group[0]]))
            for tile in tiles(len(group), width):
                self._part.check()
                own = places[group[tile]]
                self._met[own[self._scan(whole, own, FIRST_STOPS, floor) == gauge.count]] = (
                    gauge.count
                )

        self._part.each_tile(start, len(places), width)
        if len(going := np.flatnonzero(self.bound[places] >= floor)):
            in_parallel(go_on, [going[same] for same in positions_by_value(route[going])])

    def _scan(self, gauge: Gauge, places: Ints, start: int, floor: float) -> Ints:
        """Returns how far through the gauge's centres each row got."""
        rows, size = gauge.encode(self._points(places)), _FIRST_SPAN
        reached, going = np.full(len(places), start), np.arange(len(places))
        while len(going) and start < gauge.count:
            stop = reached[going] = min(gauge.count, start + size)
            least = gauge.least(rows, slice(start, stop))
            bound = self._tighten(places[going], least + gauge.error(rows.lengths, least))
            kept = np.flatnonzero(bound >= floor)
            going, rows = going[kept], rows[torch.from_numpy(kept)]
            start, size = stop, min(2 * size, _LONGEST_SPAN)
        return reached

    def _tighten(self, places: Ints, found: torch.Tensor) -> Floats:
        bound = self.bound[places] = np.minimum(self.bound[places], found.cpu().numpy())
        return np.asarray(bound)

    def _least(self, places: Ints, start: int) -> torch.Tensor:
        return self.centres.least_distances(self._points(places), start)

    def _points(self, places: Ints) -> Points:
        return self._part.source.points(self._part.rows[places], self._part.device)
