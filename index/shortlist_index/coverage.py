"""Greedy coverage: each pick most raises the weighted sum of every row's best similarity to a pick.

Gains only fall, so a stale gain is an upper bound and only the leading candidates are looked at
again. Once a candidate improves few rows it keeps just those, and costs no more products.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, largest, tiles
from shortlist_index.centres import Centres
from shortlist_index.kernels import Kernel, Shape
from shortlist_index.points import Points, pick
from shortlist_index.ranking import Ranked

_KEPT_ENTRIES = 1 << 24
_LEADERS = 32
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
    weights: Floats | None = None,
) -> Ranked:
    """Positions of up to `size` candidates, and their gains. It stops when all is covered.

    The population starts as covered as `covering` makes it. Ties go to the first candidate.
    """
    state = _Coverage(candidates, population, shape, covering, weights)
    bounds, fresh = np.full(len(candidates), np.inf), np.zeros(len(candidates), bool)
    picks: list[int] = []
    gains, count = [], len(candidates)
    while len(picks) < min(size, len(candidates)):
        rivals = np.flatnonzero(bounds >= bounds.max() * (1 - _TIE))
        if not fresh[rivals].all():
            stale = np.flatnonzero(~fresh & (bounds > 0))
            stale = stale[largest(bounds[stale], count)]
            if not len(stale):
                break
            bounds[stale], fresh[stale] = state.gains(stale, check), True
            count = min(2 * count, len(candidates))
            continue
        if bounds[rivals[0]] <= state.noise:
            break
        picks.append(rivals[0])
        gains.append(bounds[rivals[0]])
        state.take(rivals[0])
        bounds[rivals[0]], fresh[:], count = -1, False, _LEADERS
    return np.array(picks, np.int64), np.array(gains)


class _Coverage:
    def __init__(
        self,
        candidates: Points,
        population: Points,
        shape: Shape,
        covering: Points,
        weights: Floats | None,
    ) -> None:
        self._kernel = Kernel(population, shape)
        self._rows = self._kernel.gauge.encode(candidates)
        self._covered = shape(Centres(covering).least_distances(population)).float().clamp_(min=0)
        self._weights = torch.ones_like(self._covered)
        if weights is not None:
            self._weights.copy_(torch.from_numpy(weights))
        self.noise = _NOISE * float(self._weights.min())
        room = max(1, min(len(population) // 8, _KEPT_ENTRIES // len(candidates)))
        self._kept = np.zeros(len(candidates), bool)
        self._sizes = np.zeros(len(candidates), np.int64)
        self._targets = self._covered.new_zeros(len(candidates), room, dtype=torch.int32)
        self._values = self._covered.new_zeros(len(candidates), room)

    def gains(self, places: Ints, check: Callable[[], None]) -> Floats:
        out, kept = np.empty(len(places)), self._kept[places]
        for which, gains_of, width in (
            (np.flatnonzero(kept), self._sparse_gains, self._values.shape[1]),
            (np.flatnonzero(~kept), self._dense_gains, min(self._kernel.size, 1 << 15)),
        ):
            for tile in tiles(len(which), width):
                check()
                out[which[tile]] = gains_of(places[which[tile]]).cpu().numpy()
        return out

    def take(self, place: int) -> None:
        if self._kept[place]:
            size = self._sizes[place]
            targets, values = self._targets[place, :size].long(), self._values[place, :size]
            self._covered[targets] = torch.maximum(self._covered[targets], values)
        else:
            torch.maximum(
                self._covered, self._similarities(np.array([place]))[0], out=self._covered
            )

    def _similarities(self, places: Ints) -> Tensor:
        rows = self._rows[torch.from_numpy(places)]
        return self._kernel.shape(self._kernel.gauge.estimates(rows, slice(self._kernel.size)))

    def _sparse_gains(self, places: Ints) -> Tensor:
        used = slice(max(1, self._sizes[places].max()))
        targets, values = pick(self._targets[:, used], places), pick(self._values[:, used], places)
        covered, weights = (
            pick(t, targets.flatten()).view_as(values) for t in (self._covered, self._weights)
        )
        return values.sub_(covered).clamp_(min=0).mul_(weights).sum(1)

    def _dense_gains(self, places: Ints) -> Tensor:
        excess = self._similarities(places).sub_(self._covered).clamp_(min=0)
        sizes = excess.sign().sum(1).long()
        few = (sizes <= self._values.shape[1]).nonzero()[:, 0]
        if len(few):
            row, target = pick(excess, few).nonzero().unbind(1)
            slot = (
                torch.arange(len(row), device=row.device) - (sizes[few].cumsum(0) - sizes[few])[row]
            )
            owners = places[few.cpu().numpy()]
            owner = torch.from_numpy(owners).to(row.device)[row]
            self._targets[owner, slot] = target.int()
            self._values[owner, slot] = excess[few[row], target] + self._covered[target]
            self._kept[owners], self._sizes[owners] = True, sizes[few].cpu().numpy()
        return excess.mul_(self._weights).sum(1)
