"""Greedy coverage: each pick most raises the weighted sum of every row's best similarity to a pick.

Gains only fall, so a stale gain is an upper bound and only the leading candidates are looked at
again. Once a candidate improves few rows it keeps just those, and costs no more products.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, Mask, largest
from shortlist_index.centres import Centres
from shortlist_index.device import CPU, each_tile, true_places
from shortlist_index.kernels import Kernel, Shape
from shortlist_index.points import Points, pick
from shortlist_index.ranking import Ranked, Ties

_KEPT_ENTRIES = 3 << 22
_LEADERS = 32
_LEAST_PRODUCT_ROWS = 64
_TIE = 1e-5
"""Gains this close are equal: float32 products differ that much between equal rows."""
_NOISE = 1e-5


def cover(
    candidates: Points,
    population: Points,
    shape: Shape,
    size: int,
    covering: Points,
    check: Callable[[], None],
    ties: Ties,
    weights: Floats | None = None,
) -> Ranked:
    """Positions of up to `size` candidates, and their gains. It stops when all is covered.

    The population starts as covered as `covering` makes it.
    """
    state = _Coverage(candidates, population, shape, covering, weights)
    bounds, fresh = np.full(len(candidates), np.inf), np.zeros(len(candidates), bool)
    precedence = ties.uniform(np.arange(len(candidates)))
    picks: list[int] = []
    gains, count = [], len(candidates)
    while len(picks) < min(size, len(candidates)):
        check()
        leading = np.flatnonzero(bounds >= bounds.max() * (1 - _TIE))
        best = int(leading[precedence[leading].argmax()])
        if bounds[best] <= state.noise:
            break
        if fresh[best]:
            picks.append(best)
            gains.append(bounds[best])
            state.take(best)
            bounds[best], fresh[:], count = -1, False, 1
            continue
        # Late in a batch the leader has seldom been touched, so it is looked at alone first.
        stale = np.array([best])
        if count > 1:
            stale = np.flatnonzero(~fresh & (bounds > 0))
            stale = np.union1d(stale[largest(bounds[stale], count)], best)
        state.refresh(stale, bounds, fresh, check)
        count = min(max(2 * count, _LEADERS), max(2, len(candidates)))
    return np.array(picks, np.int64), np.array(gains)


class _Coverage:
    """What is covered, and the short lists, are on the host, so that a pick waits for no device."""

    def __init__(
        self,
        candidates: Points,
        population: Points,
        shape: Shape,
        covering: Points,
        weights: Floats | None,
    ) -> None:
        self._device = candidates.device
        self._kernel = Kernel(population, shape)
        self._rows = self._kernel.gauge.encode(candidates)
        covered = shape(Centres(covering).least_distances(population))
        self._covered = covered.float().clamp_(min=0).cpu().numpy()
        self._weights = np.ones(len(population), np.float32)
        if weights is not None:
            self._weights[:] = weights
        self.noise = _NOISE * float(self._weights.min())

        self._room = max(1, min(len(population) // 8, _KEPT_ENTRIES // len(candidates)))
        # One allocation: thousands of small ones, between the tiles, would pin the whole heap.
        self._targets = np.empty((len(candidates), self._room), np.int32)
        self._values = np.empty((len(candidates), self._room), np.float32)
        self._lists: dict[int, tuple[NDArray[np.int32], NDArray[np.float32]]] = {}
        self._listed = np.zeros(len(candidates), bool)

    def refresh(self, places: Ints, bounds: Floats, fresh: Mask, check: Callable[[], None]) -> None:
        """Makes the bounds of at least these candidates their true gains."""
        sparse, dense = places[self._listed[places]], places[~self._listed[places]]
        if len(sparse):
            bounds[sparse], fresh[sparse] = self._sparse_gains(sparse), True
        if not len(dense):
            return
        # One product takes little longer for a few more, or on a GPU for all.
        stale = np.flatnonzero(~self._listed & ~fresh & (bounds > 0))
        count = max(len(dense), _LEAST_PRODUCT_ROWS) if self._device == CPU else len(stale)
        dense = np.union1d(dense, stale[largest(bounds[stale], count)])
        covered, weights = (
            torch.from_numpy(a).to(self._device) for a in (self._covered, self._weights)
        )

        def fill(tile: slice) -> None:
            check()
            bounds[dense[tile]] = self._dense_gains(dense[tile], covered, weights)

        each_tile(self._device, fill, len(dense), min(self._kernel.size, 1 << 15))
        fresh[dense] = True

    def take(self, place: int) -> None:
        if self._listed[place]:
            targets, values = self._lists.pop(place)
            self._covered[targets] = np.maximum(self._covered[targets], values)
        else:
            similarities = self._similarities(np.array([place]))[0].cpu().numpy()
            np.maximum(self._covered, similarities, out=self._covered)

    def _similarities(self, places: Ints) -> Tensor:
        return self._kernel.of_encoded(self._rows[torch.from_numpy(places)])

    def _sparse_gains(self, places: Ints) -> Floats:
        lists = [self._lists[place] for place in places.tolist()]
        targets, values = (np.concatenate(side) for side in zip(*lists, strict=True))
        excess = np.maximum(values - self._covered.take(targets), 0) * self._weights.take(targets)
        sizes = np.array([len(own) for own, _ in lists])
        sums = np.add.reduceat(np.append(excess, np.float32(0)), np.cumsum(sizes) - sizes)
        return np.where(sizes > 0, sums, 0.0)

    def _dense_gains(self, places: Ints, covered: Tensor, weights: Tensor) -> NDArray[np.float32]:
        excess = self._similarities(places).sub_(covered).clamp_(min=0).abs_()  # no -0
        sizes = excess.view(torch.int32).clamp(max=1).sum(1, dtype=torch.int32)
        counts = sizes.cpu().numpy()
        few = counts <= self._room
        short = excess if few.all() else pick(excess, np.flatnonzero(few))
        flat = true_places(short.view(torch.int32).bool())
        targets = (flat.int() % self._kernel.size).cpu().numpy()
        values = short.take(flat).cpu().numpy() + self._covered.take(targets)
        ends = np.cumsum(counts[few]).tolist()
        for place, start, stop in zip(places[few].tolist(), [0, *ends], ends, strict=False):
            own = self._targets[place, : stop - start], self._values[place, : stop - start]
            own[0][:], own[1][:] = targets[start:stop], values[start:stop]
            self._lists[place] = own
        self._listed[places[few]] = True
        return (excess @ weights).cpu().numpy()
