"""Near-duplicates by cosine similarity.

Two rows are *twins* if their cosine reaches the threshold. A row is dropped if it has an earlier
twin that is kept.

In a large job each row joins its few nearest *cells* of a k-means, and only rows that share a cell
are compared. Joining several lets twins on either side of a boundary meet. A row lists only its
first few earlier twins, so that many equal rows do not cost their square. If all of those were
dropped, it lists more in the next pass.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from shortlist_index.backend import (
    Floats,
    Ints,
    Mask,
    device_tiles,
    fixed_sample,
    has_fast_bfloat16,
    in_parallel,
    places_within,
    positions_by_value,
)
from shortlist_index.clustering import assign, kmeans
from shortlist_index.distance import Encoded, ProductEstimator, quick_min
from shortlist_index.sharding import Compute
from shortlist_index.vectors import Directions, Points, distances, pick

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
class OrderedRows:
    """Rows in order of preference for keeping, and where to read them."""

    compute: Compute
    space: Directions
    rows: Ints

    def points(self, places: Ints) -> Points:
        return self.compute.take(self.space, self.rows[places])


@dataclass(frozen=True)
class Twins:
    """Pairs of positions in the given rows, ascending in `dropped`."""

    dropped: Ints
    kept: Ints
    similarity: Floats
    exact: bool


def find_twins(
    queries: OrderedRows, other: OrderedRows | None, min_similarity: float, rng: np.random.Generator
) -> Twins:
    """With `other`, every row that has a twin there is dropped, and no other."""
    targets, limit = other or queries, 2 * (1 - min_similarity) + 1e-12
    exact = len(queries.rows) * len(targets.rows) * queries.space.width <= EXACT_PRODUCT
    cells: list[Cells] = [np.zeros((len(side.rows), 1), np.int16) for side in (queries, targets)]
    if not exact:
        cells = _cells(queries, other, min_similarity, rng)
    state = np.full(len(queries.rows), _OPEN, np.uint8)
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
            for some in device_tiles(queries.compute.device, len(askers), queries.space.width)
        ]
        edges = _meet(queries, targets, meetings, limit, most, cut_short)
        _settle(state, keeper, gap, edges, cut_short, within=not other)
        if not len(waiting) or (state[asking] == _OPEN).mean() > 0.5:
            most *= 4
    dropped = np.flatnonzero(state == _DROPPED)
    return Twins(dropped, keeper[dropped], 1 - gap[dropped] / 2, exact)


def _cells(
    queries: OrderedRows, other: OrderedRows | None, min_similarity: float, rng: np.random.Generator
) -> list[Cells]:
    count = int(np.clip(len(queries.rows) // _ROWS_PER_CELL[queries.compute.device.type], 1, 4096))
    spill = min(
        count, int(np.ceil(np.interp(min_similarity, [0.7, 0.9, 0.95, 0.99], [12, 5, 4, 2])))
    )
    sample = queries.compute.take(
        queries.space, fixed_sample(np.sort(queries.rows), count * _TRAINING_ROWS_PER_CELL)
    )
    centroids = kmeans(queries.compute.during(0, 0.1), sample, count, rng, iterations=5)
    found = []
    for side in (queries, other) if other else (queries,):
        order, cells = np.argsort(side.rows), np.empty((len(side.rows), spill), np.int16)
        compute = side.compute.during(0.1, 0.3)
        cells[order] = assign(compute, side.space, side.rows[order], centroids, spill)
        found.append(cells)
    return [found[0], found[-1]]


def _by_cell(places: Ints, cells: Cells) -> Iterator[tuple[int, Ints]]:
    flat = cells[places].ravel()
    for group in positions_by_value(flat):
        yield int(flat[group[0]]), places[group // cells.shape[1]]


def _meet(
    queries: OrderedRows,
    other: OrderedRows,
    meetings: list[tuple[Ints, Ints]],
    limit: float,
    most: int,
    cut_short: Mask,
) -> list[Edges]:
    def meet(number: int) -> list[Edges]:
        queries.compute.progress(0.3 + 0.7 * number / len(meetings))
        askers, members = meetings[number]
        return list(_edges(queries, askers, other, members, limit, most, cut_short))

    return list(itertools.chain.from_iterable(in_parallel(meet, range(len(meetings)))))


def _edges(
    queries: OrderedRows,
    askers: Ints,
    other: OrderedRows,
    members: Ints,
    limit: float,
    most: int,
    cut_short: Mask,
) -> Iterator[Edges]:
    """(asker, twin, distance), for each asker's first `most` possible twins among the members."""
    within, seen = other is queries, np.zeros(len(askers), np.int64)
    rough = has_fast_bfloat16(queries.compute.device) and limit > _LEAST_BFLOAT16_LIMIT
    precision = torch.bfloat16 if rough else torch.float32
    points, going = queries.points(askers), np.arange(len(askers))
    start, rows, origin = 0, None, points.vectors[0]
    while start < len(members):
        # The first block is small, since many equal rows all find their twins in it.
        block = members[start : start + (_BLOCK if start or len(members) <= _BLOCK else 64)]
        going = going[(seen[going] <= most) & ((askers[going] > block[0]) | (not within))]
        queries.compute.check()
        if not len(going):
            break
        shared = within and askers[start : start + len(block)].tolist() == block.tolist()
        targets = points[start : start + len(block)] if shared else other.points(block)
        estimator = ProductEstimator(targets, origin, precision)
        rows = rows or estimator.encode(points)
        near, place = _possible(
            estimator,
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
    estimator: ProductEstimator,
    rows: Encoded,
    askers: Ints,
    block: Ints,
    limit: float,
    within: bool,
) -> tuple[Ints, Ints]:
    """The pairs that could be twins, by row and then by place in the block."""
    table = estimator.estimates(rows, slice(len(block)))
    if within:
        place = np.searchsorted(block, askers).clip(max=len(block) - 1)
        selves = np.flatnonzero(block[place] == askers)
        table[selves, place[selves]] = np.inf
    bars = limit + estimator.error(rows.lengths, torch.full_like(rows.lengths, limit))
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
    """Keeps or drops each open row whose listed twins decide it, from the first row on."""
    none = (keeper[:0], keeper[:0], gap[:0])
    asker, twin, distance = (np.concatenate(side) for side in zip(none, *edges, strict=True))
    listed = np.zeros(len(state), bool)
    listed[asker] = True
    state[(state == _OPEN) & ~listed & ~cut_short] = _KEPT
    order = np.lexsort((twin, asker) if within else (twin, distance, asker))
    starts = np.flatnonzero(np.diff(asker[order], prepend=-1)).tolist()
    fate = bytearray(state.tobytes())
    for start, stop in itertools.pairwise([*starts, len(order)]):
        row, listed_twins = asker[order[start]], order[start:stop]
        fates = [fate[t] for t in twin[listed_twins].tolist()] if within else [_KEPT]
        if _KEPT in fates:
            first = listed_twins[fates.index(_KEPT)]
            fate[row], keeper[row], gap[row] = _DROPPED, twin[first], distance[first]
        elif _OPEN not in fates and not cut_short[row]:
            fate[row] = _KEPT
    state[:] = np.frombuffer(fate, np.uint8)
