"""The ledger's record of each sample's state and label, and of the budget that they move.

Callers hold the transaction.
"""

import json
import time
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortlist_index.arrays import Ints
from shortlist_server.store.ledger import Ledger

_THESE = "pool = ? AND ordinal IN (SELECT value FROM json_each(?))"


class State(IntEnum):
    AVAILABLE = 0
    PENDING = 1
    LABELED = 2
    EXCLUDED = 3
    DELETED = 4


@dataclass(frozen=True)
class Details:
    """One entry for each row asked for; None where there is nothing."""

    labels: list[Any]
    labeled_at: list[float | None]
    batches: list[str | None]


class Marks:
    def __init__(self, ledger: Ledger, pool: int) -> None:
        self._ledger = ledger
        self._pool = pool

    def read_states(self, size: int) -> NDArray[np.uint8]:
        rows = self._ledger.run("SELECT ordinal, state FROM marks WHERE pool = ?", self._pool)
        ordinals, marked = np.array(rows, np.int64).reshape(-1, 2).T
        states = np.zeros(size, np.uint8)
        states[ordinals] = marked
        return states

    def details(self, rows: Ints) -> Details:
        found = self._ledger.run(
            "SELECT asked.key, coalesce(label, 'null'), labeled_at, batches.name"
            " FROM json_each(?) AS asked CROSS JOIN marks"
            " ON marks.pool = ? AND ordinal = asked.value"
            " LEFT JOIN batches ON batches.id = batch",
            _listed(rows),
            self._pool,
        )
        details = Details([None] * len(rows), [None] * len(rows), [None] * len(rows))
        labels = json.loads(f"[{','.join(row[1] for row in found)}]")
        for (place, _, labeled_at, batch), label in zip(found, labels, strict=True):
            details.labels[place] = label
            details.labeled_at[place] = labeled_at
            details.batches[place] = batch
        return details

    def with_details(self) -> Ints:
        sql = "SELECT ordinal FROM marks WHERE pool = ? AND coalesce(label, batch) IS NOT NULL"
        return _ordinals(self._ledger.run(sql, self._pool))

    def any_label(self) -> Any:
        """A stored label that shows their type, or None."""
        sql = (
            "SELECT label FROM marks INDEXED BY marks_with_labels"
            " WHERE pool = ? AND label != '[]' LIMIT 1"
        )
        return json.loads(self._ledger.value(sql, self._pool) or "null")

    def last_handed_out_by(self, batch: int) -> Ints:
        sql = "SELECT ordinal FROM marks WHERE pool = ? AND batch = ? ORDER BY ordinal"
        return _ordinals(self._ledger.run(sql, self._pool, batch))

    def expired(self) -> Ints:
        sql = (
            "SELECT ordinal FROM marks INDEXED BY marks_by_expiry"
            " WHERE pool = ? AND expires_at <= ?"
        )
        return _ordinals(self._ledger.run(sql, self._pool, time.time()))

    def budget(self) -> tuple[int | None, int | None]:
        """The total and what is left, or two Nones."""
        sql = "SELECT budget, budget - spent FROM pools WHERE id = ?"
        total, left = self._ledger.run(sql, self._pool)[0]
        return total, left

    def set_budget(self, budget: int | None) -> None:
        self._ledger.run("UPDATE pools SET budget = ? WHERE id = ?", budget, self._pool)

    def labels_changed_at(self) -> float:
        return float(self._ledger.value("SELECT labeled_at FROM pools WHERE id = ?", self._pool))

    def handed_out_and_labeled_since(self, moment: float) -> int:
        sql = "SELECT count(batch) FROM marks WHERE pool = ? AND labeled_at > ?"
        return int(self._ledger.value(sql, self._pool, moment))

    def hand_out(self, rows: Ints, batch: int, expires_at: float | None) -> None:
        self._set(rows, State.PENDING, batch=batch, refunded=0, expires_at=expires_at)
        self._charge(len(rows))

    def refund(self, rows: Ints) -> None:
        self._set(rows, State.AVAILABLE, refunded=1)
        self._charge(-len(rows))

    def set_state(self, rows: Ints, state: State) -> None:
        self._set(rows, state)

    def drop_labels(self, rows: Ints, state: State) -> None:
        self._set(rows, state, label=None, labeled_at=None)

    def set_labels(self, rows: Ints, labels: list[Any]) -> None:
        """Charges for those that were refunded. Excluded samples stay excluded."""
        sql = f"SELECT count(*) FROM marks WHERE {_THESE} AND refunded"
        self._charge(self._ledger.value(sql, self._pool, _listed(rows)))
        now = time.time()
        self._ledger.run_each(
            "INSERT INTO marks (pool, ordinal, state, label, labeled_at)"
            f" VALUES (?, ?, {State.LABELED}, ?, ?) ON CONFLICT (pool, ordinal) DO UPDATE SET"
            f" state = max(state, {State.LABELED}), label = excluded.label,"
            " labeled_at = excluded.labeled_at, refunded = 0, expires_at = NULL",
            (
                (self._pool, row, json.dumps(label), now)
                for row, label in zip(rows.tolist(), labels, strict=True)
            ),
        )
        self.note_labels_changed()

    def note_labels_changed(self) -> None:
        self._ledger.run("UPDATE pools SET labeled_at = ? WHERE id = ?", time.time(), self._pool)

    def _charge(self, labels: int) -> None:
        self._ledger.run("UPDATE pools SET spent = spent + ? WHERE id = ?", labels, self._pool)

    def _set(self, rows: Ints, state: State, **fields: Any) -> None:
        fields = {"state": int(state), "expires_at": None, **fields}
        self._ledger.run(
            f"INSERT INTO marks (pool, ordinal, {', '.join(fields)})"
            f" SELECT ?, value{', ?' * len(fields)} FROM json_each(?) WHERE true"
            " ON CONFLICT (pool, ordinal) DO UPDATE SET "
            + ", ".join(f"{name} = excluded.{name}" for name in fields),
            self._pool,
            *fields.values(),
            _listed(rows),
        )


def _listed(rows: Ints) -> str:
    return json.dumps(rows.tolist())


def _ordinals(rows: list[Any]) -> Ints:
    return np.array(rows, np.int64).reshape(-1)
