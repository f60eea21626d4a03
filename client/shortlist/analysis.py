"""The calls that compute something about a pool, and change nothing."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from shortlist import inputs
from shortlist.errors import InvalidInput
from shortlist.inputs import Where, as_integer, as_number, as_optional_text, as_text, user_call
from shortlist.transport import Connection
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.arrays import write_array
from shortlist.wire.columns import read_table, write_column

_QUERY_BYTES = 16 << 20


class View(TypedDict, total=False):
    """Which samples a call reads, as in `select`. The seed is 0 by default.

    The embeddings are the pool's own, unless `model` names a model.
    """

    where: Where | None
    among: Any
    model: str | None
    seed: int | None
    timeout: float | None


class Analysis:
    """A part of `Pool`."""

    name: str
    _connection: Connection

    @user_call
    def search(
        self,
        vectors: Any = None,
        ids: Any = None,
        k: int = 10,
        *,
        space: Literal["embeddings", "gradients"] = "embeddings",
        model: str | None = None,
        where: Where | None = None,
        among: Any = None,
        exact: bool = False,
    ) -> pa.Table:
        """The `k` nearest samples to each vector, or to each id (which does not find itself).

        The columns are `query` (its position), `id`, `distance`, and in a cosine pool
        `similarity`. A large pool is searched on an approximate index unless `exact` is set;
        `table.schema.metadata[b"index"]` names the one that was used.
        """
        if (vectors is None) == (ids is None):
            raise InvalidInput("pass either vectors= or ids=.")
        request = pb.SearchRequest(
            pool=self.name,
            k=as_integer(k, "k", 32),
            space=as_text(space, "space"),
            model=as_optional_text(model, "model"),
            exact=bool(exact),
        )
        inputs.write_filters(request, where, among)
        if ids is None:
            return self._search_vectors(request, np.atleast_2d(inputs.as_array(vectors, "vectors")))
        write_column(request.ids, inputs.as_ids(ids))
        return read_table(self._connection.call_job("Search", request))

    @user_call
    def pseudo_labels(
        self,
        delta: float = 0.05,
        decay: float = 0.0033,
        round: int = 0,
        *,
        model: str | Sequence[str] | None = None,
        where: Where | None = None,
        among: Any = None,
    ) -> pa.Table:
        """CEAL: `id`, `label` and `entropy` of the available samples that a model is sure of.

        Their entropy is below `delta - decay * round`. They are never stored as labels.
        """
        request = pb.PseudoLabelsRequest(
            pool=self.name,
            models=inputs.model_names(model),
            delta=as_number(delta, "delta"),
            decay=as_number(decay, "decay"),
            round=as_integer(round, "round"),
        )
        return self._ask("PseudoLabels", request, where, among)

    @user_call
    def forgetting(
        self,
        model: str | Sequence[str] | None = None,
        *,
        where: Where | None = None,
        among: Any = None,
    ) -> pa.Table:
        """How often training forgot each labeled sample. `model` is the epochs, earliest first.

        The columns are `id`, `label`, `events`, `learned` and `unforgettable`. The likeliest wrong
        labels come first, and the unforgettable samples, which are safe to prune, last.
        """
        request = pb.ForgettingRequest(pool=self.name, models=inputs.model_names(model))
        return self._ask("Forgetting", request, where, among)

    @user_call
    def duplicates(
        self, min_similarity: float, against: "str | Analysis | None" = None, **view: Unpack[View]
    ) -> pa.Table:
        """`id` (the one to drop), `duplicate_of` (one that is kept) and their cosine `similarity`.

        With `against`, another pool such as a test set, it lists the samples that have a twin
        there.
        """
        other = against.name if isinstance(against, Analysis) else against
        request = pb.DuplicatesRequest(
            min_similarity=as_number(min_similarity, "min_similarity"),
            against=as_optional_text(other, "against"),
        )
        return self._curate("Duplicates", request, **view)

    @user_call
    def clusters(self, k: int, **view: Unpack[View]) -> pa.Table:
        """Each sample's `id` and k-means `cluster`."""
        return self._curate("Clusters", pb.ClustersRequest(k=as_integer(k, "k")), **view)

    @user_call
    def curate(
        self, size: int, method: Literal["balanced"] = "balanced", **view: Unpack[View]
    ) -> pa.Table:
        """The `id`s of a subset in which rare kinds of sample count as much as common ones."""
        request = pb.CurateRequest(size=as_integer(size, "size"), method=as_text(method, "method"))
        return self._curate("Curate", request, **view)

    @user_call
    def map(self, **view: Unpack[View]) -> pa.Table:
        """`id`, `x` and `y` of up to 3,000 samples of each state, on two principal components."""
        return self._curate("Map", pb.MapRequest(), **view)

    def _curate(
        self,
        method: str,
        request: Any,
        where: Where | None = None,
        among: Any = None,
        model: str | None = None,
        seed: int | None = 0,
        timeout: float | None = None,
    ) -> pa.Table:
        request.view.pool, request.view.model = (
            self.name,
            "" if model is None else as_text(model, "model"),
        )
        if seed is not None:
            request.view.seed = as_integer(seed, "seed")
        inputs.write_filters(request.view, where, among)
        return read_table(
            self._connection.call_job(method, request, inputs.as_seconds(timeout, "timeout"))
        )

    def _ask(self, method: str, request: Any, where: Where | None, among: Any) -> pa.Table:
        inputs.write_filters(request, where, among)
        return read_table(self._connection.call_job(method, request))

    def _search_vectors(self, request: pb.SearchRequest, queries: Any) -> pa.Table:
        step, tables = max(1, _QUERY_BYTES // max(1, 4 * queries[:1].size)), []
        for start in range(0, max(1, len(queries)), step):
            request.ClearField("vectors")
            write_array(request.vectors, np.asarray(queries[start : start + step], "<f4"))
            table = read_table(self._connection.call_job("Search", request))
            tables.append(table.set_column(0, "query", [table["query"].to_numpy() + start]))
        return pa.concat_tables(tables)
