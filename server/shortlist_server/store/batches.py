"""The ledger's record of each selection."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortlist_index.backend import Floats, Ints
from shortlist_server.store.ledger import Ledger
from shortlist_server.store.manifest import Scalar
from shortlist_server.store.marks import BATCH_SIZE, State

STREAM = "stream"
"""The strategy of the record of a stream."""


@dataclass(frozen=True)
class Report:
    """What a batch says about itself."""

    strategy: str
    models: list[str]
    seed: int
    unscored: int
    shortfall: str
    budget_left: int | None
    notes: list[str]
    embedding_source: str | None = None


@dataclass(frozen=True)
class Batch:
    name: str
    arguments: dict[str, Any]
    report: Report
    rows: Ints
    scores: Floats
    ids: list[Scalar]
    id: int = 0


@dataclass(frozen=True)
class BatchSummary:
    name: str
    report: Report
    size: int
    refunded: int
    pending: int
    labeled: int
    created_at: float
    expires_at: float | None


class Batches:
    def __init__(self, ledger: Ledger, pool: int) -> None:
        self._ledger = ledger
        self._pool = pool

    def save(self, batch: Batch, created_at: float, expires_at: float | None) -> int:
        """The caller holds the transaction. Returns the batch's id."""
        self._ledger.run(
            "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            self._pool,
            batch.name,
            json.dumps(batch.arguments),
            json.dumps(vars(batch.report)),
            created_at,
            expires_at,
            batch.rows.astype("<i8").tobytes(),
            batch.scores.astype("<f8").tobytes(),
            json.dumps(batch.ids),
        )
        return int(self._ledger.value("SELECT last_insert_rowid()"))

    def delete(self, batch: Batch) -> None:
        self._ledger.run("DELETE FROM batches WHERE id = ?", batch.id)

    def find(self, name: str) -> Batch | None:
        found = self._ledger.run(
            "SELECT arguments, report, ordinals, scores, ids, id FROM batches"
            " WHERE pool = ? AND name = ?",
            self._pool,
            name,
        )
        if not found:
            return None
        arguments, report, rows, scores, ids, number = found[0]
        return Batch(
            name,
            json.loads(arguments),
            Report(**json.loads(report)),
            np.frombuffer(rows, "<i8"),
            np.frombuffer(scores, "<f8"),
            json.loads(ids),
            number,
        )

    def save_proxy(
        self, classes: list[Scalar], weights: NDArray[np.float32], training: str
    ) -> None:
        values = json.dumps(classes), weights.astype("<f4").tobytes(), training
        self._ledger.run("INSERT OR REPLACE INTO proxies VALUES (?, ?, ?, ?)", self._pool, *values)

    def proxy(self) -> tuple[list[Scalar], NDArray[np.float32], str] | None:
        sql = "SELECT classes, weights, training FROM proxies WHERE pool = ?"
        for listed, weights, training in self._ledger.run(sql, self._pool):
            classes = json.loads(listed)
            return classes, np.frombuffer(weights, "<f4").reshape(len(classes), -1), training
        return None

    def save_stream_state(
        self, batch: int, seen: int, asked: int, threshold: float, recent: list[float]
    ) -> None:
        values = seen, asked, threshold, np.array(recent, "<f8").tobytes()
        self._ledger.run("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, ?)", batch, *values)

    def stream_state(self, batch: int) -> dict[str, Any]:
        """Empty before the first offer."""
        sql = "SELECT seen, asked, threshold, recent FROM streams WHERE batch = ?"
        for seen, asked, threshold, recent in self._ledger.run(sql, batch):
            scores = np.frombuffer(recent, "<f8").tolist()
            return {"seen": seen, "asked": asked, "threshold": threshold, "recent": scores}
        return {}

    def summaries(self) -> list[BatchSummary]:
        rows = self._ledger.run(
            f"SELECT name, report, {BATCH_SIZE}, refunded, coalesce(pending, 0),"
            " coalesce(labeled, 0), created_at, expires_at FROM batches LEFT JOIN ("
            f"  SELECT batch, sum(state = {State.PENDING}) AS pending,"
            f"  sum(state = {State.LABELED}) AS labeled FROM marks WHERE pool = ? GROUP BY batch"
            " ) AS counts ON counts.batch = id WHERE pool = ? ORDER BY id",
            self._pool,
            self._pool,
        )
        return [BatchSummary(name, Report(**json.loads(r)), *rest) for name, r, *rest in rows]
