"""The ledger's lists of pools, models and segments. Callers hold the transaction."""

import json
from dataclasses import dataclass

from shortlist_server.store.ledger import Ledger
from shortlist_server.store.runs import Runs
from shortlist_server.store.segments import Segment
from shortlist_server.store.stack import Stack

Scalar = int | str
"""An id, a label or a class."""


@dataclass(frozen=True)
class PoolRecord:
    id: int
    name: str
    metric: str
    task: str


@dataclass(frozen=True)
class StoredModel:
    id: int
    name: str
    classes: tuple[Scalar, ...]
    members: int
    pushed_at: float
    named: bool
    """False if it was pushed without `classes`, which are then 0, 1, ..."""
    stack: Stack


def read_pools(ledger: Ledger) -> list[PoolRecord]:
    return [PoolRecord(*row) for row in ledger.run("SELECT id, name, metric, task FROM pools")]


def create_pool(
    ledger: Ledger, name: str, metric: str, task: str, budget: int | None
) -> PoolRecord:
    sql = "INSERT INTO pools (name, metric, task, budget) VALUES (?, ?, ?, ?)"
    ledger.run(sql, name, metric, task, budget)
    return PoolRecord(ledger.value("SELECT last_insert_rowid()"), name, metric, task)


class Manifest:
    def __init__(self, ledger: Ledger, pool: int) -> None:
        self._ledger = ledger
        self._pool = pool

    def delete_pool(self) -> None:
        self._ledger.run("DELETE FROM pools WHERE id = ?", self._pool)

    def ordinals_issued(self) -> int:
        return int(self._ledger.value("SELECT ordinals FROM pools WHERE id = ?", self._pool))

    def set_ordinals_issued(self, count: int) -> None:
        self._ledger.run("UPDATE pools SET ordinals = ? WHERE id = ?", count, self._pool)

    def ordinals_purged(self) -> int:
        return int(self._ledger.value("SELECT purged FROM pools WHERE id = ?", self._pool))

    def read_stack(self, model: int | None) -> Stack:
        rows = self._ledger.run(
            "SELECT file, runs, checksum FROM segments WHERE pool = ? AND model IS ?"
            " ORDER BY position, rowid",
            self._pool,
            model,
        )
        directory = self._ledger.segments_directory
        return Stack(tuple(Segment(directory / f, Runs.decode(r), check) for f, r, check in rows))

    def read_models(self) -> dict[str, StoredModel]:
        """Oldest first."""
        rows = self._ledger.run(
            "SELECT id, name, classes, members, pushed_at, named FROM models"
            " WHERE pool = ? ORDER BY id",
            self._pool,
        )
        return {
            name: StoredModel(
                n, name, tuple(json.loads(classes)), size, at, bool(named), self.read_stack(n)
            )
            for n, name, classes, size, at, named in rows
        }

    def save_model(self, model: StoredModel) -> int:
        """Inserts a model whose id is 0, or else updates it. Returns the id."""
        values = (json.dumps(model.classes), model.members, model.pushed_at, model.named)
        if model.id:
            sql = (
                "UPDATE models SET classes = ?, members = ?, pushed_at = ?, named = ? WHERE id = ?"
            )
            self._ledger.run(sql, *values, model.id)
            return model.id
        sql = (
            "INSERT INTO models (classes, members, pushed_at, named, pool, name)"
            " VALUES (?, ?, ?, ?, ?, ?)"
        )
        self._ledger.run(sql, *values, self._pool, model.name)
        return int(self._ledger.value("SELECT last_insert_rowid()"))

    def delete_model(self, model: StoredModel) -> None:
        self._ledger.run("DELETE FROM models WHERE id = ?", model.id)

    def add_segment(
        self, model: int | None, segment: Segment, after: Segment | None = None
    ) -> None:
        """Lists a durable segment as the newest, or else right after another."""
        if after:
            position = self._ledger.value(
                "SELECT position FROM segments WHERE file = ?", after.path.name
            )
        else:
            position = self._ledger.value(
                "SELECT coalesce(max(position), 0) + 1 FROM segments WHERE pool = ? AND model IS ?",
                self._pool,
                model,
            )
        segment.keep()  # a commit that reports failure may still have happened
        self._ledger.run(
            "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)",
            segment.path.name,
            self._pool,
            model,
            position,
            segment.runs.encode(),
            segment.checksum,
        )

    def remove_segments(self, segments: list[Segment]) -> None:
        names = ((segment.path.name,) for segment in segments)
        self._ledger.run_each("DELETE FROM segments WHERE file = ?", names)
