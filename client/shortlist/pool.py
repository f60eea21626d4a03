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
    """A named set of samples with a labeling budget. Threads may share it.

    Arrays may be NumPy, torch, Arrow, pandas or lists. A write is all or nothing, is on disk when
    it returns, and returns how many samples it changed.
    """

    def __init__(self, connection: Connection, described: pb.Pool) -> None:
        self._connection = connection
        self.name = described.name
        self.metric = described.metric
        self.task = described.task
        self.id_type = described.id_type or None
        """Either "integer" or "string"; None if the pool had none when this object was made."""
        self.label_type = described.label_type or None

    def __repr__(self) -> str:
        return f"Pool({self.name!r}, metric={self.metric!r}, task={self.task!r})"

    @user_call
    def add(self, ids: Any, embeddings: Any = None, metadata: Any = None) -> int:
        """Inserts or updates by id. What is left out is kept, and so is a sample's state."""
        rows = sample_rows(ids, metadata, embeddings=embeddings)
        return write_all(self._connection, "Add", pb.AddRequest(pool=self.name), rows)

    def add_batches(self, batches: Iterable[tuple[Any, Any, Any]]) -> int:
        """One `add`, in bounded memory, from (ids, embeddings, metadata) of the same columns."""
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
        """Stores what one checkpoint says about samples. Any array may be left out.

        `probabilities` and `logits` are (n, classes), or (n, members, classes) with `members` set.
        `classes` names their columns. With `part=(rank, world_size)` the call waits, for up to
        `timeout` seconds, until every rank has pushed its share.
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
        """`push` in bounded memory: `with pool.writer("m") as w: w.write(ids, logits=...)`."""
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
        """Picks up to `size` available samples, marks them pending and charges the budget.

        Using a `name` again charges nothing, and returns the samples that its batch still has
        pending or that were labeled through it. `dry_run` records nothing. When `timeout` seconds
        pass, the work stops. `embeddings="pool"` reads the pool's own, and not the model's.
        `options` are the strategy's own.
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
        """Stores integers or strings. Blank, None and NaN leave their sample as it is.

        In a multilabel pool, labels are lists of classes or a 2-D array of 0 and 1. With `batch`,
        ids that it did not hand out are refused.
        """
        given = inputs.as_sample_labels(labels, "labels", self.task == "multilabel")
        rows = OutgoingRows({"ids": inputs.as_ids(ids), "labels": given})
        batch = as_optional_text(batch, "batch")
        header = pb.LabelRequest(pool=self.name, overwrite=bool(overwrite), batch=batch)
        return write_all(self._connection, "Label", header, rows)

    @user_call
    def unlabel(self, ids: Any) -> int:
        """Removes labels, which makes those samples available. Refunds nothing."""
        return self._change_state("Unlabel", ids)

    @user_call
    def exclude(self, ids: Any = None, *, batch: str | None = None) -> int:
        """Has every call pass over these samples. Keeps their labels and refunds nothing.

        With `batch`, only samples that it still has pending change: all of those, without `ids`.
        """
        return self._change_state("Exclude", ids, batch)

    @user_call
    def release(self, ids: Any = None, *, batch: str | None = None) -> int:
        """Makes pending or excluded samples available again, and refunds the pending ones.

        With `batch`, only samples that it still has pending change: all of those, without `ids`.
        """
        return self._change_state("Release", ids, batch)

    @user_call
    def delete(self, ids: Any) -> int:
        """Removes samples and their labels. Refunds nothing."""
        return self._change_state("Delete", ids)

    @user_call
    def delete_model(self, name: str) -> None:
        request = pb.DeleteModelRequest(
            pool=self.name, request_id=uuid.uuid4().hex, model=as_text(name, "name")
        )
        self._connection.call("DeleteModel", request)

    @user_call
    def set_budget(self, n: int | None) -> None:
        """Sets the total, which includes what is already spent. None lifts the limit."""
        budget = None if n is None else as_integer(n, "budget")
        request = pb.SetBudgetRequest(pool=self.name, request_id=uuid.uuid4().hex, budget=budget)
        self._connection.call("SetBudget", request)

    def status(self) -> Status:
        return read_status(self._connection.call("GetPool", pb.PoolRequest(pool=self.name)))

    def labels(self) -> pa.Table:
        """`id`, `label`, `batch` and `labeled_at`, in the order the samples were added."""
        return self._list("ListLabels")

    @user_call
    def samples(
        self,
        state: State | None = None,
        batch: str | None = None,
        where: Where | None = None,
        among: Any = None,
    ) -> pa.Table:
        """`id`, `state`, `label`, `batch` and the metadata, in the order the samples were added."""
        state_name, batch = as_optional_text(state, "state"), as_optional_text(batch, "batch")
        request = pb.ListSamplesRequest(pool=self.name, state=state_name, batch=batch)
        return self._ask("ListSamples", request, where, among)

    def batches(self) -> pa.Table:
        """One row for each batch, oldest first."""
        return self._list("ListBatches")

    @user_call
    def batch(self, name: str) -> Batch:
        request = pb.GetBatchRequest(pool=self.name, name=as_text(name, "name"))
        return read_batch(self._connection.call("GetBatch", request))

    def models(self) -> pa.Table:
        """One row for each model, oldest first."""
        return self._list("ListModels")

    @user_call
    def stream(
        self,
        name: str,
        rate: float,
        method: Literal["quantile", "variable_uncertainty"] = "quantile",
        window: int = 1000,
    ) -> Stream:
        """Opens a stream that asks for up to `rate` of the samples offered."""
        request = pb.OpenStreamRequest(
            pool=self.name,
            stream=as_text(name, "name"),
            rate=inputs.as_number(rate, "rate"),
            method=as_text(method, "method"),
            window=as_integer(window, "window"),
        )
        self._connection.call("OpenStream", request)
        return Stream(self._connection, self.name, name)

    def _change_state(self, method: str, ids: Any, batch: str | None = None) -> int:
        rows = OutgoingRows(
            {} if ids is None and batch is not None else {"ids": inputs.as_ids(ids)}
        )
        header = pb.SamplesRequest(pool=self.name, batch=as_optional_text(batch, "batch"))
        return write_all(self._connection, method, header, rows)

    def _list(self, method: str) -> pa.Table:
        return read_table(self._connection.call(method, pb.PoolRequest(pool=self.name)))
