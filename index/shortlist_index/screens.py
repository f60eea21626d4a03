"""Rough neighbour lists from the narrowest numbers that the processor multiplies fast.

A screen's error is measured on a sample of the rows, not bounded, which is what lets it use int8.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from shortlist_index.centres import Centres, origin_of
from shortlist_index.device import has_fast_bfloat16, has_fast_int8, inner_products, smallest
from shortlist_index.gauges import FOLD, TorchGauge, quick_min
from shortlist_index.points import Points

_MOST_GROUPS = 1024
_MOST_BIAS_COLUMNS = 60
_LEAST_DECIDED = 0.7

Estimator = Callable[[Points], tuple[Tensor, Callable[[Tensor], Tensor], Tensor]]
"""For some rows: a table that orders their centres, what turns its entries into distances, and
each row's length from the origin (infinite if the row cannot be represented)."""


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
        table, as_distances, lengths = self._estimator(points)
        fold = _fold(self._count, self._width)
        table = table.view(len(points), fold, -1)
        _, groups = _least(as_distances(quick_min(table, 1)), self._width)
        inside = table.gather(2, groups[:, None, :].expand(-1, fold, -1)).flatten(1)
        distances, places = _least(as_distances(inside), self._width)
        numbers = places // self._width * table.shape[2] + groups.gather(1, places % self._width)
        return pack(distances, numbers.clamp_(max=self._count - 1)), lengths


def could_be_nearest(keys: Tensor, margins: Tensor, k: int) -> Tensor:
    """Which listed centres could be among a row's true k. If its last could, so could others."""
    listed = packed_distances(keys)
    return listed <= listed[:, k - 1 : k] + margins[:, None]


def screens(centres: Centres, sample: Points, width: int) -> Iterator[Screen]:
    """From the fastest to the finest."""
    points, origin = centres.points, origin_of(sample)
    fold = _fold(len(points), min(width, len(points)))
    padded = -(-len(points) // fold) * fold
    if has_fast_int8(points.device) and (estimator := _in_int8(points, sample, origin, padded)):
        yield Screen(estimator, centres, sample, width)
    for dtype in [torch.bfloat16] * has_fast_bfloat16(points.device) + [torch.float32]:
        yield Screen(_in_floats(TorchGauge(points, origin, dtype), padded), centres, sample, width)


def is_trusted(keys: Tensor, margins: Tensor, nearest: Tensor) -> bool:
    """Whether a sample's lists are mostly decided, and those hold the `nearest` without fail."""
    decided = ~could_be_nearest(keys, margins, nearest.shape[1])[:, -1]
    listed = (nearest[:, :, None] == packed_numbers(keys)[:, None, :]).any(2).all(1)
    return bool(decided.float().mean() >= _LEAST_DECIDED and listed[decided].all())


def _fold(centres: int, width: int) -> int:
    if centres < FOLD * width:
        return 1
    return min(max(4, -(-centres // _MOST_GROUPS), math.isqrt(centres // (2 * width))), FOLD)


def _least(distances: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's least float32 distances and their places, which ride in the lowest bits."""
    mask = (1 << distances.shape[1].bit_length()) - 1
    keys = distances.clamp_(min=0).view(torch.int32).bitwise_and_(~mask)
    keys |= torch.arange(keys.shape[1], dtype=torch.int32, device=keys.device)
    keys = smallest(keys, count)
    return (keys & ~mask).view(torch.float32), (keys & mask).long()


def _in_floats(gauge: TorchGauge, padded: int) -> Estimator:
    def estimate(points: Points) -> tuple[Tensor, Callable[[Tensor], Tensor], Tensor]:
        rows = gauge.encode(points)
        return gauge.estimates(rows, slice(padded)), Tensor.float, rows.lengths

    return estimate


def _in_int8(centres: Points, sample: Points, origin: Tensor, padded: int) -> Estimator | None:
    """Entries are (|c|^2 / 2 - x.c) / step^2, less a constant. None if that does not fit int8."""
    vectors = centres.vectors - origin
    step = float(torch.cat([vectors, sample.vectors - origin]).abs().max()) / 127
    if step < 1e-15:
        return None
    bias = (vectors / step).square().sum(1) / 2
    middle = float(bias.max() + bias.min()) / 2
    bias = (bias - middle).round()
    # The bias rides along in columns that the rows meet with 127, and one that they meet with 1.
    extra = 4 * math.ceil((float(bias.max()) / 127**2 + 1.5) / 4)
    if extra > _MOST_BIAS_COLUMNS:
        return None
    coarse = (bias / 127).round()
    shares = (coarse[:, None] + torch.arange(extra - 1)).div(extra - 1, rounding_mode="floor")
    right = torch.cat([(vectors / -step).round(), shares, (bias - 127 * coarse)[:, None]], 1)
    right = torch.cat([right, right.new_zeros(padded - len(right), right.shape[1])]).to(torch.int8)
    meeting = torch.tensor([127] * (extra - 1) + [1], dtype=torch.int8)

    def estimate(points: Points) -> tuple[Tensor, Callable[[Tensor], Tensor], Tensor]:
        scaled = (points.vectors - origin).div_(step)
        lengths = torch.linalg.vector_norm(scaled, dim=1) * step
        clipped = (scaled.amax(1) > 127.5) | (scaled.amin(1) < -127.5)
        left = torch.empty(len(points), right.shape[1], dtype=torch.int8)
        left[:, :-extra], left[:, -extra:] = scaled.round_().clamp_(-127, 127), meeting
        table = inner_products(left, right)
        table[:, len(centres) :] = torch.iinfo(torch.int32).max
        offsets = (lengths.square() + 2 * step**2 * middle)[:, None]
        return (
            table,
            lambda entries: entries.float().mul_(2 * step**2).add_(offsets),
            lengths.masked_fill(clipped, math.inf),
        )

    return estimate
