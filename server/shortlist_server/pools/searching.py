"""`search`: the nearest samples."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from shortlist.errors import InvalidInput, MissingInput
from shortlist.wire import limits
from shortlist_index import search as index
from shortlist_index.arrays import tiles
from shortlist_index.points import Points
from shortlist_index.scan import Found
from shortlist_index.spaces import Space
from shortlist_server.pools import checks
from shortlist_server.pools.engine import Engine
from shortlist_server.pools.filters import Scope
from shortlist_server.pools.pool import Pool
from shortlist_server.pools.snapshots import facts_of, take_snapshot
from shortlist_server.store.marks import State
from shortlist_server.strategies.needs import EMBEDDINGS, GRADIENTS

_RESULTS_AT_ONCE = 1 << 19
_BYTES_PER_RESULT = 16


@dataclass(frozen=True)
class Search:
    vectors: NDArray[Any] | None
    ids: pa.Array | None
    k: int
    space: str
    model: str
    scope: Scope
    exact: bool


def search(
    pool: Pool, engine: Engine, asked: Search, stop: threading.Event
) -> tuple[Iterator[pa.RecordBatch], dict[str, str]]:
    """The results in pieces, and the facts about them."""
    checks.check_range(asked.k, "k", 1, limits.NEIGHBOURS)
    checks.check_choice(asked.space, "space", ("embeddings", "gradients"))
    if (asked.vectors is None) == (asked.ids is None):
        raise InvalidInput("pass either vectors or ids.")
    count = len(asked.ids if asked.vectors is None else asked.vectors)  # type: ignore[arg-type]
    checks.check_range(count * asked.k, "queries times k", 0, limits.SEARCH_RESULTS)

    contents = pool.contents()
    rows = contents.rows_in(State.AVAILABLE, State.PENDING, State.LABELED)
    rows = asked.scope.narrow(contents, rows)
    models = [asked.model] if asked.model else []
    need = GRADIENTS if asked.space == "gradients" else EMBEDDINGS
    snapshot = take_snapshot(
        pool, contents, engine, stop, rows, models, "model" if need is GRADIENTS else "pool first"
    )
    compute = snapshot.compute
    snapshot.require("a search", [need])
    space, selves = need.find(snapshot), np.full(count, -1)
    if asked.ids is not None:
        selves = contents.rows_of(checks.checked_ids(asked.ids))
        if not (has := space.has(selves)).all():
            raise MissingInput(f"id {asked.ids[has.argmin()].as_py()!r} has no {need}.")

    k = asked.k + (asked.vectors is None)  # an id may find itself
    parts = list(tiles(count, max(k, space.width // 16), _RESULTS_AT_ONCE)) or [slice(0)]

    def run() -> list[tuple[Found, str]]:
        compute.check(_BYTES_PER_RESULT * count * min(k, len(snapshot.candidates)))
        given = None if asked.vectors is None else _query_points(asked.vectors, space)
        return [
            index.search(
                compute,
                space,
                snapshot.candidates,
                compute.take(space, selves[part]) if given is None else given[part],
                k,
                asked.exact,
            )
            for part in parts
        ]

    def piece(found: Found, part: slice) -> pa.RecordBatch:
        real = (found.rows >= 0) & (found.rows != selves[part, None])
        query, place = np.nonzero(real & (real.cumsum(1) <= asked.k))
        squared = found.distances[query, place]
        columns = {
            "query": query + (part.start or 0),
            "id": contents.ids(found.rows[query, place]),
            "distance": np.sqrt(squared),
        }
        if space.unit and need is EMBEDDINGS:
            columns["similarity"] = 1 - squared / 2
        return pa.record_batch(columns)

    found, kinds = zip(*engine.run(run), strict=True)
    return map(piece, found, parts), facts_of(snapshot) | {"index": kinds[0]}


def _query_points(vectors: NDArray[Any], space: Space) -> Points:
    if space.probabilities:
        raise InvalidInput(
            "derived gradient embeddings are never built, so they are searched by ids=. To search "
            "by vectors, push gradient_embeddings=."
        )
    vectors, lengths = checks.checked_vectors(vectors, None, "vectors", space.unit)
    if vectors.shape[1] != space.width:
        raise InvalidInput(
            f"vectors has {vectors.shape[1]:,} dimensions, but the samples have {space.width:,}."
        )
    return Points(torch.from_numpy(vectors / lengths if space.unit else vectors.astype(np.float32)))
