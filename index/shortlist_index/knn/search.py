"""Nearest rows through each shard's FAISS index, which is built when it is first needed."""

from typing import Literal

import numpy as np
import xxhash

from shortlist_index.backend import Ints, faiss_serves
from shortlist_index.distance import ExactKnn
from shortlist_index.knn.brute_force import Neighbours, among_centres, brute_force_knn
from shortlist_index.knn.ivf import Ivf
from shortlist_index.sharding import Compute, ShardTask
from shortlist_index.vectors import Points, Space

Kind = Literal["sweep", "flat", "ivf"]

FLAT_ROWS = 50_000
"""With more candidates than this in a shard, the index is IVF."""
_STALE_SHARE = 0.2
_CACHED_NUMBERS = 1 << 24


def knn_search(
    compute: Compute, space: Space, rows: Ints, queries: Points, k: int, exact: bool = False
) -> tuple[Neighbours, Kind]:
    """The k nearest of `rows` to each query, and the least exact kind of index that was used."""
    if not len(queries) or not len(rows):
        return Neighbours.nothing(len(queries)), "flat"
    with compute.on_shards(rows, space) as job:
        found, kinds = zip(*job.sweep(_search, queries, k, exact), strict=True)
    return Neighbours.merge(found, k), "ivf" if "ivf" in kinds else kinds[0]


def _search(
    task: ShardTask[Space], queries: Points, k: int, exact: bool
) -> tuple[Neighbours, Kind]:
    space, queries = task.source, queries.to(task.device)
    if space.probabilities:
        return brute_force_knn(space, task.rows, queries, k, task.check), "sweep"
    if exact or len(task.rows) <= FLAT_ROWS or not faiss_serves(task.device):
        return _search_flat(task, task.rows, queries, k), "flat"

    index, since = _ivf(task)
    allowed = np.zeros(max(task.rows[-1], index.rows[-1]) + 1, bool)
    allowed[task.rows] = True
    fresh = since[since < len(allowed)]
    fresh = fresh[allowed[fresh]]
    allowed[fresh] = False
    found = [_search_flat(task, fresh, queries, k)]
    if allowed.any():
        current = space.has(index.rows) & ~np.isin(index.rows, since)
        found.append(index.search(space, queries, k, allowed[index.rows], current, task.check))
    return Neighbours.merge(found, k), "ivf"


def _search_flat(task: ShardTask[Space], rows: Ints, queries: Points, k: int) -> Neighbours:
    space = task.source
    if not (0 < len(rows) * space.width <= _CACHED_NUMBERS and faiss_serves(task.device)):
        return brute_force_knn(space, rows, queries, k, task.check)
    # One entry for each space, so that changing filters cannot crowd out the other indexes.
    key, which = ("flat", space.key, task.span), xxhash.xxh3_128_digest(rows.tobytes())
    cached = task.cache.get(key)
    if cached is None or cached[0] != which:
        cached = which, ExactKnn(space.points(rows, task.device), "faiss")
        task.cache.put(key, cached, 8 * len(rows) * space.width)
    return among_centres(cached[1], rows, queries, k, task.check)


def _ivf(task: ShardTask[Space]) -> tuple[Ivf, Ints]:
    """An index of nearly all the shard's rows, and the rows that were written since."""
    matrix = task.source.matrix

    def owned_since(key: frozenset[str]) -> Ints:
        rows = matrix.rows_since(key)
        return rows[task.owned(rows)]

    def usable() -> tuple[Ivf, Ints] | None:
        for key, index in task.cache.items("ivf"):
            if key[2] == task.span and key[1] & matrix.key:
                since = owned_since(key[1])
                if len(since) <= _STALE_SHARE * len(index.rows):
                    task.cache.get(key)
                    return index, since
                task.cache.drop(key)
        return None

    if found := usable():
        return found
    with task.cache.building:
        if found := usable():
            return found
        index = Ivf(task.source, owned_since(frozenset()), task.device, task.check, task.progress)
        task.cache.put(("ivf", matrix.key, task.span), index, index.bytes)
        return index, task.rows[:0]
