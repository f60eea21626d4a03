"""`search`: the nearest samples."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from shortlist.errors import InvalidInput, MissingInput
from shortlist.wire import limits
from shortlist_index.backend import tiles
from shortlist_index.knn import Neighbours, knn_search
from shortlist_index.vectors import Points, Space
from shortlist_server.acquisition import EMBEDDINGS, GRADIENTS, JobContext, PoolView
from shortlist_server.pools.jobs.tables import TableResult
from shortlist_server.pools.state import checks

_RESULTS_AT_ONCE = 1 << 19
_BYTES_PER_RESULT = 16


def search(
    job: JobContext,
    view: PoolView,
    *,
    vectors: NDArray[Any] | None,
    ids: pa.Array | None,
    k: int,
    gradients: bool,
    exact: bool,
) -> TableResult:
    """The queries are either `vectors` or the samples with these `ids`."""
    checks.check_range(k, "k", 1, limits.NEIGHBOURS)
    if (vectors is None) == (ids is None):
        raise InvalidInput("pass either vectors or ids.")
    count = len(ids if vectors is None else vectors)  # type: ignore[arg-type]
    checks.check_range(count * k, "queries times k", 0, limits.SEARCH_RESULTS)
    need = GRADIENTS if gradients else EMBEDDINGS
    view = view.requiring("a search", need)
    space, selves = need.find(view), np.full(count, -1)
    if ids is not None:
        selves = view.samples.rows_of(checks.checked_ids(ids))
        if not (has := space.has(selves)).all():
            raise MissingInput(f"id {ids[has.argmin()].as_py()!r} has no {need}.")

    wanted = k + (vectors is None)  # an id may find itself
    job.compute.check(_BYTES_PER_RESULT * count * min(wanted, len(view.candidates)))
    given, found = None if vectors is None else _query_points(vectors, space), []
    parts = list(tiles(count, max(wanted, space.width // 16), _RESULTS_AT_ONCE)) or [slice(0, 0)]
    for number, part in enumerate(parts):
        compute = job.compute.during(number / len(parts), (number + 1) / len(parts))
        queries = compute.take(space, selves[part]) if given is None else given[part]
        neighbours, kind = knn_search(compute, space, view.candidates, queries, wanted, exact)
        found.append(neighbours)

    def page(neighbours: Neighbours, part: slice) -> pa.RecordBatch:
        real = (neighbours.rows >= 0) & (neighbours.rows != selves[part, None])
        query, place = np.nonzero(real & (real.cumsum(1) <= k))
        squared = neighbours.distances[query, place]
        columns = {
            "query": query + part.start,
            "id": view.samples.ids(neighbours.rows[query, place]),
            "distance": np.sqrt(squared),
        }
        if space.unit and not gradients:
            columns["similarity"] = 1 - squared / 2
        return pa.record_batch(columns)

    return TableResult.of(job, view, map(page, found, parts), index=kind)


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
