"""The calls that compute something about a pool, and change nothing."""

from collections.abc import Sequence
from typing import Any, Literal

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


class Analysis:
    """The methods of `Pool` that search, curate or examine predictions. None of them writes."""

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
        """Finds the nearest samples to some vectors, or to some of the pool's samples.

        Pass either `vectors` or `ids`. Excluded samples are never found.

        Args:
            vectors: (queries, dimensions), or (dimensions,) for one query.
            ids: (queries,) ids of samples to search from. A sample does not find itself.
            k: How many neighbours each query gets, from 1 to 1,024. The default is 10.
            space: "embeddings" (the default), or "gradients" for a model's gradient embeddings.
                Unless those were pushed, they can be searched only by `ids`.
            model: The model whose vectors to read. Embeddings default to the pool's own or, if it
                has none, to those of the newest model that has some. Gradients default to the
                newest model's.
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.
            exact: If true, never uses an approximate index. By default one is used above 50,000
                candidates, and finds about 98% of the true neighbours.

        Returns:
            Up to `k` rows for each query, nearest first.

            - `query`: the query's position, from 0
            - `id`: the neighbour
            - `distance`: Euclidean, which in a cosine pool is between vectors of length 1
            - `similarity`: the cosine, only for embeddings in a cosine pool

            `table.schema.metadata[b"index"]` names the kind of index that was used.

        Raises:
            InvalidInput: Both or neither of `vectors` and `ids` are given, or the dimensions are
                not the samples'.
            NotFound: There is no such model, or an id is not in the pool.
            MissingInput: The pool, or a sample in `ids`, lacks the vectors to compare.

        Example:
            >>> pool.search(ids=[4], k=2, where=[("lang", "=", "en")])["id"].to_pylist()
            [3, 1]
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
        """Lists the available samples that a model is sure of, to train on as if they were labeled.

        This is CEAL (Wang et al. 2017). A sample is listed if the entropy of its probabilities is
        below `delta - decay * round`. Nothing is stored.

        Args:
            delta: The highest entropy in round 0, in nats. The default is 0.05.
            decay: How much that limit falls each round. The default is 0.0033.
            round: The current round of labeling. The default is 0.
            model: A model's name, or a list of names, whose probabilities are averaged. The
                default is the newest model.
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.

        Returns:
            A row for each, in the order in which they were added.

            - `id`
            - `label`: the predicted class, or in a multilabel pool a list of them
            - `entropy`: in a multilabel pool, summed over the classes

        Raises:
            InvalidInput: The model's classes are of another type than the pool's labels.
            NotFound: There is no such model, or an id in `among` is not in the pool.
            MissingInput: The model has no probabilities.

        Example:
            >>> pool.pseudo_labels().select(["id", "label"]).to_pylist()
            [{'id': 1, 'label': 'cat'}]
        """
        request = pb.PseudoLabelsRequest(
            pool=self.name,
            models=inputs.model_names(model),
            delta=as_number(delta, "delta"),
            decay=as_number(decay, "decay"),
            round=as_integer(round, "round"),
        )
        return self._filtered_table("PseudoLabels", request, where, among)

    @user_call
    def forgetting(
        self,
        model: str | Sequence[str] | None = None,
        *,
        where: Where | None = None,
        among: Any = None,
    ) -> pa.Table:
        """Counts how often training forgot each labeled sample (Toneva et al. 2019).

        A sample is forgotten when it is predicted rightly at one epoch and wrongly at the next.
        Labels that are never learned, or often forgotten, are the likeliest to be wrong.

        Args:
            model: The epochs, earliest first: a list of models' names, or one model whose members
                are the epochs. The default is the newest model.
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.

        Returns:
            A row for each labeled sample. Those never learned come first, and then those
            forgotten most often.

            - `id`, `label`
            - `events`: how often it was forgotten
            - `learned`: whether any epoch predicted it rightly
            - `unforgettable`: whether it was learned and never forgotten, so is safe to prune

        Raises:
            NotFound: There is no such model, or an id in `among` is not in the pool.
            MissingInput: There are not several epochs of predictions for the labeled samples.

        Example:
            >>> pool.push([0, 4], "epochs", predicted=[["cat", "cat"], ["dog", "cat"]], members=2)
            2
            >>> pool.forgetting("epochs").select(["id", "events"]).to_pylist()
            [{'id': 4, 'events': 1}, {'id': 0, 'events': 0}]
        """
        request = pb.ForgettingRequest(pool=self.name, models=inputs.model_names(model))
        return self._filtered_table("Forgetting", request, where, among)

    @user_call
    def duplicates(
        self,
        min_similarity: float,
        against: "str | Analysis | None" = None,
        *,
        where: Where | None = None,
        among: Any = None,
        model: str | None = None,
        seed: int | None = 0,
        timeout: float | None = None,
    ) -> pa.Table:
        """Lists near-duplicates to drop, each with a twin that is kept. It changes nothing.

        Two samples are twins if the cosine of their embeddings reaches `min_similarity`. Labeled
        samples are kept first, then pending ones, then the earliest. Excluded samples, and those
        without an embedding, are passed over.

        In a large pool (above about 50,000 samples of 384 dimensions) not every pair is compared.
        A listed twin is always a true one, but a few may be missed.

        Args:
            min_similarity: A cosine above 0 and up to 1, such as 0.95.
            against: Another `Pool` or its name, such as a test set. Every sample with a twin
                there is then listed, and no other. By default twins are sought within this pool.
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.
            model: The model whose embeddings to read, if it has any. By default they are the
                pool's own or, if it has none, those of the newest model that has some.
            seed: 0 or more, for the random choices. The default is 0, and None draws one.
            timeout: Seconds until the work stops. By default there is no limit.

        Returns:
            A row for each sample to drop, in the order in which they were added.

            - `id`: the sample to drop
            - `duplicate_of`: its twin, which with `against` is in the other pool
            - `similarity`: their cosine

            In `table.schema.metadata`, `b"unscored"` counts the samples without an embedding,
            `b"embedding_source"` names any model that was read, and `b"note"` is there if the
            result is approximate. `b"index"` is `b"flat"` if every pair was compared.

        Raises:
            InvalidInput: The two pools' embeddings differ in dimensions, or are not both the
                pools' own or both from a model of one name.
            NotFound: There is no such pool or model, or an id in `among` is not in the pool.
            MissingInput: There are no embeddings.
            Timeout: `timeout` passed.

        Example:
            >>> twins = pool.duplicates(0.99)
            >>> twins.select(["id", "duplicate_of"]).to_pylist()
            [{'id': 1, 'duplicate_of': 0}]
            >>> pool.exclude(twins["id"])
            1
        """
        other = against.name if isinstance(against, Analysis) else against
        request = pb.DuplicatesRequest(
            min_similarity=as_number(min_similarity, "min_similarity"),
            against=as_optional_text(other, "against"),
        )
        return self._curation_call("Duplicates", request, where, among, model, seed, timeout)

    @user_call
    def clusters(
        self,
        k: int,
        *,
        where: Where | None = None,
        among: Any = None,
        model: str | None = None,
        seed: int | None = 0,
        timeout: float | None = None,
    ) -> pa.Table:
        """Groups the samples by k-means on their embeddings. It changes nothing.

        Excluded samples, and those without an embedding, are passed over.

        Args:
            k: How many clusters, from 1 to 65,536, and at most the number of samples.
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.
            model: The model whose embeddings to read, if it has any. By default they are the
                pool's own or, if it has none, those of the newest model that has some.
            seed: 0 or more, for the random choices. The default is 0, and None draws one.
            timeout: Seconds until the work stops. By default there is no limit.

        Returns:
            A row for each sample, in the order in which they were added, with the columns `id`
            and `cluster`, which counts from 0. The table's metadata is as for `duplicates`,
            without `b"index"`.

        Raises:
            InvalidInput: `k` is out of range.
            NotFound: There is no such model, or an id in `among` is not in the pool.
            MissingInput: There are no embeddings.
            Timeout: `timeout` passed.

        Example:
            >>> clusters = pool.clusters(2, among=[0, 1, 4, 5])["cluster"].to_pylist()
            >>> clusters[0] == clusters[1] != clusters[2] == clusters[3]
            True
        """
        request = pb.ClustersRequest(k=as_integer(k, "k"))
        return self._curation_call("Clusters", request, where, among, model, seed, timeout)

    @user_call
    def curate(
        self,
        size: int,
        method: Literal["balanced"] = "balanced",
        *,
        where: Where | None = None,
        among: Any = None,
        model: str | None = None,
        seed: int | None = 0,
        timeout: float | None = None,
    ) -> pa.Table:
        """Chooses a subset in which rare kinds of sample count as much as common ones.

        It clusters the embeddings at several levels, and draws equally from each cluster (Vo et
        al. 2024). Excluded samples, and those without an embedding, are passed over. It changes
        nothing.

        Args:
            size: How many samples to keep, 1 or more. If there are fewer, all are kept.
            method: "balanced", the default, is the only one.
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.
            model: The model whose embeddings to read, if it has any. By default they are the
                pool's own or, if it has none, those of the newest model that has some.
            seed: 0 or more, for the random choices. The default is 0, and None draws one.
            timeout: Seconds until the work stops. By default there is no limit.

        Returns:
            The column `id` of the samples to keep, in the order in which they were added. The
            table's metadata is as for `duplicates`, without `b"index"`.

        Raises:
            NotFound: There is no such model, or an id in `among` is not in the pool.
            MissingInput: There are no embeddings.
            Timeout: `timeout` passed.

        Example:
            >>> subset = pool.curate(4)["id"]
            >>> len(subset), len(pool.select(1, among=subset))
            (4, 1)
        """
        request = pb.CurateRequest(size=as_integer(size, "size"), method=as_text(method, "method"))
        return self._curation_call("Curate", request, where, among, model, seed, timeout)

    @user_call
    def map(
        self,
        *,
        where: Where | None = None,
        among: Any = None,
        model: str | None = None,
        seed: int | None = 0,
        timeout: float | None = None,
    ) -> pa.Table:
        """Places samples on a plane, for plotting. It changes nothing.

        It takes up to 3,000 each of the available, pending and labeled samples, and projects their
        embeddings onto the first two principal components.

        Args:
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.
            model: The model whose embeddings to read, if it has any. By default they are the
                pool's own or, if it has none, those of the newest model that has some.
            seed: 0 or more, for the random choices. The default is 0, and None draws one.
            timeout: Seconds until the work stops. By default there is no limit.

        Returns:
            A row for each of those samples, in the order in which they were added, with the
            columns `id`, `x` and `y`. The table's metadata is as for `duplicates`, without
            `b"index"`.

        Raises:
            NotFound: There is no such model, or an id in `among` is not in the pool.
            MissingInput: There are no embeddings.
            Timeout: `timeout` passed.
        """
        return self._curation_call("Map", pb.MapRequest(), where, among, model, seed, timeout)

    def _curation_call(
        self, method: str, request: Any, where: Any, among: Any, model: Any, seed: Any, timeout: Any
    ) -> pa.Table:
        request.view.pool, request.view.model = self.name, as_optional_text(model, "model") or ""
        if seed is not None:
            request.view.seed = as_integer(seed, "seed")
        inputs.write_filters(request.view, where, among)
        return read_table(
            self._connection.call_job(method, request, inputs.as_seconds(timeout, "timeout"))
        )

    def _filtered_table(
        self, method: str, request: Any, where: Where | None, among: Any
    ) -> pa.Table:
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
