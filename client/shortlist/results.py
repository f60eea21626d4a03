"""What calls return, other than tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf.json_format import MessageToDict
from numpy.typing import NDArray

from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import read_table


@dataclass(frozen=True, eq=False)
class Batch:
    """The result of one selection, from `Pool.select` or `Pool.batch`. `len(batch)` is its size.

    Attributes:
        name: The batch's name, or None for a dry run. A dry run under a used name returns that
            name's batch, as a real run would.
        strategy: The strategy that was asked for. For "auto", `notes` says what it did.
        model: The models that were named, or else those read. To repeat the selection under a new
            name, pass this and `seed`.
        embedding_source: The model whose embeddings were read. It is "" if they were the pool's own
            or none were read, and None for a batch that an older server recorded.
        seed: The seed that was given, or else the one that the server drew.
        unscored: How many candidates were left out, since they lack an array that the strategy
            reads.
        shortfall: Why the batch is shorter than asked, or None if it is not.
        budget_left: What was left just after the selection, or None if the pool had no limit.
        notes: Remarks, such as what "auto" chose, a model older than the labels, or an
            approximation.
        table: The picks in order, with the columns `id`, `score` and each metadata field.
    """

    name: str | None
    strategy: str
    model: str | list[str] | None
    embedding_source: str | None
    seed: int
    unscored: int
    shortfall: str | None
    budget_left: int | None
    notes: list[str]
    table: pa.Table = field(repr=False)

    @property
    def ids(self) -> NDArray[Any]:
        """The ids of the picks, of shape (n,), in the order in which they were picked."""
        return np.array(self.table["id"].to_numpy())

    @property
    def scores(self) -> NDArray[np.float64]:
        """The score of each pick, of shape (n,). Its meaning depends on the strategy."""
        return np.array(self.table["score"].to_numpy(), np.float64)

    def __len__(self) -> int:
        return len(self.table)


@dataclass(frozen=True)
class Status:
    """A pool's counts and budget, from `Pool.status`.

    Attributes:
        samples: How many samples the pool has, which is the sum of the next four.
        available: How many can be selected.
        pending: How many were handed out and await a label.
        labeled: How many have a label, apart from excluded ones.
        excluded: How many were set aside with `Pool.exclude`.
        budget: The total number of labels allowed, or None for no limit.
        budget_left: What is not yet spent, or None for no limit. It falls below 0 if the budget is
            lowered, or if labels arrive for samples that were refunded.
        bytes: The size of the pool's samples and models on disk.
    """

    samples: int
    available: int
    pending: int
    labeled: int
    excluded: int
    budget: int | None
    budget_left: int | None
    bytes: int


@dataclass(frozen=True)
class Strategy:
    """A description of one selection strategy, from `Service.strategies`.

    Attributes:
        name: What to pass as `strategy` to `Pool.select`.
        summary: What it picks, in a sentence.
        needs: What it reads, such as "embeddings" or "probabilities".
        options: Its keyword arguments to `Pool.select`, each with its default.
        multilabel: Whether it works in a multilabel pool.
    """

    name: str
    summary: str
    needs: list[str]
    options: dict[str, Any]
    multilabel: bool


def read_batch(pages: Sequence[pb.BatchPage]) -> Batch:
    batch = pages[0].batch
    models = list(batch.models)
    return Batch(
        name=batch.name or None,
        strategy=batch.strategy,
        model=models[0] if len(models) == 1 else models or None,
        embedding_source=batch.embedding_source if batch.HasField("embedding_source") else None,
        seed=batch.seed,
        unscored=batch.unscored,
        shortfall=batch.shortfall or None,
        budget_left=batch.budget_left if batch.HasField("budget_left") else None,
        notes=list(batch.notes),
        table=read_table([page.picks for page in pages]),
    )


def read_status(pool: pb.Pool) -> Status:
    limited = pool.HasField("budget")
    return Status(
        samples=pool.samples,
        available=pool.available,
        pending=pool.pending,
        labeled=pool.labeled,
        excluded=pool.excluded,
        budget=pool.budget if limited else None,
        budget_left=pool.budget_left if limited else None,
        bytes=pool.bytes,
    )


def read_strategy(strategy: pb.Strategy) -> Strategy:
    options = dict(sorted(MessageToDict(strategy.options).items()))
    return Strategy(
        strategy.name, strategy.summary, list(strategy.needs), options, strategy.multilabel
    )
