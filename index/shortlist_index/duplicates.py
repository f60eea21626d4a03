"""Near-duplicates by cosine: a row is dropped if it has a twin that comes before it and is kept.

In a large job each row joins its few nearest cells of a k-means, and rows are compared
within cells, so twins on either side of a boundary still meet. A row lists only its first few
earlier twins, which keeps a mass of equal rows linear. One whose list does not settle it asks
again, for more.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from shortlist_index.arrays import Floats, Ints, Mask, places_within, positions_by_value, spread
from shortlist_index.device import device_tiles, has_fast_bfloat16
from shortlist_index.gauges import Encoded, TorchGauge, quick_min
from shortlist_index.kmeans import RoughNearest, kmeans
from shortlist_index.points import Points, distances, pick
from shortlist_index.shards import Compute, Part
from shortlist_index.spaces import Directions
from shortlist_index.threads import in_parallel

EXACT_PRODUCT = 1e12
"""Up to this many multiplications, every pair is compared."""
_BLOCK = 2048
_ROWS_PER_CELL = {"cpu": 500, "cuda": 4000}
_MOST_LISTED = 1 << 23
_LEAST_BFLOAT16_LIMIT = 0.05
_TRAINING_ROWS_PER_CELL = 32
_KEPT, _DROPPED, _OPEN = range(3)

Cells = NDArray[np.int16]
Edges = tuple[Ints, Ints, Floats]


@dataclass(frozen=True)
class Side:
    """Rows in order of preference for keeping, and where to read them."""

    compute: Compute
    space: Directions
    rows: Ints

    def points(self, places: Ints) -> Points:
        return self.compute.take(self.space, self.rows[places])


@dataclass(frozen=True)
class Twins:
    """By position in the sides' rows; ascending in `dropped`."""

    dropped: Ints
    kept: Ints
    similarity: Floats
    exact: bool


