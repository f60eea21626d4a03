"""Approximate nearest neighbours, from products in int8, bfloat16 or float32.

Unlike a `DistanceEstimator`, these have no proven bound on their error, which would be too loose
for int8. The error is measured on a sample of the rows instead.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

from shortlist_index.backend import Int8Product, has_fast_bfloat16, has_fast_int8, smallest
from shortlist_index.distance import FOLD, ExactKnn, ProductEstimator, origin_of, quick_min
from shortlist_index.vectors import Points

_MOST_GROUPS = 1024
_LEAST_DECIDED = 0.7


def pack_keys(distances: Tensor, numbers: Tensor) -> Tensor:
    """A *key* for each pair: one int64 that sorts by distance. Distances are float32, 0 or more."""
    return (distances.contiguous().view(torch.int32).long() << 32) | numbers


def key_distances(keys: Tensor) -> Tensor:
    return (keys >> 32).int().view(torch.float32)


def key_numbers(keys: Tensor) -> Tensor:
    return keys & 0xFFFFFFFF


class QuantisedKnn(ABC):
    """Lists each row's `width` nearest centres. Its error is measured on `sample`."""

    def __init__(self, centres: ExactKnn, sample: Points, width: int) -> None:
        self._count = len(centres)
        self._width = min(width, self._count)
        keys, lengths = self._search(sample)
        self._typical = float(lengths.median())
        errors = key_distances(keys) - centres.distances(sample, key_numbers(keys))
        self._error = float((errors.abs().amax(1) / self._scale(lengths)).nan_to_num().max())

    def __call__(self, points: Points) -> tuple[Tensor, Tensor]:
        """Each row's nearest centres as ascending keys, and how wrong their distances may be."""
        keys, lengths = self._search(points)
        return keys, (2 * self._error * self._scale(lengths)).nan_to_num(math.inf, math.inf)

    @abstractmethod
    def _table(self, points: Points) -> tuple[Tensor, Tensor]:
        """(rows, centres) of entries that order as distances do, and each row's length."""

    @abstractmethod
    def _nearest(self, entries: Tensor) -> Tensor:
        """The entry of the nearest centre, along the second axis."""

    @abstractmethod
    def _least(self, entries: Tensor, lengths: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each row's least float32 distances, ascending, and their places."""

    def _scale(self, lengths: Tensor) -> Tensor:
        return (lengths.float() / max(self._typical, 1e-30)).clamp_(min=1).square_()

    def _search(self, points: Points) -> tuple[Tensor, Tensor]:
        """Centres are in groups. The k nearest lie in the k groups with the nearest members."""
        width, fold = self._width, _fold(self._count, self._width)
        table, lengths = self._table(points)
        table = table.view(len(points), fold, -1)
        _, groups = self._least(self._nearest(table), lengths, width)
        inside = table.gather(2, groups[:, None, :].expand(-1, fold, -1)).flatten(1)
        distances, places = self._least(inside, lengths, width)
        numbers = places // width * table.shape[2] + groups.gather(1, places % width)
        return pack_keys(distances, numbers.clamp_(max=self._count - 1)), lengths


def could_be_nearest(keys: Tensor, margins: Tensor, k: int) -> Tensor:
    """Which listed centres could be among a row's true k nearest.

    If the last one could, so could some that are not listed, and the list settles nothing.
    """
    listed = key_distances(keys)
    return ~(listed > listed[:, k - 1 : k] + margins[:, None])


def quantised_searches(centres: ExactKnn, sample: Points, width: int) -> Iterator[QuantisedKnn]:
    """The searches that this device can run, from the fastest to the most precise."""
    points, origin, width = centres.points, origin_of(sample), min(width, len(centres))
    fold = _fold(len(points), width)
    padded = -(-len(points) // fold) * fold
    if has_fast_int8(points.device) and fold > 1:
        yield _InInt8(centres, sample, width, origin, padded)
    for dtype in [torch.bfloat16] * has_fast_bfloat16(points.device) + [torch.float32]:
        yield _InFloats(centres, sample, width, ProductEstimator(points, origin, dtype), padded)


def is_trusted(keys: Tensor, margins: Tensor, nearest: Tensor) -> bool:
    """Whether most of a sample's lists settle their rows, and those all hold the `nearest`."""
    possible = could_be_nearest(keys, margins, nearest.shape[1])
    listed = (nearest[:, :, None] == key_numbers(keys)[:, None, :]) & possible[:, None, :]
    decided = ~possible[:, -1]
    return bool(decided.float().mean() >= _LEAST_DECIDED and listed.any(2)[decided].all())


def _fold(centres: int, width: int) -> int:
    if centres < FOLD * width:
        return 1
    return min(max(4, -(-centres // _MOST_GROUPS), math.isqrt(centres // (2 * width))), FOLD)


class _InFloats(QuantisedKnn):
    def __init__(
        self,
        centres: ExactKnn,
        sample: Points,
        width: int,
        estimator: ProductEstimator,
        padded: int,
    ) -> None:
        self._estimator = estimator
        self._estimates = estimator.against_first(padded)
        super().__init__(centres, sample, width)

    def _table(self, points: Points) -> tuple[Tensor, Tensor]:
        rows = self._estimator.encode(points)
        return self._estimates(rows), rows.lengths

    def _nearest(self, entries: Tensor) -> Tensor:
        return quick_min(entries, 1)

    def _least(self, entries: Tensor, lengths: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each place is stored in the lowest bits of its distance, so that one sort finds both."""
        mask = (1 << entries.shape[1].bit_length()) - 1
        keys = entries.float().clamp_(min=0).view(torch.int32).bitwise_and_(~mask)
        keys |= torch.arange(keys.shape[1], dtype=torch.int32, device=keys.device)
        keys = smallest(keys, count)
        return (keys & ~mask).view(torch.float32), (keys & mask).long()


class _InInt8(QuantisedKnn):
    """Entries are 2 x.c - |c|^2 - floor, or 0 if that is less, as the bits of bfloat16.

    bfloat16 has few digits. Subtracting a floor just below the listed centres' values spends them
    on the differences that matter.
    """

    def __init__(
        self, centres: ExactKnn, sample: Points, width: int, origin: Tensor, padded: int
    ) -> None:
        vectors, rows = centres.points.vectors - origin, sample.vectors - origin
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
        super().__init__(centres, sample, width)

    def _table(self, points: Points) -> tuple[Tensor, Tensor]:
        scaled = (points.vectors - self._origin).div_(self._step)
        lengths = torch.linalg.vector_norm(scaled, dim=1) * self._step
        lengths.masked_fill_((scaled.amax(1) > 127.5) | (scaled.amin(1) < -127.5), math.inf)
        rows = scaled.add_(128.5).clamp_(0, 255).to(torch.int16).to(torch.uint8)
        return self._product(rows).view(torch.int16), lengths

    def _nearest(self, entries: Tensor) -> Tensor:
        return entries.amax(1)

    def _least(self, entries: Tensor, lengths: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each place is stored in the 16 bits that float32 has beyond bfloat16."""
        places = torch.arange(entries.shape[1], dtype=torch.int32)
        keys = smallest(torch.add(places, entries.clamp_(min=0).int(), alpha=-(1 << 16)), count)
        values = (keys & ~0xFFFF).neg_().view(torch.float32).add_(self._floor)
        distances = values.mul_(-(self._step**2)).add_(lengths.square()[:, None]).clamp_(min=0)
        return distances, (keys & 0xFFFF).long()
