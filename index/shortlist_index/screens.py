"""Rough neighbour lists from the narrowest numbers that the processor multiplies fast.

A screen's error is measured on a sample of the rows, not bounded, which is what lets it use int8.
"""

import math
from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from shortlist_index.centres import Centres, origin_of
from shortlist_index.device import Int8Product, has_fast_bfloat16, has_fast_int8, smallest
from shortlist_index.gauges import FOLD, TorchGauge, quick_min
from shortlist_index.points import Points

_MOST_GROUPS = 1024
_LEAST_DECIDED = 0.7


class Estimator(Protocol):
    def table(self, points: Points) -> tuple[Tensor, Tensor]:
        """(rows, centres) of entries, and each row's length: infinite if it does not fit."""

    def nearest(self, entries: Tensor) -> Tensor:
        """Along the second axis."""

    def least(self, entries: Tensor, lengths: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each row's least float32 distances, ascending, and their places."""


def pack(distances: Tensor, numbers: Tensor) -> Tensor:
    """One int64 for each pair, which sorts by distance. Distances are float32 and not negative."""
    return (distances.contiguous().view(torch.int32).long() << 32) | numbers


def packed_distances(keys: Tensor) -> Tensor:
    return (keys >> 32).int().view(torch.float32)


def packed_numbers(keys: Tensor) -> Tensor:
    return keys & 0xFFFFFFFF


class Screen:
    def __init__(self, estimator: Estimator, centres: Centres, sample: Points, width: int) -> None:
        self._estimator = estimator
        self._count = len(centres)
        self._width = min(width, self._count)
        keys, lengths = self._screen(sample)
        self._typical = float(lengths.median())
        errors = packed_distances(keys) - centres.distances(sample, packed_numbers(keys))
        self._error = float((errors.abs().amax(1) / self._scale(lengths)).nan_to_num().max())

    def __call__(self, points: Points) -> tuple[Tensor, Tensor]:
        """Each row's nearest centres, packed and ascending, and the margin of its distances."""
        keys, lengths = self._screen(points)
        return keys, (2 * self._error * self._scale(lengths)).nan_to_num(math.inf, math.inf)

    def _scale(self, lengths: Tensor) -> Tensor:
        return (lengths.float() / max(self._typical, 1e-30)).clamp_(min=1).square_()

    def _screen(self, points: Points) -> tuple[Tensor, Tensor]:
        """The nearest centres lie in the groups whose own nearest are nearest."""
        estimator, width, fold = self._estimator, self._width, _fold(self._count, self._width)
        table, lengths = estimator.table(points)
        table = table.view(len(points), fold, -1)
        _, groups = estimator.least(estimator.nearest(table), lengths, width)
        inside = table.gather(2, groups[:, None, :].expand(-1, fold, -1)).flatten(1)
        distances, places = estimator.least(inside, lengths, width)
        numbers = places // width * table.shape[2] + groups.gather(1, places % width)
        return pack(distances, numbers.clamp_(max=self._count - 1)), lengths


def could_be_nearest(keys: Tensor, margins: Tensor, k: int) -> Tensor:
    """Which listed centres could be among a row's true k. If its last could, so could others."""
    listed = packed_distances(keys)
    return ~(listed > listed[:, k - 1 : k] + margins[:, None])


def screens(centres: Centres, sample: Points, width: int) -> Iterator[Screen]:
    """From the fastest to the finest."""
    points, origin, width = centres.points, origin_of(sample), min(width, len(centres))
    fold = _fold(len(points), width)
    padded = -(-len(points) // fold) * fold
    if has_fast_int8(points.device) and fold > 1:
        yield Screen(_InInt8(points, sample, origin, padded, width), centres, sample, width)
    for dtype in [torch.bfloat16] * has_fast_bfloat16(points.device) + [torch.float32]:
        yield Screen(_InFloats(TorchGauge(points, origin, dtype), padded), centres, sample, width)


def is_trusted(keys: Tensor, margins: Tensor, nearest: Tensor) -> bool:
    """Whether a sample's lists are mostly decided, and those hold the `nearest` without fail."""
    possible = could_be_nearest(keys, margins, nearest.shape[1])
    listed = (nearest[:, :, None] == packed_numbers(keys)[:, None, :]) & possible[:, None, :]
    decided = ~possible[:, -1]
    return bool(decided.float().mean() >= _LEAST_DECIDED and listed.any(2)[decided].all())


def _fold(centres: int, width: int) -> int:
    if centres < FOLD * width:
        return 1
    return min(max(4, -(-centres // _MOST_GROUPS), math.isqrt(centres // (2 * width))), FOLD)


class _InFloats:
    def __init__(self, gauge: TorchGauge, padded: int) -> None:
        self._gauge = gauge
        self._estimates = gauge.against_first(padded)

    def table(self, points: Points) -> tuple[Tensor, Tensor]:
        rows = self._gauge.encode(points)
        return self._estimates(rows), rows.lengths

    def nearest(self, entries: Tensor) -> Tensor:
        return quick_min(entries, 1)

    def least(self, entries: Tensor, lengths: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Places ride in the lowest bits."""
        mask = (1 << entries.shape[1].bit_length()) - 1
        keys = entries.float().clamp_(min=0).view(torch.int32).bitwise_and_(~mask)
        keys |= torch.arange(keys.shape[1], dtype=torch.int32, device=keys.device)
        keys = smallest(keys, count)
        return (keys & ~mask).view(torch.float32), (keys & mask).long()


class _InInt8:
    """Entries are 2 x.c - |c|^2 - floor, or 0 if that is less, as the bits of bfloat16.

    The floor is just below any listed centre's value, which leaves those few bits for the rest.
    """

    def __init__(
        self, centres: Points, sample: Points, origin: Tensor, padded: int, width: int
    ) -> None:
        vectors, rows = centres.vectors - origin, sample.vectors - origin
        self._origin = origin
        self._step = max(float(vectors.abs().max()), float(rows.abs().max()), 1e-30) / 127
        vectors, rows = vectors / self._step, rows / self._step
        squares = vectors.square().sum(1)
        last = (2 * rows @ vectors.T - squares).topk(width).values[:, -1]
        self._floor = float(last.min() - 0.1 * (last.max() - last.min()) - 1)

        # Each centre has a scale of its own, which is finer than the rows' common one.
        scales = vectors.abs().amax(1).clamp_(min=1) / 127
        more = padded - len(vectors)
        weights = torch.nn.functional.pad((vectors / scales[:, None]).round_(), (0, 0, 0, more))
        scales = torch.nn.functional.pad(2 * scales, (0, more), value=1)
        bias = torch.nn.functional.pad(-squares - self._floor, (0, more), value=-1)
        bias -= 128 * scales * weights.sum(1)  # rows are shifted to be unsigned
        self._product = Int8Product(weights.to(torch.int8), scales, bias)

    def table(self, points: Points) -> tuple[Tensor, Tensor]:
        scaled = (points.vectors - self._origin).div_(self._step)
        lengths = torch.linalg.vector_norm(scaled, dim=1) * self._step
        lengths.masked_fill_((scaled.amax(1) > 127.5) | (scaled.amin(1) < -127.5), math.inf)
        rows = scaled.add_(128.5).clamp_(0, 255).to(torch.int16).to(torch.uint8)
        return self._product(rows).view(torch.int16), lengths

    def nearest(self, entries: Tensor) -> Tensor:
        return entries.amax(1)

    def least(self, entries: Tensor, lengths: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Places ride in the 16 bits that a float32 has more."""
        places = torch.arange(entries.shape[1], dtype=torch.int32)
        keys = smallest(torch.add(places, entries.clamp_(min=0).int(), alpha=-(1 << 16)), count)
        values = (keys & ~0xFFFF).neg_().view(torch.float32).add_(self._floor)
        distances = values.mul_(-(self._step**2)).add_(lengths.square()[:, None]).clamp_(min=0)
        return distances, (keys & 0xFFFF).long()
