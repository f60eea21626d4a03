"""`search`: the nearest samples."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from shortlist.errors import InvalidInput, MissingInput
from shortlist.wire import limits
from shortlist_index import search as index
from shortlist_index.points import Points
from shortlist_index.scan import Found
from shortlist_index.spaces import Space
from shortlist_server.pools import checks
from shortlist_server.pools.engine import Engine
from shortlist_server.pools.filters import Scope
from shortlist_server.pools.pool import Pool
from shortlist_server.pools.snapshots import take_snapshot
from shortlist_server.store.marks import State
from shortlist_server.strategies.needs import EMBEDDINGS, GRADIENTS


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
) -> tuple[pa.RecordBatch, str]:
    """The results, and the kind of index that gave them."""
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
    snapshot = take_snapshot(pool, contents, engine, stop, rows, models)
    compute = snapshot.compute
    need = GRADIENTS if asked.space == "gradients" else EMBEDDINGS
    snapshot.require("a search", [need])
    space, selves = need.find(snapshot), np.full(count, -1)
    if asked.ids is not None:
        selves = contents.rows_of(checks.checked_ids(asked.ids))
        if not (has := space.has(selves)).all():
            raise MissingInput(f"id {asked.ids[has.argmin()].as_py()!r} has no {need}.")

    def run() -> tuple[Found, str]:
        if asked.vectors is None:
            queries, k = compute.take(space, selves), asked.k + 1
        else:
            queries, k = _query_points(asked.vectors, space), asked.k
        return index.search(compute, space, snapshot.candidates, queries, k, asked.exact)

    found, kind = engine.run(run)
    real = (found.rows >= 0) & (found.rows != selves[:, None])
    query, place = np.nonzero(real & (real.cumsum(1) <= asked.k))
    squared = found.distances[query, place]
    columns = {
        "query": query,
        "id": contents.ids(found.rows[query, place]),
        "distance": np.sqrt(squared),
    }
    if space.unit and need is EMBEDDINGS:
        columns["similarity"] = 1 - squared / 2
    return pa.record_batch(columns), kind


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
