"""Fast estimates of the distances from rows to centres, each with a proven bound on its error.

Estimates only ever rule pairs out. Whatever they leave in doubt is settled by `distances`, so an
estimator's precision changes the time that an answer takes, and never the answer.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from shortlist_index.backend import inner_products, packed
from shortlist_index.vectors import Points, pick

FOLD = 16
"""Centres are scanned in groups of this many."""
_FAR = 1e38
_UNDERFLOW = 1e-35


@dataclass(frozen=True)
class Encoded:
    """Rows in the form that an estimator multiplies."""

    factors: tuple[Tensor, ...]
    lengths: Tensor
    """From the estimator's origin; Euclidean, not squared."""

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Tensor | slice) -> "Encoded":
        return Encoded(tuple(pick(f, rows) for f in self.factors), pick(self.lengths, rows))


class DistanceEstimator(ABC):
    def __init__(self, centres: Points, origin: Tensor, dtype: torch.dtype) -> None:
        self.origin = origin
        self._is_shifted = bool(origin.any())
        self.dtype = dtype
        self._sums = torch.promote_types(dtype, torch.float32)
        self._roundoff = torch.finfo(dtype).eps / 2 if dtype != self._sums else 0.0
        width = sum(factor.shape[1] for factor in centres.factors)
        # Summing, centring, and squared lengths held as two bfloat16 numbers.
        self._noise = (width + 8) * torch.finfo(self._sums).eps + 2 * self._roundoff**2
        self._longest = 0.0
        self.count = 0
        self.extend(centres)

    @abstractmethod
    def extend(self, centres: Points) -> None: ...

    @abstractmethod
    def encode(self, points: Points) -> Encoded: ...

    @abstractmethod
    def least(self, rows: Encoded, span: slice) -> Tensor:
        """Each row's least estimate to the centres in `span`, in float64."""

    @abstractmethod
    def contenders(self, rows: Encoded, start: int, k: int, most: int) -> tuple[Tensor, Tensor]:
        """Estimates (float64, ascending) and numbers of the centres from `start` on that could be
        among a row's k nearest, padded with infinity. All infinite for a row with over `most`.
        """

    def error(self, lengths: Tensor, near: Tensor) -> Tensor:
        """How wrong an estimate can be, for rows of these lengths and distances up to `near`."""
        near = near.clamp(min=0)
        # A centre much longer than the row cannot be that near it, so an outlier spoils nothing.
        longest = (1.5 * (lengths + near.sqrt())).clamp(max=self._longest)
        inputs = 4 * self._roundoff * lengths * longest
        summed = self._noise * (lengths.square() + longest.square())
        return 1.1 * (inputs + summed + self._roundoff * near) + _UNDERFLOW

    def _centred(self, points: Points) -> tuple[Tensor, Tensor]:
        """The vectors from the origin, and the points' lengths."""
        vectors = points.vectors.to(self._sums)
        if points.residuals is None:
            vectors = vectors - self.origin if self._is_shifted else vectors
            return vectors, torch.linalg.vector_norm(vectors, dim=1)
        scale = torch.linalg.vector_norm(points.residuals.to(self._sums), dim=1)
        return vectors, torch.linalg.vector_norm(vectors, dim=1) * scale

    def _count_in(self, lengths: Tensor) -> None:
        self.count += len(lengths)
        self._longest = max(self._longest, float(lengths.max()) if len(lengths) else 0.0)


