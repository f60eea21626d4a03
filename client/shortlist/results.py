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
    """The result of one selection."""

    name: str | None
    """None for a dry run."""
    strategy: str
    model: str | list[str] | None
    """The model or models that were named, or else read. Pass it back to repeat the selection."""
    embedding_source: str | None
    """The model whose embeddings were read; empty for the pool's own, None if not recorded."""
    seed: int
    unscored: int
    """How many candidates were left out for lack of an array that the strategy reads."""
    shortfall: str | None
    """Why the batch is shorter than asked, or None."""
    budget_left: int | None
    """Just after the selection. None when the pool has no limit."""
    notes: list[str]
    table: pa.Table = field(repr=False)
    """`id`, `score` and each metadata field, in pick order."""

    @property
    def ids(self) -> NDArray[Any]:
        return np.array(self.table["id"].to_numpy())

    @property
    def scores(self) -> NDArray[np.float64]:
        return np.array(self.table["score"].to_numpy(), np.float64)

    def __len__(self) -> int:
        return len(self.table)


@dataclass(frozen=True)
class Status:
    """A pool's counts. `budget` and `budget_left` are None when it has no limit."""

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
    name: str
    summary: str
    needs: list[str]
    options: dict[str, Any]
    """Each option with its default."""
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
