"""Exact k nearest neighbours among points in memory, which are called the *centres*."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import torch
import xxhash
from torch import Tensor

from shortlist_index.backend import (
    Ints,
    each_tile,
    fixed_sample,
    has_faiss,
    has_fast_bfloat16,
    places_within,
)
from shortlist_index.distance.estimators import DistanceEstimator, ProductEstimator
from shortlist_index.distance.faiss_estimator import FaissEstimator
from shortlist_index.vectors import Points, distances

Backend = Literal["faiss", "torch"]

_TABLE_NUMBERS = 1 << 22
_LEAST_TILE_ROWS = 128
_SPARE_CONTENDERS = 48
_SMALL_PRODUCT = 1 << 26
_USEFUL_ERROR = 0.05
_NEAR_ZERO = 0.5


def middle_of(points: Points) -> Tensor:
    """The median of a few of them."""
    return _few(points).median(0).values


def origin_of(points: Points) -> Tensor:
    """A point amid the data, to subtract before a product, which loses precision far from 0.

    It is 0 if that is near enough, since subtracting then needs no copy.
    """
    if not len(points):
        return points.vectors.new_zeros(points.vectors.shape[1])
    few = _few(points)
    middle = few.median(0).values
    radius = torch.linalg.vector_norm(few - middle, dim=1).median()
    return middle.masked_fill_(torch.linalg.vector_norm(middle) <= _NEAR_ZERO * radius, 0)


def _few(points: Points) -> Tensor:
    return points[fixed_sample(np.arange(len(points)), 127)].vectors


class ExactKnn:
    """Uses its fastest estimator first, and more precise ones for the rows left in doubt."""

    def __init__(
        self, points: Points, backend: Backend = "torch", origin: Tensor | None = None
    ) -> None:
        self.points = points
        self._origin = origin_of(points) if origin is None else origin
        dense = points.residuals is None
        kinds: list[Callable[[Points, Tensor], DistanceEstimator]] = []
        if backend == "faiss" and dense and has_faiss():
            kinds.append(FaissEstimator)
        else:
            if dense and has_fast_bfloat16(points.device):
                kinds.append(partial(ProductEstimator, dtype=torch.bfloat16))
            kinds.append(partial(ProductEstimator, dtype=torch.float32))
        kinds.append(partial(ProductEstimator, dtype=torch.float64))
        self._kinds = kinds
        self._estimators: dict[int, DistanceEstimator] = {}
        self._building = threading.Lock()
        self._first_useful = 0
        self._backend = backend
        self._distinct: dict[tuple[int, int], tuple[ExactKnn, Tensor] | None] = {}

    def __len__(self) -> int:
        return len(self.points)

    def extend(self, points: Points) -> None:
        if len(points):
            self.points = Points.join([self.points, points])
            self._distinct = {}
            for estimator in self._estimators.values():
                estimator.extend(points)

    def estimator_for(self, sample: Points, distance: float) -> DistanceEstimator:
        """The fastest estimator whose error, for rows like these, is small beside `distance`."""
        for level in range(len(self._kinds)):
            estimator = self._estimator(level)
            lengths = estimator.encode(sample).lengths
            error = estimator.error(lengths, torch.full_like(lengths, distance)).median()
            if error <= _USEFUL_ERROR * distance:
                break
        return estimator

    def nearest(self, points: Points, k: int, start: int = 0) -> Tensor:
        """(rows, k): the numbers of the k nearest centres from `start` on, in no order.

        Ties go to the first centre. There must be at least k.
        """
        count = len(self) - start
        if k == count:
            return torch.arange(start, len(self), device=points.device).expand(len(points), k)
        out = torch.empty(len(points), k, dtype=torch.int64, device=points.device)
        small = len(points) * count * points.vectors.shape[1] < _SMALL_PRODUCT
        width = min(max(count, points.vectors.shape[1] * 4), _TABLE_NUMBERS // _LEAST_TILE_ROWS)

        def fill(tile: slice) -> None:
            level = max(self._first_useful, len(self._kinds) - 2 if small else 0)
            out[tile] = self._nearest(points[tile], k, start, level)

        each_tile(points.device, fill, len(points), width, _TABLE_NUMBERS)
        return out

    def distances(self, points: Points, numbers: Tensor) -> Tensor:
        """From each point to the centres in its row of `numbers`."""
        rows = torch.arange(len(points), device=points.device).repeat_interleave(numbers.shape[1])
        return distances(points, rows, self.points, numbers.flatten()).view(numbers.shape)

    def least_distances(self, points: Points, start: int = 0) -> Tensor:
        if start == len(self):
            return torch.full((len(points),), math.inf, dtype=torch.float64, device=points.device)
        return self.distances(points, self.nearest(points, 1, start))[:, 0]

    def _estimator(self, level: int) -> DistanceEstimator:
        with self._building:
            if level not in self._estimators:
                self._estimators[level] = self._kinds[level](self.points, self._origin)
        return self._estimators[level]

    def _nearest(self, points: Points, k: int, start: int, level: int) -> Tensor:
        last = level == len(self._kinds) - 1
        if (last or (start, k) in self._distinct) and (distinct := self._without_copies(start, k)):
            return distinct[1][distinct[0].nearest(points, k)]
        estimator = self._estimator(level)
        rows = estimator.encode(points)
        most = len(self) if last else 2 * k + _SPARE_CONTENDERS
        estimates, numbers = estimator.contenders(rows, start, k, most)

        kth = estimates[:, k - 1 : k].clamp(min=0)
        undecided = kth[:, 0].isinf().nonzero()[:, 0]
        chosen = numbers[:, :k].clone()
        if estimates.shape[1] > k:
            margin = 2 * estimator.error(rows.lengths[:, None], kth)
            close = (estimates[:, k : k + 1] <= kth + margin) & kth.isfinite()
            tied = close[:, 0].nonzero()[:, 0]
            surely_in = estimates[tied] < estimates[tied, k : k + 1] - margin[tied]
            doubtful = (estimates[tied] <= (kth + margin)[tied]) & ~surely_in
            chosen[tied] = self._settle(points, tied, numbers[tied], surely_in, doubtful, k)
        if len(undecided):
            if not self._without_copies(start, k):
                level += 1
                if len(undecided) > max(_LEAST_TILE_ROWS, len(points)) // 2:
                    self._first_useful = level
            chosen[undecided] = self._nearest(points[undecided], k, start, level)
        return chosen

    def _settle(
        self, points: Points, rows: Tensor, numbers: Tensor, sure: Tensor, doubtful: Tensor, k: int
    ) -> Tensor:
        """Fills each row's k places with its sure centres, then the truly nearest doubtful ones."""
        width = max(k, int((sure | doubtful).sum(1).max())) if len(rows) else k
        numbers, order = numbers[:, :width].sort(1)
        row, place = doubtful.gather(1, order).nonzero().unbind(1)
        ranks = torch.where(sure.gather(1, order), -1.0, math.inf).double()
        ranks[row, place] = distances(points, rows[row], self.points, numbers[row, place])
        return numbers.gather(1, ranks.argsort(dim=1, stable=True)[:, :k])

    def _without_copies(self, start: int, k: int) -> "tuple[ExactKnn, Tensor] | None":
        """The centres without any copy past the k-th, and their numbers. None if there is none."""
        with self._building:
            if (start, k) not in self._distinct:
                kept, found = start + without_surplus_copies(self.points[start:], k), None
                if len(kept) < len(self) - start:
                    fewer = ExactKnn(self.points[kept], self._backend, self._origin)
                    found = fewer, torch.from_numpy(kept).to(self.points.device)
                self._distinct = {(start, k): found}
            return self._distinct[start, k]


def without_surplus_copies(points: Points, most: int) -> Ints:
    """Positions of the points that have fewer than `most` equal ones before them."""
    flat = (torch.cat(points.factors, 1) if points.residuals is not None else points.vectors).cpu()
    rows = flat.contiguous().numpy()
    keys = [xxhash.xxh3_128_digest(row) for row in rows]
    return np.flatnonzero(
        places_within(np.unique(np.array(keys, "V16"), return_inverse=True)[1]) < most
    )


def distances_below(points: Points, others: Points, limits: Tensor) -> Tensor:
    """(points, others): the exact distances. Those above their row's limit may be infinite."""
    estimator = ProductEstimator(others, origin_of(others), torch.float32)
    rows = estimator.encode(points)
    estimates = estimator.estimates(rows, slice(len(others)))
    possible = estimates <= (limits + estimator.error(rows.lengths, limits))[:, None]
    row, other = possible.nonzero().unbind(1)
    table = torch.full(estimates.shape, math.inf, dtype=torch.float64, device=points.device)
    return table.index_put_((row, other), distances(points, row, others, other))
