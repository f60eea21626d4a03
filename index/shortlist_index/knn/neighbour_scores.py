"""The rows with the highest mean score against their k nearest centres, as CAL needs.

In a large job a quantised search first lists a few more than k neighbours for every row. Summing
the scores of all that could be true neighbours gives an upper bound on the row's score. Rows then
get their exact neighbours in order of that bound, until no bound left can beat the best so far. The
lists are cached, so that the next round searches only the new centres.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import (
    Floats,
    Ints,
    faiss_serves,
    fixed_sample,
    has_faiss,
    largest,
    smallest,
)
from shortlist_index.distance import ExactKnn, without_surplus_copies
from shortlist_index.knn.ivf import Ivf
from shortlist_index.knn.quantised import (
    QuantisedKnn,
    could_be_nearest,
    is_trusted,
    key_numbers,
    quantised_searches,
)
from shortlist_index.sharding import Compute, Ranked, ShardTask, Ties
from shortlist_index.vectors import HeldSpace, Points, Space, pick

Method = Literal["torch", "faiss", "ivf"]

QUANTISED_ROWS = 20_000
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
    with compute.on_shards(rows, space) as job:
        shared = centres, points, score, k, size, method
        parts = job.sweep_each(_top, [(*shared, order) for order in ties.by_shard(job)])
    return ties.merge(parts, rows, size)


def _top(
    task: ShardTask[Space],
    ordinals: Ints,
    points: Points,
    score: PairScore,
    k: int,
    size: int,
    method: Method,
    ties: Ties,
) -> Ranked:
    points, score = points.to(task.device), score.to(task.device)
    nearest, bounds = _finder(task, points, k, method), np.full(len(task.rows), np.inf)
    if method == "torch" and len(task.rows) > max(QUANTISED_ROWS, 4 * size) and len(points) > 2 * k:
        bounds = _bounds(task, ordinals, points, score, k, nearest)

    def mean_score(rows: Ints) -> Tensor:
        each = score.exact(rows, nearest(task.source.points(rows, task.device)))
        return each.sort(1).values.mean(1)

    waiting, done = np.arange(len(bounds)), 0
    best: Ranked = waiting[:0], np.zeros(0)
    width = max(k * score.width, min(len(points), 1 << 13) // 2, 512)
    while len(waiting):
        count = max(2 * size, done, int(np.isinf(bounds).sum()))
        chosen = np.zeros(len(waiting), bool)
        chosen[largest(bounds, count)] = True
        rows = np.concatenate([best[0], task.rows[waiting[chosen]]])
        scores = np.append(best[1], task.by_tiles(mean_score, rows[len(best[0]) :], width))
        best = ties.merge([(rows, scores)], task.rows, size)
        left = ~chosen & (bounds >= best[1][-1])
        waiting, bounds, done = waiting[left], bounds[left], done + count
    return best


def _finder(
    task: ShardTask[Space], points: Points, k: int, method: Method
) -> Callable[[Points], Tensor]:
    centres = ExactKnn(points, "torch" if method == "torch" else "faiss")
    if method != "ivf":
        return lambda rows: centres.nearest(rows, k)
    held, everyone = HeldSpace(points), np.ones(len(points), bool)
    index = Ivf(held, np.arange(len(points)), task.device, task.check)

    def nearest(rows: Points) -> Tensor:
        found = index.search(held, rows, k, everyone, everyone, task.check)
        return torch.from_numpy(found.rows).to(task.device)

    return nearest


def _bounds(
    task: ShardTask[Space],
    ordinals: Ints,
    points: Points,
    score: PairScore,
    k: int,
    nearest: Callable[[Points], Tensor],
) -> Floats:
    """An upper bound on each row's score, infinite where its list settles nothing."""
    bounds, width = np.full(len(task.rows), np.inf), k + max(10, k // 2)
    key = ("neighbours", task.source.key, task.span, width)
    old: _Lists | None = task.cache.get(key)
    kept_at = np.searchsorted(old.rows, task.rows).clip(max=len(old.rows) - 1) if old else ordinals
    if old and not (
        np.isin(old.centres, ordinals).all() and (old.rows[kept_at] == task.rows).all()
    ):
        old = None
    new = np.flatnonzero(~np.isin(ordinals, old.centres)) if old else np.arange(len(ordinals))
    order = np.concatenate([old.centres, ordinals[new]]) if old else ordinals
    position = torch.from_numpy(np.searchsorted(ordinals, order)).to(task.device)

    def listed(rough: QuantisedKnn | None, places: Ints | slice) -> tuple[Tensor, Tensor]:
        found = []
        if old:
            found.append((pick(old.keys, kept_at[places]), pick(old.margins, kept_at[places])))
        if rough:
            keys, margins = rough(task.source.points(task.rows[places], task.device))
            found.append((keys + (len(order) - len(new)), margins))
        if len(found) == 1:
            return found[0]
        both, margin_pair = zip(*found, strict=True)
        return smallest(torch.cat(both, 1), width), torch.maximum(*margin_pair)

    places = fixed_sample(np.arange(len(task.rows)), _SAMPLE_ROWS)
    sample = task.source.points(task.rows[places], task.device)
    truth = position.argsort()[nearest(sample)]
    for rough in quantised_searches(ExactKnn(points[new]), sample, width) if len(new) else [None]:
        if is_trusted(*listed(rough, places), truth):
            break
    else:
        task.cache.drop(key)
        return _bounds(task, ordinals, points, score, k, nearest) if old else bounds

    size = len(task.rows) * (8 * width + 12)
    count = len(task.rows) if size <= _KEPT_BYTES else 0
    lists = _Lists(
        order, task.rows, position.new_empty(count, width), sample.vectors.new_empty(count)
    )

    def fill(tile: slice) -> None:
        keys, margins = listed(rough, tile)
        if count:
            lists.keys[tile], lists.margins[tile] = keys, margins
        possible = could_be_nearest(keys, margins, k)
        sums = score.sum_at_most(task.rows[tile], position.take(key_numbers(keys)), possible)
        bounds[tile] = (sums / k).masked_fill_(possible[:, -1], np.inf).cpu().numpy()

    row_numbers = max(min(len(new), 1 << 15), 4 * score.width, 4 * task.source.width)
    task.each_tile(fill, len(task.rows), row_numbers, _TABLE_NUMBERS, reported=True)
    if count:
        task.cache.put(key, lists, size)
    return bounds
