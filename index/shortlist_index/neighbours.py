"""The rows with the highest mean score against their k nearest centres.

In a large job a screen first lists a few more than k rough neighbours for every row. The scores of
those that could be its true ones bound the row's own, and exact neighbours are then found in order
of that bound, until no bound left can beat the leaders. The lists are kept, so that the next round
screens only the new centres.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, largest, spread
from shortlist_index.centres import Centres, without_surplus_copies
from shortlist_index.device import smallest
from shortlist_index.faiss_build import faiss_serves, has_faiss
from shortlist_index.ivf import Ivf
from shortlist_index.points import Points, pick
from shortlist_index.ranking import Ranked, Ties
from shortlist_index.screens import Screen, could_be_nearest, is_trusted, packed_numbers, screens
from shortlist_index.shards import Compute, Part
from shortlist_index.spaces import HeldSpace, Space

Method = Literal["torch", "faiss", "ivf"]

SCREENED_ROWS = 20_000
IVF_CENTRES, IVF_PRODUCT = 100_000, 4e13
_SAMPLE_ROWS = 512
_TABLE_NUMBERS = 1 << 22
_KEPT_BYTES = 256 << 20


class PairScore(Protocol):
    """Scores rows, 0 or more, against the centres in their rows of `numbers`. It can be pickled."""

    def to(self, device: torch.device) -> "PairScore": ...

    @property
    def width(self) -> int: ...

    def exact(self, rows: Ints, numbers: Tensor) -> Tensor: ...

    def sum_at_most(self, rows: Ints, numbers: Tensor, counted: Tensor) -> Tensor:
        """For each row, quickly, no less than the sum of its `counted` scores."""


@dataclass(frozen=True)
class _Lists:
    """Every row's rough neighbours. Numbers are positions in `centres`, which holds ordinals."""

    centres: Ints
    rows: Ints
    keys: Tensor
    margins: Tensor


def choose_method(
    backend: str, rows: int, centres: int, width: int, device: torch.device
) -> Method:
    """A fixed rule: an exact sweep, unless that would take minutes and FAISS is allowed."""
    if not (has_faiss() if backend == "faiss" else faiss_serves(device)):
        return "torch"
    if backend != "torch" and centres > IVF_CENTRES and rows * centres * width > IVF_PRODUCT:
        return "ivf"
    return "faiss" if backend == "faiss" else "torch"


def top_by_neighbours(
    compute: Compute,
    space: Space,
    rows: Ints,
    centres: Ints,
    score_against: Callable[[Ints], PairScore],
    k: int,
    size: int,
    method: Method,
    ties: Ties,
) -> Ranked:
    """`centres` are ascending ordinals, at least k. Of equally near ones, the lowest counts."""
    points = compute.take(space, centres)
    if len(kept := without_surplus_copies(points, k)) < len(centres):
        points, centres = points[kept], centres[kept]
    score = score_against(centres)
    with compute.job(rows, space) as job:
        shared = centres, points, score, k, size, method
        parts = job.sweep_each(_top, [(*shared, own) for own in ties.by_shard(job)])
    return ties.merge(parts, rows, size)


