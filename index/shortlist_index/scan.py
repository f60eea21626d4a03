"""Exact nearest rows for a few queries, by comparing with every row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from shortlist_index.arrays import Floats, Ints, tiles
from shortlist_index.centres import Backend, Centres
from shortlist_index.device import each_tile
from shortlist_index.points import Points
from shortlist_index.spaces import AnySpace

_SCAN_NUMBERS = 1 << 24
_QUERY_TILE = 2048


@dataclass(frozen=True)
class Found:
    """For each query, rows by distance and then by ordinal. Row -1, infinitely far, is padding."""

    rows: Ints
    distances: Floats

    @staticmethod
    def nothing(queries: int) -> "Found":
        return Found(np.zeros((queries, 0), np.int64), np.zeros((queries, 0)))

    @staticmethod
    def merge(parts: Sequence["Found"], k: int) -> "Found":
        """The best of several results, in any order, for the same queries."""
        rows = np.hstack([part.rows for part in parts])
        far = np.hstack([part.distances for part in parts])
        order = np.lexsort((rows, far))[:, :k]
        return Found(np.take_along_axis(rows, order, 1), np.take_along_axis(far, order, 1))

    @staticmethod
    def stack(parts: Sequence["Found"]) -> "Found":
        """Results for consecutive queries."""
        return Found(np.vstack([p.rows for p in parts]), np.vstack([p.distances for p in parts]))


def scan(
    space: AnySpace,
    rows: Ints,
    queries: Points,
    k: int,
    backend: Backend,
    check: Callable[[], None],
) -> Found:
    best = Found.nothing(len(queries))
    for tile in tiles(len(rows), space.width, _SCAN_NUMBERS):
        centres = Centres(space.points(rows[tile], queries.device), backend)
        best = Found.merge([best, among_centres(centres, rows[tile], queries, k, check)], k)
    return best


def among_centres(
    centres: Centres, rows: Ints, queries: Points, k: int, check: Callable[[], None]
) -> Found:
    """In no order. `rows` are the centres' ordinals."""
    found = []
    for tile in tiles(len(queries), 1, _QUERY_TILE):
        check()
        numbers = centres.nearest(queries[tile], min(k, len(rows)))
        far = centres.distances(queries[tile], numbers).cpu().numpy()
        found.append(Found(rows[numbers.cpu().numpy()], far))
    return Found.stack(found)


def best_of(space: AnySpace, queries: Points, candidates: Ints, k: int, stand_in: int) -> Found:
    """The nearest of each query's candidates, in float32. -1 is padding; `stand_in` is any row."""
    far = np.empty(candidates.shape)
    readable = np.where(candidates >= 0, candidates, stand_in)

    def fill(tile: slice) -> None:
        vectors = space.points(readable[tile].ravel(), queries.device).vectors
        steps = vectors.view(*readable[tile].shape, -1).sub_(queries.vectors[tile, None])
        far[tile] = torch.linalg.vector_norm(steps, dim=2).cpu().numpy()

    each_tile(queries.device, fill, len(queries), candidates.shape[1] * space.width, 1 << 20)
    return Found.merge([Found(candidates, np.where(candidates >= 0, far**2, np.inf))], k)
