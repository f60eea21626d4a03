"""The calls on one pool."""

import math
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from shortlist import inputs
from shortlist.analysis import Analysis
from shortlist.errors import InvalidInput
from shortlist.inputs import Where, as_integer, as_optional_text, as_seconds, as_text, user_call
from shortlist.results import Batch, Status, read_batch, read_status
from shortlist.stream import Stream
from shortlist.transport import Connection, OutgoingRows, Upload, sample_rows, write_all
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import read_table
from shortlist.writer import Writer, model_rows, push_header

IfExists = Literal["error", "append", "replace"]
State = Literal["available", "pending", "labeled", "excluded"]


class Pool(Analysis):
    """A named set of samples with a labeling budget, from `Service.create_pool` or `Service.pool`.

    Each sample is in one of four states:

    | State | Meaning |
    |---|---|
    | available | It can be selected. |
    | pending | A batch has handed it out, and it awaits a label. |
    | labeled | It has a label. |
    | excluded | It is set aside: selection, search, curation and `labels` pass over it. |

    Arrays may be NumPy, torch, Arrow, pandas, polars or lists, and n is the number of ids. Tables
    are `pyarrow.Table`s. A write is all or nothing, and is on disk when it returns. Threads may
    share a pool.

    Any call raises `InvalidInput` for a wrong argument, and `NotFound` if the pool has been
    deleted. `Service` lists the errors of the server and the connection.
    """

    def __init__(self, connection: Connection, described: pb.Pool) -> None:
        """@private"""
        self._connection = connection
        self.name: str = described.name
        """The pool's name on its server."""
        self.metric: str = described.metric
        """Either "euclidean", or "cosine", which scales every embedding to length 1."""
        self.task: str = described.task
        """Either "multiclass", with one class for each sample, or "multilabel", with a list."""
        self.id_type: str | None = described.id_type or None
        """Either "integer" or "string". None if the pool had no ids when this object was made."""
        self.label_type: str | None = described.label_type or None
        """Likewise for its labels."""

    def __repr__(self) -> str:
        return f"Pool({self.name!r}, metric={self.metric!r}, task={self.task!r})"

    @user_call
    def add(self, ids: Any, embeddings: Any = None, metadata: Any = None) -> int:
        """Inserts samples, or updates them by id.

        An update keeps whatever is left out, and the sample's state and label.

        Args:
            ids: (n,) distinct ids. A pool's are all integers or all strings, and a UUID becomes
                its usual text.
            embeddings: (n, dimensions), with the same dimensions throughout the pool. float16 is
                stored as it is, and any other type as float32.
            metadata: `{name: column}`, a data frame, or a list of n dicts. A field holds numbers,
                strings, booleans, dates, times or lists of one of those, and keeps its type. A
                dict changes only the fields that it has, and None clears a value.

        Returns:
            How many samples were inserted or updated.

        Raises:
            InvalidInput: An id repeats, an embedding is not finite, or a shape or type does not
                match the ids or the pool.

        Example:
            >>> pool.add([6, 7], [[0.5, 0.5], [0.1, 0.9]], {"lang": ["fr", "en"]})
            2
            >>> pool.add([6], metadata=[{"lang": "de"}])  # its embedding stays
            1
        """
        rows = sample_rows(ids, metadata, embeddings=embeddings)
        return write_all(self._connection, "Add", pb.AddRequest(pool=self.name), rows)

    def add_batches(self, batches: Iterable[tuple[Any, Any, Any]]) -> int:
        """Adds more samples than fit in memory, as one write that is all or nothing.

        Args:
            batches: `(ids, embeddings, metadata)` tuples, each as in `add`. All must have the
                same fields. Embeddings or metadata may be None throughout.

        Returns:
            How many samples were inserted or updated.

        Raises:
            InvalidInput: As for `add`, or the batches differ in their fields.
            UploadLost: The server has lost the earlier batches, as in a restart. Call it again.

        Example:
            >>> pool.add_batches((range(n, n + 10), np.ones((10, 2)), None) for n in (10, 20))
            20
        """
        with Upload(self._connection, "Add", pb.AddRequest(pool=self.name)) as upload:
            upload.send_all(sample_rows(ids, fields, embeddings=x) for ids, x, fields in batches)
            return upload.commit(OutgoingRows())

    @user_call
    def push(
        self,
        ids: Any,
        model: str,
        probabilities: Any = None,
        *,
        logits: Any = None,
        predicted: Any = None,
        classes: Any = None,
        members: int | None = None,
        embeddings: Any = None,
        gradient_embeddings: Any = None,
        scores: Mapping[str, Any] | None = None,
        part: tuple[int, int] | None = None,
        timeout: float | None = 600,
        if_exists: IfExists = "error",
    ) -> int:
        """Stores a model: what one checkpoint says about samples. Strategies read these arrays.

        Pass whichever arrays you have. For more than fits in memory, use `writer`.

        Args:
            ids: (n,) distinct ids of samples in the pool. They need not be all of them.
            model: The name to store it under. "proxy" is reserved.
            probabilities: (n, classes), or (n, members, classes) with `members`. Unless the pool
                is multilabel, each row sums to 1 within 0.01.
            logits: In place of `probabilities`. The server applies softmax, or sigmoid in a
                multilabel pool.
            predicted: (n,) predicted labels, or (n, members). These are enough for strategies
                that count votes, and for `forgetting`.
            classes: The label that each column of the probabilities stands for. The default is
                0, 1, ...
            members: The size of a committee, which is several predictions for each sample, as
                from an ensemble. By default it is a single model.
            embeddings: (n, dimensions), such as a network's hidden states. `select` then reads
                these in place of the pool's own.
            gradient_embeddings: (n, dimensions), for "badge" and `space="gradients"`. Without
                them, the last layer's are derived from the embeddings and probabilities.
            scores: `{name: (n,) numbers}`, for the strategy "score" and the option `score=`.
            part: `(rank, world_size)`, when several processes each push a share. The model
                appears, and each call returns, once all ranks are waiting. An id that several
                ranks send counts once.
            timeout: Seconds to wait for the other ranks. The default is 600, and None is no limit.
            if_exists: What to do if the name is taken: "error" (the default), "replace", or
                "append", which adds rows or arrays and overwrites those that it repeats.

        Returns:
            How many samples the push stored arrays for.

        Raises:
            InvalidInput: An id repeats, or an array has the wrong shape or values.
            NotFound: An id is not in the pool.
            Conflict: The name is taken, or another process pushed the same rank.
            Timeout: Some ranks did not push in time. The message names them.

        Example:
            >>> pool.push([1, 2], "round-2", [[0.9, 0.1], [0.6, 0.4]], classes=["cat", "dog"])
            2
        """
        header = push_header(self.name, model, classes, members, part, if_exists)
        arrays = probabilities, logits, embeddings, gradient_embeddings
        rows = model_rows(header, self.task == "multilabel", ids, predicted, scores, *arrays)
        wait = as_seconds(timeout, "timeout") or math.inf
        return write_all(self._connection, "Push", header, rows, wait)

    @user_call
    def writer(
        self,
        model: str,
        *,
        classes: Any = None,
        members: int | None = None,
        part: tuple[int, int] | None = None,
        timeout: float | None = 600,
        if_exists: IfExists = "error",
    ) -> Writer:
        """Starts a `push` that takes its rows one minibatch at a time, in bounded memory.

        Args:
            model: The name to store it under.
            classes: The label that each column of the probabilities stands for. The default is
                0, 1, ...
            members: The size of a committee. By default it is a single model.
            part: `(rank, world_size)`, when several processes each push a share. The end of the
                `with` block then waits for all ranks.
            timeout: Seconds to wait for the other ranks. The default is 600, and None is no limit.
            if_exists: "error" (the default), "replace" or "append", as in `push`.

        Returns:
            A `Writer` for a `with` block. The errors of `push` come from its `write`, or at the
            end of the block.

        Example:
            >>> with pool.writer("round-2", classes=["cat", "dog"]) as writer:
            ...     for ids in ([0, 1, 2], [3, 4, 5]):
            ...         writer.write(ids, probabilities=p[ids], embeddings=x[ids])
        """
        header = push_header(self.name, model, classes, members, part, if_exists)
        wait = as_seconds(timeout, "timeout") or math.inf
        return Writer(Upload(self._connection, "Push", header), self.task == "multilabel", wait)

    @user_call
    def select(
        self,
        size: int,
        strategy: str = "auto",
        model: str | Sequence[str] | None = None,
        where: Where | None = None,
        among: Any = None,
        seed: int | None = None,
        name: str | None = None,
        expires_in: float | None = None,
        dry_run: bool = False,
        timeout: float | None = None,
        embeddings: Literal["pool"] | None = None,
        **options: Any,
    ) -> Batch:
        """Picks the samples most worth labeling next, and records them as a batch.

        The candidates are the available samples: those not yet handed out, labeled or excluded.
        Each pick costs 1 from the budget. It is then pending, so no other batch gets it, until you
        `label` or `release` it.

        Args:
            size: How many samples to pick, from 1 to 1,000,000. With too few candidates or too
                little budget the batch is shorter, and its `shortfall` says why.
            strategy: The rule that picks, such as "random", "margin" or "badge". The default,
                "auto", adapts to what the pool has. `Service.strategies` lists them all.
            model: Whose predictions the strategy reads. A model is the arrays, such as class
                probabilities, that you stored under a name with `push`.

                - None, the default, is the newest model, if there is one.
                - A name is that model.
                - A list of names combines them. Their probabilities form a committee, and
                  embeddings and scores come from the last model that has them.
                - "proxy" has the server fit a linear classifier on the labeled embeddings.
            where: Narrows the candidates by the metadata given to `add`, or by `id`. It is a list
                of `(field, operator, value)` conditions that must all hold, such as
                `[("lang", "=", "en"), ("year", ">=", 2020)]`. In a list of such lists, any one
                must hold. The operators are `=`, `==`, `!=`, `<`, `<=`, `>`, `>=`, and `in` and
                `not in`, which take a list. `(field, "=", None)` finds missing values.
            among: Narrows the candidates to these ids. Labeled samples outside `where` and
                `among` still inform the strategy.
            seed: 0 or more. The same data and seed give the same picks, on one version, device
                and thread count, unless the batch's `notes` report an approximate index. By
                default the server draws one, which the batch reports.
            name: The batch's name, which makes the call safe to repeat after a crash. A repeat
                charges nothing, and returns the samples that the batch still has pending or that
                were labeled through it. By default a new name is made up.
            expires_in: Seconds until the picks that are still pending are released and refunded.
                By default they never are.
            dry_run: If true, returns the batch without recording or charging anything.
            timeout: Seconds until the work stops. By default there is no limit.
            embeddings: "pool" reads the embeddings given to `add`. By default the model's are
                read if it has any, and otherwise the pool's.
            **options: The strategy's options, each a number, boolean or string, such as
                `neighbours=5` for "cal". `Service.strategies` lists them with their defaults.

        Returns:
            A `Batch`. Its `ids` are the samples to label, and its `table` adds their metadata.

        Raises:
            InvalidInput: There is no such strategy, option or metadata field.
            NotFound: There is no such model, or an id in `among` is not in the pool.
            MissingInput: The strategy needs something that the pool lacks, such as probabilities.
            Conflict: `name` was used with other arguments, or is a stream's.
            Timeout: `timeout` passed. Nothing is charged, unless the batch was recorded just as
                the time ran out, in which case `batches` lists it.

        Example:
            >>> batch = pool.select(2, "margin", where=[("lang", "=", "de")], name="second")
            >>> batch.ids, batch.budget_left
            (array([2, 5]), 97)
        """
        request = pb.SelectRequest(
            pool=self.name,
            size=as_integer(size, "size"),
            strategy=as_text(strategy, "strategy"),
            models=inputs.model_names(model),
            seed=None if seed is None else as_integer(seed, "seed"),
            name=f"batch-{uuid.uuid4().hex[:16]}" if name is None else as_text(name, "name"),
            expires_in=as_seconds(expires_in, "expires_in"),
            dry_run=bool(dry_run),
            embeddings=as_optional_text(embeddings, "embeddings"),
        )
        inputs.write_filters(request, where, among)
        for option, value in options.items():
            plain = value.item() if isinstance(value, np.generic) else value
            if not isinstance(plain, str | int | float | None):
                raise InvalidInput(f"{option} is {value!r:.60}; expected a number or a string.")
            request.options[option] = plain
        seconds = as_seconds(timeout, "timeout")
        return read_batch(self._connection.call_job("Select", request, seconds))

    @user_call
    def label(
        self, ids: Any, labels: Any, overwrite: bool = False, *, batch: str | None = None
    ) -> int:
        """Stores labels, for pending samples or any others.

        It costs nothing, except for a sample that was handed out and then refunded. That one is
        charged again, even past the budget. An excluded sample takes its label and stays excluded.

        Args:
            ids: (n,) ids of samples in the pool.
            labels: (n,) labels. A pool's are all integers or all strings. A blank, None or NaN
                leaves its sample as it is. In a multilabel pool, pass a list of classes for each
                sample, or an (n, classes) array or frame of 0 and 1. The classes are then the
                frame's column names, or else 0, 1, ...
            overwrite: If true, replaces labels that differ. By default they are refused.
            batch: A batch's name. Ids that it did not hand out are then refused, which catches a
                labeling tool that has renumbered them.

        Returns:
            How many samples got a new label. Repeating a stored label does not count.

        Raises:
            InvalidInput: An id has two labels or is not from `batch`, or the labels' type is not
                the pool's.
            NotFound: An id is not in the pool, or there is no such batch.
            Conflict: A sample has another label, and `overwrite` is false.

        Example:
            >>> pool.label([3], ["dog"], batch="first")
            1
        """
        given = inputs.as_sample_labels(labels, "labels", self.task == "multilabel")
        rows = OutgoingRows({"ids": inputs.as_ids(ids), "labels": given})
        batch = as_optional_text(batch, "batch")
        header = pb.LabelRequest(pool=self.name, overwrite=bool(overwrite), batch=batch)
        return write_all(self._connection, "Label", header, rows)

    @user_call
    def unlabel(self, ids: Any) -> int:
        """Removes labels. Labeled samples become available, and excluded ones stay excluded.

        Nothing is refunded.

        Args:
            ids: Ids of samples in the pool. Those without a label are left alone.

        Returns:
            How many labels were removed.

        Raises:
            NotFound: An id is not in the pool.
        """
        return self._change_state("Unlabel", ids)

    @user_call
    def exclude(self, ids: Any = None, *, batch: str | None = None) -> int:
        """Sets samples aside, so that selection, search, curation and `labels` pass over them.

        They keep their labels, and nothing is refunded. `release` brings them back.

        Args:
            ids: Ids of samples in the pool. They may be left out if `batch` is given.
            batch: A batch's name. Only samples that it still has pending then change: those among
                `ids`, or all of them.

        Returns:
            How many samples became excluded.

        Raises:
            NotFound: An id is not in the pool, or there is no such batch.
        """
        return self._change_state("Exclude", ids, batch)

    @user_call
    def release(self, ids: Any = None, *, batch: str | None = None) -> int:
        """Makes pending or excluded samples available again, and refunds the pending ones.

        An excluded sample that has a label becomes labeled. Other samples are left alone.

        Args:
            ids: Ids of samples in the pool. They may be left out if `batch` is given.
            batch: A batch's name. Only samples that it still has pending then change: those among
                `ids`, or all of them. Prefer this to a batch's ids, which after an expiry may be
                pending in another batch.

        Returns:
            How many samples were released.

        Raises:
            NotFound: An id is not in the pool, or there is no such batch.

        Example:
            >>> pool.release(batch="first"), pool.status().budget_left
            (1, 100)
        """
        return self._change_state("Release", ids, batch)

    @user_call
    def delete(self, ids: Any) -> int:
        """Removes samples and their labels. It refunds nothing, and needs the admin role.

        Args:
            ids: Ids of samples in the pool. One that is added again later is a new sample.

        Returns:
            How many samples were removed.

        Raises:
            NotFound: An id is not in the pool.
        """
        return self._change_state("Delete", ids)

    @user_call
    def delete_model(self, name: str) -> None:
        """Removes a model, and frees its space on disk.

        Args:
            name: The name that it was pushed under.

        Raises:
            NotFound: There is no such model.
        """
        request = pb.DeleteModelRequest(
            pool=self.name, request_id=uuid.uuid4().hex, model=as_text(name, "name")
        )
        self._connection.call("DeleteModel", request)

    @user_call
    def set_budget(self, n: int | None) -> None:
        """Changes how many samples may be handed out for labeling. It needs the admin role.

        Args:
            n: The new total, 0 or more, which includes what is already spent. None lifts the limit.
        """
        budget = None if n is None else as_integer(n, "budget")
        request = pb.SetBudgetRequest(pool=self.name, request_id=uuid.uuid4().hex, budget=budget)
        self._connection.call("SetBudget", request)

    def status(self) -> Status:
        """Counts the pool's samples and its budget.

        Returns:
            How many samples are in each state, the budget and what is left, and the size on disk.

        Example:
            >>> status = pool.status()
            >>> status.available, status.pending, status.labeled, status.budget_left
            (3, 1, 2, 99)
        """
        return read_status(self._connection.call("GetPool", pb.PoolRequest(pool=self.name)))

    def labels(self) -> pa.Table:
        """Lists the labeled samples, which are your training set. Excluded ones are left out.

        Returns:
            A row for each, in the order in which the samples were added.

            - `id`, `label`
            - `batch`: the last batch that handed the sample out, or null
            - `labeled_at`: a time in UTC

        Example:
            >>> pool.labels().select(["id", "label"]).to_pydict()
            {'id': [0, 4], 'label': ['cat', 'dog']}
        """
        return self._list("ListLabels")

    @user_call
    def samples(
        self,
        state: State | None = None,
        batch: str | None = None,
        where: Where | None = None,
        among: Any = None,
    ) -> pa.Table:
        """Lists samples with their states, labels and metadata. By default it lists all of them.

        Args:
            state: Only those that are "available", "pending", "labeled" or "excluded".
            batch: Only those that this batch or stream was the last to hand out.
            where: A filter on metadata or `id`, such as `[("lang", "=", "en")]`. See `Pool.select`.
            among: Ids. Only these samples are considered.

        Returns:
            A row for each, in the order in which they were added.

            - `id`, `state`
            - `label`: or null
            - `batch`: the last batch that handed the sample out, or null
            - each metadata field, as `metadata.NAME` if its name is one of those four

        Raises:
            NotFound: There is no such batch, or an id in `among` is not in the pool.

        Example:
            >>> pool.samples("pending").to_pylist()
            [{'id': 3, 'state': 'pending', 'label': None, 'batch': 'first', 'lang': 'en'}]
        """
        state_name, batch = as_optional_text(state, "state"), as_optional_text(batch, "batch")
        request = pb.ListSamplesRequest(pool=self.name, state=state_name, batch=batch)
        return self._filtered_table("ListSamples", request, where, among)

    def batches(self) -> pa.Table:
        """Lists the batches, and any streams.

        Returns:
            A row for each, oldest first.

            - `name`, `strategy`, `seed`
            - `model`: the models' names with commas between them, or null
            - `size`: how many samples it handed out
            - `pending`, `labeled`: how many of those it has in each state now
            - `created_at`, `expires_at`: times in UTC, the second null if it never expires
            - `cost`: `size` less `refunded`. The costs add up to what the pool has spent.
            - `refunded`: how many were released or expired, and not charged again
        """
        return self._list("ListBatches")

    @user_call
    def batch(self, name: str) -> Batch:
        """Finds the full record of an earlier batch, whatever has become of its samples.

        Args:
            name: The batch's name.

        Returns:
            The batch, with every sample that it handed out.

        Raises:
            NotFound: There is no such batch.
        """
        request = pb.GetBatchRequest(pool=self.name, name=as_text(name, "name"))
        return read_batch(self._connection.call("GetBatch", request))

    def models(self) -> pa.Table:
        """Lists the models that have been pushed.

        Returns:
            A row for each, oldest first.

            - `name`
            - `samples`: how many it has arrays for
            - `arrays`: the names of those arrays
            - `classes`, `members`: how many it has of each
            - `pushed_at`: a time in UTC
        """
        return self._list("ListModels")

    @user_call
    def stream(
        self,
        name: str,
        rate: float,
        method: Literal["quantile", "variable_uncertainty"] = "quantile",
        window: int = 1000,
    ) -> Stream:
        """Opens a stream, which decides as samples arrive whether each is worth a label.

        Opening it again with the same arguments continues it.

        Args:
            name: The stream's name, which no batch may have.
            rate: The share of offered samples to label, above 0 and up to 1. It is never exceeded,
                so at 0.05 the first 19 samples are passed over.
            method: "quantile" (the default) asks for a label when a sample is among the most
                uncertain of the recent ones. "variable_uncertainty" asks when the top probability
                is under a threshold, which then falls by 1%, and otherwise rises by 1%.
            window: How many recent samples "quantile" compares with, from 10 to 100,000. The
                default is 1,000.

        Returns:
            The stream. Pass samples to its `offer`.

        Raises:
            Conflict: The name is a batch's, or that of a stream with other arguments.
        """
        request = pb.OpenStreamRequest(
            pool=self.name,
            stream=as_text(name, "name"),
            rate=inputs.as_number(rate, "rate"),
            method=as_text(method, "method"),
            window=as_integer(window, "window"),
        )
        self._connection.call("OpenStream", request)
        return Stream(self._connection, self.name, name)

    # Named again because the API reference leaves out what is inherited from an unlisted class.
    search = Analysis.search
    pseudo_labels = Analysis.pseudo_labels
    forgetting = Analysis.forgetting
    duplicates = Analysis.duplicates
    clusters = Analysis.clusters
    curate = Analysis.curate
    map = Analysis.map

    def _change_state(self, method: str, ids: Any, batch: str | None = None) -> int:
        rows = OutgoingRows(
            {} if ids is None and batch is not None else {"ids": inputs.as_ids(ids)}
        )
        header = pb.SamplesRequest(pool=self.name, batch=as_optional_text(batch, "batch"))
        return write_all(self._connection, method, header, rows)

    def _list(self, method: str) -> pa.Table:
        return read_table(self._connection.call(method, pb.PoolRequest(pool=self.name)))