def _top(
    part: Part[Space],
    ordinals: Ints,
    points: Points,
    score: PairScore,
    k: int,
    size: int,
    method: Method,
    ties: Ties,
) -> Ranked:
    points, score = points.to(part.device), score.to(part.device)
    nearest, bounds = _finder(part, points, k, method), np.full(len(part.rows), np.inf)
    if method == "torch" and len(part.rows) > max(SCREENED_ROWS, 4 * size) and len(points) > 2 * k:
        bounds = _bounds(part, ordinals, points, score, k, nearest)

    def mean_score(rows: Ints) -> Tensor:
        each = score.exact(rows, nearest(part.source.points(rows, part.device)))
        return each.sort(1).values.mean(1)

    waiting, done = np.arange(len(bounds)), 0
    best: Ranked = waiting[:0], np.zeros(0)
    width = max(k * score.width, min(len(points), 1 << 13) // 2, 512)
    while len(waiting):
        count = max(2 * size, done, int(np.isinf(bounds).sum()))
        chosen = np.zeros(len(waiting), bool)
        chosen[largest(bounds, count)] = True
        rows = np.concatenate([best[0], part.rows[waiting[chosen]]])
        scores = np.append(best[1], part.by_tiles(mean_score, rows[len(best[0]) :], width))
        best = ties.merge([(rows, scores)], part.rows, size)
        left = ~chosen & (bounds >= best[1][-1])
        waiting, bounds, done = waiting[left], bounds[left], done + count
    return best


def _finder(
    part: Part[Space], points: Points, k: int, method: Method
) -> Callable[[Points], Tensor]:
    centres = Centres(points, "torch" if method == "torch" else "faiss")
    if method != "ivf":
        return lambda rows: centres.nearest(rows, k)
    held, everyone = HeldSpace(points), np.ones(len(points), bool)
    index = Ivf(held, np.arange(len(points)), part.device, part.check)

    def nearest(rows: Points) -> Tensor:
        found = index.search(held, rows, k, everyone, everyone, part.check)
        return torch.from_numpy(found.rows).to(part.device)

    return nearest


def _bounds(
    part: Part[Space],
    ordinals: Ints,
    points: Points,
    score: PairScore,
    k: int,
    nearest: Callable[[Points], Tensor],
) -> Floats:
    """An upper bound on each row's score, infinite where the screen cannot tell."""
    bounds, width = np.full(len(part.rows), np.inf), k + max(10, k // 2)
    key = ("neighbours", part.source.key, part.span, width)
    old: _Lists | None = part.cache.get(key)
    kept_at = np.searchsorted(old.rows, part.rows).clip(max=len(old.rows) - 1) if old else ordinals
    if old and not (
        np.isin(old.centres, ordinals).all() and (old.rows[kept_at] == part.rows).all()
    ):
        old = None
    new = np.flatnonzero(~np.isin(ordinals, old.centres)) if old else np.arange(len(ordinals))
    order = np.concatenate([old.centres, ordinals[new]]) if old else ordinals
    position = torch.from_numpy(np.searchsorted(ordinals, order)).to(part.device)

    def listed(screen: Screen | None, places: Ints | slice) -> tuple[Tensor, Tensor]:
        found = []
        if old:
            found.append((pick(old.keys, kept_at[places]), pick(old.margins, kept_at[places])))
        if screen:
            keys, margins = screen(part.source.points(part.rows[places], part.device))
            found.append((keys + (len(order) - len(new)), margins))
        if len(found) == 1:
            return found[0]
        both, margin_pair = zip(*found, strict=True)
        return smallest(torch.cat(both, 1), width), torch.maximum(*margin_pair)

    places = spread(np.arange(len(part.rows)), _SAMPLE_ROWS)
    sample = part.source.points(part.rows[places], part.device)
    truth = position.argsort()[nearest(sample)]
    for screen in screens(Centres(points[new]), sample, width) if len(new) else [None]:
        if is_trusted(*listed(screen, places), truth):
            break
    else:
        part.cache.drop(key)
        return _bounds(part, ordinals, points, score, k, nearest) if old else bounds

    size = len(part.rows) * (8 * width + 12)
    count = len(part.rows) if size <= _KEPT_BYTES else 0
    lists = _Lists(
        order, part.rows, position.new_empty(count, width), sample.vectors.new_empty(count)
    )

    def fill(tile: slice) -> None:
        keys, margins = listed(screen, tile)
        if count:
            lists.keys[tile], lists.margins[tile] = keys, margins
        possible = could_be_nearest(keys, margins, k)
        sums = score.sum_at_most(part.rows[tile], position.take(packed_numbers(keys)), possible)
        bounds[tile] = (sums / k).masked_fill_(possible[:, -1], np.inf).cpu().numpy()

    row_numbers = max(min(len(new), 1 << 15), 4 * score.width, 4 * part.source.width)
    part.each_tile(fill, len(part.rows), row_numbers, _TABLE_NUMBERS)
    if count:
        part.cache.put(key, lists, size)
    return bounds
