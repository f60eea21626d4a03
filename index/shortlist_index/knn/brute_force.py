"""Exact nearest rows for a few queries, by comparing with every row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from shortlist_index.backend import Floats, Ints, each_tile, fixed_sample, tiles, true_places
from shortlist_index.distance import ExactKnn, ProductEstimator, at_most, origin_of
from shortlist_index.vectors import AnySpace, Points, distances

_FIRST_STAGE_ROWS, _GROWTH, _LONGEST_STAGE_ROWS = 2048, 3, 1 << 19
_MOST_PAIRS_PER_RESULT = 8
_QUERY_TILE = 2048


@dataclass(frozen=True)
class Neighbours:
    """For each query, rows by distance and then by ordinal. Row -1, infinitely far, is padding."""

    rows: Ints
    distances: Floats

    def pairs(self) -> tuple[Ints, Ints, Floats]:
        """Query, row and distance."""
        queries = np.repeat(np.arange(len(self.rows)), self.rows.shape[1])
        return queries, self.rows.ravel(), self.distances.ravel()

    @staticmethod
    def nothing(queries: int) -> "Neighbours":
        return Neighbours(np.zeros((queries, 0), np.int64), np.zeros((queries, 0)))

    @staticmethod
    def merge(parts: Sequence["Neighbours"], k: int) -> "Neighbours":
        """The best of several results, in any order, for the same queries."""
        rows = np.hstack([part.rows for part in parts])
        far = np.hstack([part.distances for part in parts])
        order = np.lexsort((rows, far))[:, :k]
        return Neighbours(np.take_along_axis(rows, order, 1), np.take_along_axis(far, order, 1))

    @staticmethod
    def stack(parts: Sequence["Neighbours"]) -> "Neighbours":
        """Results for consecutive queries."""
        return Neighbours(
            np.vstack([p.rows for p in parts]), np.vstack([p.distances for p in parts])
        )


def brute_force_knn(
    space: AnySpace, rows: Ints, queries: Points, k: int, check: Callable[[], None]
) -> Neighbours:
    """In growing stages. A later row counts only if it is nearer than a query's k-th so far."""
    found = []
    for tile in tiles(len(queries), 1, _QUERY_TILE):
        seen, asking = max(_FIRST_STAGE_ROWS, k), queries[tile]
        best = Neighbours.merge([_by_centres(space, rows[:seen], asking, k, check)], k)
        while seen < len(rows):
            more = rows[seen : seen + min(_GROWTH * seen, _LONGEST_STAGE_ROWS)]
            best, seen = _stage(space, more, asking, best, check), seen + len(more)
        found.append(best)
    return Neighbours.stack(found)


def _by_centres(
    space: AnySpace, rows: Ints, queries: Points, k: int, check: Callable[[], None]
) -> Neighbours:
    if not len(rows):
        return Neighbours.nothing(len(queries))
    return among_centres(ExactKnn(space.points(rows, queries.device)), rows, queries, k, check)


def _stage(
    space: AnySpace, rows: Ints, queries: Points, best: Neighbours, check: Callable[[], None]
) -> Neighbours:
    device, k = queries.device, best.rows.shape[1]
    limits, sample = (
        torch.from_numpy(best.distances[:, -1]).to(device),
        space.points(fixed_sample(rows, 127), device),
    )
    estimator = ExactKnn(queries, origin=origin_of(sample)).estimator_for(
        sample, float(limits.median())
    )
    assert isinstance(estimator, ProductEstimator)

    def nearer(tile: slice) -> tuple[Ints, Ints, Floats]:
        check()
        points = space.points(rows[tile], device)
        encoded = estimator.encode(points)
        bars = limits + estimator.error(encoded.lengths.max(), limits)
        pairs = true_places(at_most(estimator.estimates(encoded, slice(len(queries))), bars))
        if len(pairs) > _MOST_PAIRS_PER_RESULT * k * len(queries):  # masses of ties, or an outlier
            return Neighbours.merge(
                [among_centres(ExactKnn(points), rows[tile], queries, k, check)], k
            ).pairs()
        row, query = pairs // len(queries), pairs % len(queries)
        far = distances(points, row, queries, query)
        kept = far < limits[query]
        return (
            query[kept].cpu().numpy(),
            rows[tile][row[kept].cpu().numpy()],
            far[kept].cpu().numpy(),
        )

    parts = each_tile(device, nearer, len(rows), max(space.width, len(queries) // 2))
    query, row, far = map(np.concatenate, zip(best.pairs(), *parts, strict=True))
    # Among a query's equal distances, rows already ascend.
    by_far = torch.from_numpy(far).to(device).argsort(stable=True)
    order = by_far[torch.from_numpy(query).to(device)[by_far].argsort(stable=True)].cpu().numpy()
    counts = np.bincount(query)
    kept = order[(counts.cumsum() - counts)[:, None] + np.arange(k)]
    return Neighbours(row[kept], far[kept])


def among_centres(
    centres: ExactKnn, rows: Ints, queries: Points, k: int, check: Callable[[], None]
) -> Neighbours:
    """In no order. `rows` are the centres' ordinals."""
    found = []
    for tile in tiles(len(queries), 1, _QUERY_TILE):
        check()
        numbers = centres.nearest(queries[tile], min(k, len(rows)))
        far = centres.distances(queries[tile], numbers).cpu().numpy()
        found.append(Neighbours(rows[numbers.cpu().numpy()], far))
    return Neighbours.stack(found)


def best_of(
    space: AnySpace, queries: Points, candidates: Ints, k: int, stand_in: int
) -> Neighbours:
    """The nearest of each query's candidates, in float32. -1 is padding; `stand_in` is any row."""
    far = np.empty(candidates.shape)
    readable = np.where(candidates >= 0, candidates, stand_in)

    def fill(tile: slice) -> None:
        vectors = space.points(readable[tile].ravel(), queries.device).vectors
        steps = vectors.view(*readable[tile].shape, -1).sub_(queries.vectors[tile, None])
        far[tile] = torch.linalg.vector_norm(steps, dim=2).cpu().numpy()

    each_tile(queries.device, fill, len(queries), candidates.shape[1] * space.width, 1 << 20)
    return Neighbours.merge([Neighbours(candidates, np.where(candidates >= 0, far**2, np.inf))], k)
