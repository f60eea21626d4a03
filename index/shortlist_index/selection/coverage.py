"""Greedy facility location: the picks that best cover a population.

A row's coverage is its largest similarity to any pick. Each pick is the candidate that most raises
the weighted sum of the coverage.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.backend import CPU, Floats, Ints, Mask, each_tile, largest, true_places
from shortlist_index.distance import ExactKnn, Kernel, KernelFunction
from shortlist_index.selection.lazy import lazy_greedy
from shortlist_index.sharding import Compute, Ranked, Ties
from shortlist_index.vectors import Points, pick

_KEPT_ENTRIES = 3 << 22
_LEADERS = 32
_LEAST_PRODUCT_ROWS = 64
_TIE = 1e-5
"""Gains this close are equal: float32 products differ that much between equal rows."""
_NOISE = 1e-5


def facility_location(
    compute: Compute,
    candidates: Points,
    population: Points,
    similarity: KernelFunction,
    size: int,
    covering: Points,
    ties: Ties,
    weights: Floats | None = None,
) -> Ranked:
    """Positions of up to `size` candidates, and their gains. It stops when no pick gains anything.

    The points in `covering` count as picked already.
    """
    state = _Coverage(candidates, population, similarity, covering, weights)
    bounds, fresh = np.full(len(candidates), np.inf), np.zeros(len(candidates), bool)
    precedence = ties.uniform(np.arange(len(candidates)))

    def leader() -> int:
        compute.check()
        leading = np.flatnonzero(bounds >= bounds.max() * (1 - _TIE))
        return int(leading[precedence[leading].argmax()])

    def group_size(tries: int) -> int:
        # Late in a batch the leader's gain has seldom changed, so it is refreshed alone first.
        return _LEADERS << min(tries - 1, 30) if tries else 1

    refresh = partial(state.refresh, bounds=bounds, fresh=fresh, check=compute.check)
    refresh(np.arange(len(candidates)))
    picks, gains = [], []
    for best, gain in islice(lazy_greedy(bounds, fresh, refresh, group_size, leader), size):
        if gain <= state.noise:
            break
        picks.append(best)
        gains.append(gain)
        state.take(best)
        compute.progress(len(picks) / size)
    return np.array(picks, np.int64), np.array(gains)


class _Coverage:
    """How well each row of the population is covered so far.

    A candidate that would improve few rows is *listed*: it keeps those rows and its similarities to
    them. All of this is in the host's memory, so that a pick does not wait for a GPU.
    """

    def __init__(
        self,
        candidates: Points,
        population: Points,
        similarity: KernelFunction,
        covering: Points,
        weights: Floats | None,
    ) -> None:
        self._device = candidates.device
        self._kernel = Kernel(population, similarity)
        self._rows = self._kernel.estimator.encode(candidates)
        covered = similarity(ExactKnn(covering).least_distances(population))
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
        # A product costs about the same for a few more candidates, and on a GPU for all of them.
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
        sizes = np.array([len(rows) for rows, _ in lists])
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
            entry = self._targets[place, : stop - start], self._values[place, : stop - start]
            entry[0][:], entry[1][:] = targets[start:stop], values[start:stop]
            self._lists[place] = entry
        self._listed[places[few]] = True
        return (excess @ weights).cpu().numpy()