class ProductEstimator(DistanceEstimator):
    """|x|^2 + |c|^2 - 2 x.c by one product, with the squared lengths in four extra columns."""

    def __init__(self, centres: Points, origin: Tensor, dtype: torch.dtype) -> None:
        self._centres: Encoded | None = None
        super().__init__(centres, origin, dtype)

    def extend(self, centres: Points) -> None:
        vectors, lengths = self._centred(centres)
        # Far-off padding lets any span that runs to the end be rounded up to whole groups.
        added = self._assemble(
            _padded(vectors * -2, 0),
            None if centres.residuals is None else _padded(centres.residuals, 0),
            _padded(lengths, math.sqrt(_FAR)),
            slot=0,
        )
        if self._centres is not None and self.count:
            old = self._centres[: self.count]
            factors = tuple(map(torch.cat, zip(old.factors, added.factors, strict=True)))
            added = Encoded(factors, torch.cat([old.lengths, added.lengths]))
        self._centres = added
        self._count_in(lengths)

    def encode(self, points: Points) -> Encoded:
        vectors, lengths = self._centred(points)
        return self._assemble(vectors, points.residuals, lengths, slot=2)

    def subset(self, numbers: Tensor) -> "ProductEstimator":
        """An estimator of these centres alone, in this order, for `least` and `estimates`."""
        assert self._centres is not None
        some = copy.copy(self)
        some._centres, some.count = self._centres[numbers], len(numbers)
        return some

    def against_first(self, count: int) -> Callable[[Encoded], Tensor]:
        """A faster `estimates` to the first `count` centres, if it will be called many times."""
        assert self._centres is not None
        if len(self._centres.factors) > 1:
            return partial(self.estimates, span=slice(count))
        centres = packed(self._centres.factors[0][:count])
        return lambda rows: inner_products(rows.factors[0], centres)

    def estimates(self, rows: Encoded, span: slice) -> Tensor:
        assert self._centres is not None
        centres = self._centres[span]
        product = inner_products(rows.factors[0], centres.factors[0])
        if len(rows.factors) == 1:
            return product
        product.mul_(inner_products(rows.factors[1], centres.factors[1]))
        return product.add_(rows.lengths.square()[:, None].to(product.dtype)).add_(
            centres.lengths.square().to(product.dtype)
        )

    def least(self, rows: Encoded, span: slice) -> Tensor:
        return quick_min(self.estimates(rows, span), 1).double().clamp_(min=0)

    def contenders(self, rows: Encoded, start: int, k: int, most: int) -> tuple[Tensor, Tensor]:
        fold = FOLD if self.count - start >= 4 * k * FOLD else 1
        groups = -(-(self.count - start) // fold)
        table = self.estimates(rows, slice(start, start + groups * fold))
        table = table.view(len(rows), fold, groups)
        lows = quick_min(table, 1)

        # The k-th smallest of the groups' minima is an upper bound on the k-th smallest distance.
        stride = max(1, groups // (8 * k))
        coarse = quick_min(lows[:, : groups - groups % stride].view(len(rows), stride, -1), 1)
        kth = coarse.to(self._sums).kthvalue(k, 1).values.double().clamp_(min=0)
        limit = (kth + 2 * self.error(rows.lengths, kth)).to(self._sums)

        near = lows.to(self._sums) <= limit[:, None]
        near &= (near.sum(1) <= most)[:, None]
        row, group = near.nonzero().unbind(1)
        inside = table[row, :, group].to(self._sums)
        pair, layer = (inside <= limit[row, None]).nonzero().unbind(1)
        return _by_row(
            len(rows), row[pair], inside[pair, layer], start + layer * groups + group[pair], k, most
        )

    def _assemble(
        self, vectors: Tensor, residuals: Tensor | None, lengths: Tensor, slot: int
    ) -> Encoded:
        if residuals is not None:
            return Encoded((vectors, residuals.to(self.dtype)), lengths.double())
        width, squared = vectors.shape[1], lengths.square()
        out = vectors.new_empty(len(vectors), width + 4, dtype=self.dtype)
        out[:, :width] = vectors
        high, ones = squared.to(self.dtype), torch.ones_like(squared)
        out[:, width:] = torch.stack([high, squared - high, ones, ones], 1).roll(slot, 1)
        return Encoded((out,), lengths.double())


def _padded(tensor: Tensor, value: float) -> Tensor:
    return torch.cat([tensor, tensor.new_full((FOLD, *tensor.shape[1:]), value)])


def quick_min(table: Tensor, axis: int) -> Tensor:
    """The minimum, except that it may return any negative entry. All of those stand for 0."""
    if table.dtype != torch.bfloat16:
        return table.amin(axis)
    return table.view(torch.int16).amin(axis).view(torch.bfloat16)  # six times faster


def at_most(table: Tensor, limits: Tensor) -> Tensor:
    """Whether entries are at most their `limits`, which are not negative, or barely above them."""
    limits = (limits * (1 + 2 * torch.finfo(table.dtype).eps)).to(table.dtype)
    if not table.is_cpu:
        return table <= limits
    if table.dtype == torch.bfloat16:
        table, limits = table.view(torch.int16), limits.view(torch.int16)
    return torch.from_numpy(table.numpy() <= limits.numpy())


def quick_argmin(table: Tensor) -> Tensor:
    """Of each row, with the same proviso as `quick_min`. NumPy's is many times faster."""
    if not table.is_cpu:
        return table.argmin(1)
    ordered = table.view(torch.int16) if table.dtype == torch.bfloat16 else table
    return torch.from_numpy(ordered.numpy().argmin(1))


def _by_row(
    count: int, row: Tensor, estimates: Tensor, centres: Tensor, k: int, most: int
) -> tuple[Tensor, Tensor]:
    """Pairs, ordered by row, as the padded and sorted tables of `contenders`."""
    sizes = torch.bincount(row, minlength=count)
    place = torch.arange(len(row), device=row.device) - (sizes.cumsum(0) - sizes)[row]
    width = max(k, int(sizes.max()))
    table = estimates.new_full((count, width), math.inf).index_put_((row, place), estimates)
    numbers = centres.new_zeros(count, width).index_put_((row, place), centres)
    table, order = table.masked_fill_((sizes > most)[:, None], math.inf)[:, :most].sort(1)
    return table.double(), numbers.gather(1, order)
