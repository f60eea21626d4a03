"""Nearest rows through each shard's FAISS index, which is built when it is first needed."""

import threading
from typing import Literal

import numpy as np
import xxhash

from shortlist_index.arrays import Ints
from shortlist_index.centres import Centres
from shortlist_index.faiss_build import faiss_serves
from shortlist_index.ivf import Ivf
from shortlist_index.points import Points
from shortlist_index.scan import Found, among_centres, scan
from shortlist_index.shards import Compute, Part
from shortlist_index.spaces import Space

Kind = Literal["sweep", "flat", "ivf"]

FLAT_ROWS = 50_000
"""With more candidates than this in a shard, the index is IVF."""
_STALE_SHARE = 0.2
_CACHED_NUMBERS = 1 << 24
_building = threading.Lock()


def search(
    compute: Compute, space: Space, rows: Ints, queries: Points, k: int, exact: bool = False
) -> tuple[Found, Kind]:
    """The k nearest of `rows` to each query, and the roughest kind of index that served."""
    if not len(queries) or not len(rows):
        return Found.nothing(len(queries)), "flat"
    with compute.job(rows, space) as job:
        found, kinds = zip(*job.sweep(_search, queries, k, exact), strict=True)
    return Found.merge(found, k), "ivf" if "ivf" in kinds else kinds[0]


def _search(part: Part[Space], queries: Points, k: int, exact: bool) -> tuple[Found, Kind]:
    space, queries = part.source, queries.to(part.device)
    if space.probabilities:
        return scan(space, part.rows, queries, k, part.check), "sweep"
    if exact or len(part.rows) <= FLAT_ROWS or not faiss_serves(part.device):
        return _search_flat(part, part.rows, queries, k), "flat"

    index, since = _ivf(part)
    allowed = np.zeros(max(part.rows[-1], index.rows[-1]) + 1, bool)
    allowed[part.rows] = True
    fresh = since[since < len(allowed)]
    fresh = fresh[allowed[fresh]]
    allowed[fresh] = False
    found = [_search_flat(part, fresh, queries, k)]
    if allowed.any():
        current = space.has(index.rows) & ~np.isin(index.rows, since)
        found.append(index.search(space, queries, k, allowed[index.rows], current, part.check))
    return Found.merge(found, k), "ivf"


def _search_flat(part: Part[Space], rows: Ints, queries: Points, k: int) -> Found:
    space = part.source
    if not (0 < len(rows) * space.width <= _CACHED_NUMBERS and faiss_serves(part.device)):
        return scan(space, rows, queries, k, part.check)
    # One entry for each space, so that changing filters cannot crowd out the other indexes.
    key, which = ("flat", space.key, part.span), xxhash.xxh3_128_digest(rows.tobytes())
    cached = part.cache.get(key)
    if cached is None or cached[0] != which:
        cached = which, Centres(space.points(rows, part.device), "faiss")
        part.cache.put(key, cached, 8 * len(rows) * space.width)
    return among_centres(cached[1], rows, queries, k, part.check)


def _ivf(part: Part[Space]) -> tuple[Ivf, Ints]:
    """An index of nearly all the shard's rows, and the rows that were written since."""
    matrix = part.source.matrix

    def owned_since(key: frozenset[str]) -> Ints:
        rows = matrix.rows_since(key)
        return rows[part.own(rows)]

    def usable() -> tuple[Ivf, Ints] | None:
        for key, index in part.cache.items("ivf"):
            if key[2] == part.span and key[1] & matrix.key:
                since = owned_since(key[1])
                if len(since) <= _STALE_SHARE * len(index.rows):
                    part.cache.get(key)
                    return index, since
                part.cache.drop(key)
        return None

    if found := usable():
        return found
    with _building:
        if found := usable():
            return found
        index = Ivf(part.source, owned_since(frozenset()), part.device, part.check)
        part.cache.put(("ivf", matrix.key, part.span), index, index.bytes)
        return index, part.rows[:0]
