"""The rows with the highest mean score against their k nearest centres.

In a large job a screen first lists a few more than k rough neighbours for every row. The best k
scores in that list bound the row's own, and exact neighbours are then found in order of that
bound, until no bound left can beat the leaders. The lists are kept, so that the next round screens
only the new centres.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Floats, Ints, largest, spread
from shortlist_index.centres import Centres
from shortlist_index.device import smallest
from shortlist_index.faiss_build import has_faiss
from shortlist_index.ivf import Ivf
from shortlist_index.points import Points
from shortlist_index.ranking import Ranked, merge_ranked
from shortlist_index.screens import Screen, is_decided, is_trusted, packed_numbers, screens
from shortlist_index.shards import Compute, Part
from shortlist_index.spaces import HeldSpace, Space

Method = Literal["torch", "faiss", "ivf"]

SCREENED_ROWS = 20_000
IVF_CENTRES, IVF_PRODUCT = 100_000, 4e13
_SAMPLE_ROWS = 512
_TABLE_NUMBERS = 1 << 22
_KEPT_BYTES = 256 << 20


class PairScore(Protocol):
    """Scores rows against the centres in their rows of `numbers`. It can be pickled."""

    @property
    def width(self) -> int: ...

    def exact(self, rows: Ints, numbers: Tensor) -> Tensor: ...

    def at_most(self, rows: Ints, numbers: Tensor) -> Tensor:
        """A faster float32 form that is never below `exact`, nor below 0."""


@dataclass(frozen=True)
class _Lists:
    """Every row's rough neighbours. Numbers are positions in `centres`, which holds ordinals."""

    centres: Ints
    rows: Ints
    keys: Tensor
    margins: Tensor


def choose_method(backend: str, rows: int, centres: int, width: int) -> Method:
    """A fixed rule: an exact sweep, unless that would take minutes and FAISS is allowed."""
    if not has_faiss():
        return "torch"
    if backend != "torch" and centres > IVF_CENTRES and rows * centres * width > IVF_PRODUCT:
        return "ivf"
    return "faiss" if backend == "faiss" else "torch"


def top_by_neighbours(
    compute: Compute,
    space: Space,
    rows: Ints,
    centres: Ints,
    score: PairScore,
    k: int,
    size: int,
    method: Method,
) -> Ranked:
    """`centres` are ascending ordinals, at least k. Ties go to the lowest ordinal throughout."""
    points = compute.take(space, centres)
    with compute.job(rows, space) as job:
        return merge_ranked(job.sweep(_top, centres, points, score, k, size, method), size)


def _top(
    part: Part[Space],
    ordinals: Ints,
    points: Points,
    score: PairScore,
    k: int,
    size: int,
    method: Method,
) -> Ranked:
    points = points.to(part.device)
    nearest, bounds = _finder(part, points, k, method), np.full(len(part.rows), np.inf)
    if method == "torch" and len(part.rows) > max(SCREENED_ROWS, 4 * size) and len(points) > 2 * k:
        bounds = _bounds(part, ordinals, points, score, k, nearest)

    scores, done = np.full(len(part.rows), -np.inf), 0
    while len(waiting := np.flatnonzero(bounds > -np.inf)):
        count = max(2 * size, done, int(np.isinf(bounds[waiting]).sum()))
        places = np.sort(waiting[largest(bounds[waiting], count)])
        for tile in part.tiles(len(places), max(k * score.width, len(points) // 16, 512)):
            rows = part.rows[places[tile]]
            each = score.exact(rows, nearest(part.source.points(rows, part.device)))
            scores[places[tile]] = each.sort(1).values.mean(1).cpu().numpy()
        bounds[places], done = -np.inf, done + len(places)
        bounds[bounds < scores[largest(scores, size)[-1]]] = -np.inf
    best = largest(scores, size)
    return part.rows[best], scores[best]


def _finder(
    part: Part[Space], points: Points, k: int, method: Method
) -> Callable[[Points], Tensor]:
    centres = Centres(points, "torch" if method == "torch" else "faiss")
    if method != "ivf":
        return lambda rows: centres.nearest(rows, k)
    held, everyone = HeldSpace(points), np.ones(len(points), bool)
    index = Ivf(held, np.arange(len(points)), part.device, part.check)

    def nearest(rows: Points) -> Tensor:
        numbers = torch.from_numpy(index.search(held, rows, k, everyone, part.check).rows)
        short = (numbers < 0).any(1).nonzero()[:, 0]  # its cells held fewer than k
        numbers[short] = centres.nearest(rows[short], k).cpu()
        return numbers.to(part.device)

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
    bounds, width = np.full(len(part.rows), np.inf), k + max(6, k // 2)
    key = ("neighbours", part.source.key, part.span, width)
    old: _Lists | None = part.cache.get(key)
    if old and not (np.isin(old.centres, ordinals).all() and np.isin(part.rows, old.rows).all()):
        old = None
    new = np.flatnonzero(~np.isin(ordinals, old.centres)) if old else np.arange(len(ordinals))
    order = np.concatenate([old.centres, ordinals[new]]) if old else ordinals
    position = torch.from_numpy(np.searchsorted(ordinals, order)).to(part.device)
    old_places = torch.from_numpy(np.searchsorted(old.rows, part.rows)) if old else torch.empty(0)

    def listed(screen: Screen | None, places: Ints | slice) -> tuple[Tensor, Tensor]:
        found = []
        if old:
            kept = old_places[places]
            found.append((old.keys[kept].to(part.device), old.margins[kept].to(part.device)))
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
        order, part.rows, torch.empty(count, width, dtype=torch.int64), torch.empty(count)
    )
    row_numbers = max(min(len(new), 1 << 15), width * score.width, 2 * part.source.width)
    for tile in part.tiles(len(part.rows), row_numbers, _TABLE_NUMBERS):
        keys, margins = listed(screen, tile)
        if count:
            lists.keys[tile], lists.margins[tile] = keys, margins
        each = score.at_most(part.rows[tile], position[packed_numbers(keys)])
        # Floats that are not negative sort as their bits do.
        best = (-smallest(-each.view(torch.int32), k)).view(torch.float32).mean(1) * 1.00001
        bounds[tile] = best.where(is_decided(keys, margins, k), np.inf).cpu().numpy()
    if count:
        part.cache.put(key, lists, size)
    return bounds