def find_twins(
    own: Side, other: Side | None, min_similarity: float, rng: np.random.Generator
) -> Twins:
    """With `other`, every row that has a twin there is dropped, and no other."""
    targets, limit = other or own, 2 * (1 - min_similarity) + 1e-12
    exact = len(own.rows) * len(targets.rows) * own.space.width <= EXACT_PRODUCT
    cells: list[Cells] = [np.zeros((len(side.rows), 1), np.int16) for side in (own, targets)]
    if not exact:
        cells = _cells(own, other, min_similarity, rng)
    state = np.full(len(own.rows), _OPEN, np.uint8)
    keeper, gap, most = np.full(len(state), -1), np.zeros(len(state)), 8
    while (state == _OPEN).any() and len(targets.rows):
        # Rows are decided in order, so the later ones can wait if their lists would not fit.
        asking, waiting = np.split(np.flatnonzero(state == _OPEN), [1 + _MOST_LISTED // most])
        standing = np.arange(len(targets.rows)) if other else np.flatnonzero(state != _DROPPED)
        cut_short, members = np.zeros(len(state), bool), dict(_by_cell(standing, cells[1]))
        cut_short[waiting] = True
        meetings = [
            (askers[some], members[cell])
            for cell, askers in _by_cell(asking, cells[0])
            if cell in members
            for some in device_tiles(own.compute.device, len(askers), own.space.width)
        ]
        edges = _meet(own, targets, meetings, limit, most, cut_short)
        _settle(state, keeper, gap, edges, cut_short, within=not other)
        if not len(waiting) or (state[asking] == _OPEN).mean() > 0.5:
            most *= 4
    dropped = np.flatnonzero(state == _DROPPED)
    return Twins(dropped, keeper[dropped], 1 - gap[dropped] / 2, exact)


def _cells(
    own: Side, other: Side | None, min_similarity: float, rng: np.random.Generator
) -> list[Cells]:
    count = int(np.clip(len(own.rows) // _ROWS_PER_CELL[own.compute.device.type], 1, 4096))
    spill = min(
        count, int(np.ceil(np.interp(min_similarity, [0.7, 0.9, 0.95, 0.99], [12, 5, 4, 2])))
    )
    sample = own.compute.take(own.space, spread(np.sort(own.rows), count * _TRAINING_ROWS_PER_CELL))
    centroids = kmeans(own.compute, sample, np.ones(len(sample)), count, sample[:0], rng, 5)
    found = []
    for side in (own, other) if other else (own,):
        order, cells = np.argsort(side.rows), np.empty((len(side.rows), spill), np.int16)
        own.compute.report(0.1)
        with side.compute.job(side.rows[order], side.space) as job:
            cells[order] = np.concatenate(job.sweep(_nearest_cells, centroids, spill))
        found.append(cells)
    return [found[0], found[-1]]


def _nearest_cells(part: Part[Directions], centroids: Points, spill: int) -> Cells:
    cells = np.empty((len(part.rows), spill), np.int16)
    if len(cells):
        sample = part.source.points(spread(part.rows, 256), part.device)
        rough = RoughNearest(centroids.to(part.device), sample)

        def fill(tile: slice) -> None:
            points = part.source.points(part.rows[tile], part.device)
            cells[tile] = rough.of(points, spill).cpu().numpy()

        part.each_tile(fill, len(cells), max(part.source.width, len(centroids)))
    return cells


def _by_cell(places: Ints, cells: Cells) -> Iterator[tuple[int, Ints]]:
    flat = cells[places].ravel()
    for group in positions_by_value(flat):
        yield int(flat[group[0]]), places[group // cells.shape[1]]


def _meet(
    own: Side,
    other: Side,
    meetings: list[tuple[Ints, Ints]],
    limit: float,
    most: int,
    cut_short: Mask,
) -> list[Edges]:
    def meet(number: int) -> list[Edges]:
        own.compute.report(0.3 + 0.7 * number / len(meetings))
        askers, members = meetings[number]
        return list(_edges(own, askers, other, members, limit, most, cut_short))

    return list(itertools.chain.from_iterable(in_parallel(meet, range(len(meetings)))))


def _edges(
    own: Side, askers: Ints, other: Side, members: Ints, limit: float, most: int, cut_short: Mask
) -> Iterator[Edges]:
    """(asker, twin, distance), for each asker's first `most` possible twins among the members."""
    within, seen = other is own, np.zeros(len(askers), np.int64)
    rough = has_fast_bfloat16(own.compute.device) and limit > _LEAST_BFLOAT16_LIMIT
    precision = torch.bfloat16 if rough else torch.float32
    points, going = own.points(askers), np.arange(len(askers))
    start, rows, origin = 0, None, points.vectors[0]
    while start < len(members):
        # A mass of equal rows is done with after a small first block.
        block = members[start : start + (_BLOCK if start or len(members) <= _BLOCK else 64)]
        going = going[(seen[going] <= most) & ((askers[going] > block[0]) | (not within))]
        own.compute.check()
        if not len(going):
            break
        shared = within and askers[start : start + len(block)].tolist() == block.tolist()
        targets = points[start : start + len(block)] if shared else other.points(block)
        gauge = TorchGauge(targets, origin, precision)
        rows = rows or gauge.encode(points)
        near, place = _possible(
            gauge,
            rows[torch.from_numpy(going)],
            askers[going],
            block,
            limit,
            within,
        )
        near = going[near]
        wanted = seen[near] + places_within(near) < most
        seen += np.bincount(near, minlength=len(seen))
        near, place = near[wanted], place[wanted]
        pair = (torch.from_numpy(n).to(points.device) for n in (near, place))
        true = distances(points, next(pair), targets, next(pair)).cpu().numpy()
        yield askers[near[true <= limit]], block[place[true <= limit]], true[true <= limit]
        start += len(block)
    cut_short[askers[seen > most]] = True


def _possible(
    gauge: TorchGauge, rows: Encoded, askers: Ints, block: Ints, limit: float, within: bool
) -> tuple[Ints, Ints]:
    """The pairs that could be twins, by row and then by place in the block."""
    table = gauge.estimates(rows, slice(len(block)))
    if within:
        place = np.searchsorted(block, askers).clip(max=len(block) - 1)
        selves = np.flatnonzero(block[place] == askers)
        table[selves, place[selves]] = np.inf
    bars = limit + gauge.error(rows.lengths, torch.full_like(rows.lengths, limit))
    hits = (quick_min(table, 1) <= bars).nonzero()[:, 0]
    row, place = (pick(table, hits).float() <= bars[hits, None].float()).nonzero().cpu().numpy().T
    row = hits.cpu().numpy()[row]
    earlier = (block[place] < askers[row]) | (not within)
    return row[earlier], place[earlier]


def _settle(
    state: NDArray[np.uint8],
    keeper: Ints,
    gap: Floats,
    edges: list[Edges],
    cut_short: Mask,
    within: bool,
) -> None:
    """Decides the open rows in order, as far as their lists allow."""
    none = (keeper[:0], keeper[:0], gap[:0])
    asker, twin, distance = (np.concatenate(side) for side in zip(none, *edges, strict=True))
    listed = np.zeros(len(state), bool)
    listed[asker] = True
    state[(state == _OPEN) & ~listed & ~cut_short] = _KEPT
    order = np.lexsort((twin, asker) if within else (twin, distance, asker))
    starts = np.flatnonzero(np.diff(asker[order], prepend=-1)).tolist()
    fate = bytearray(state.tobytes())
    for start, stop in itertools.pairwise([*starts, len(order)]):
        row, own = asker[order[start]], order[start:stop]
        fates = [fate[t] for t in twin[own].tolist()] if within else [_KEPT]
        if _KEPT in fates:
            first = own[fates.index(_KEPT)]
            fate[row], keeper[row], gap[row] = _DROPPED, twin[first], distance[first]
        elif _OPEN not in fates and not cut_short[row]:
            fate[row] = _KEPT
    state[:] = np.frombuffer(fate, np.uint8)
