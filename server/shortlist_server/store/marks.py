"""The ledger's *marks*: each sample's state and label, and the budget that they move.

Callers hold the transaction.
"""

import json
import time
import weakref
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortlist_index.backend import Ints, Mask
from shortlist_server.store.labels import FrozenLabels, any_label, read_labels
from shortlist_server.store.ledger import Ledger

BATCH_SIZE = "coalesce((SELECT asked FROM streams WHERE batch = batches.id), length(ordinals) / 8)"
"""For a row of `batches`: how many samples it has handed out."""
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
        self._readers: weakref.WeakSet[FrozenLabels] = weakref.WeakSet()

    def read_states(self, size: int, stored: Ints) -> NDArray[np.uint8]:
        """`stored` are the ordinals that the segments of the pool's samples hold."""
        rows = self._ledger.run("SELECT ordinal, state FROM marks WHERE pool = ?", self._pool)
        ordinals, marked = np.array(rows, np.int64).reshape(-1, 2).T
        states = np.full(size, State.DELETED.value, np.uint8)
        states[stored[stored < size]] = State.AVAILABLE.value
        states[ordinals] = marked
        return states

    def purge(self, rows: Ints) -> None:
        """Removes the marks of deleted samples among `rows`, which no segment holds any more."""
        sql = f"DELETE FROM marks WHERE {_THESE} AND state = {State.DELETED}"
        self._ledger.run(sql, self._pool, _listed(rows))
        self._ledger.run("UPDATE pools SET purged = purged + changes() WHERE id = ?", self._pool)

    def tombstones(self) -> Ints:
        """The deleted samples that have not been purged."""
        sql = f"SELECT ordinal FROM marks WHERE pool = ? AND state = {State.DELETED}"
        return _ordinals(self._ledger.run(sql, self._pool))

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

    def recorded_ids(self) -> dict[int, Any]:
        """The ids that the ledger itself knows, by ordinal: those in a batch or with a label."""
        found: dict[int, Any] = {}
        sql = "SELECT ordinals, ids FROM batches WHERE pool = ?"
        for rows, ids in self._ledger.run(sql, self._pool):
            found.update(zip(np.frombuffer(rows, "<i8").tolist(), json.loads(ids), strict=True))
        found.pop(-1, None)
        sql = "SELECT ordinal, id FROM marks WHERE pool = ? AND id NOT NULL"
        return found | {row: json.loads(id) for row, id in self._ledger.run(sql, self._pool)}

    def faults(self) -> list[str]:
        spent = self._ledger.value("SELECT spent FROM pools WHERE id = ?", self._pool)
        sql = f"SELECT total(refunded), total({BATCH_SIZE}) FROM batches WHERE pool = ?"
        refunded, handed_out = map(int, self._ledger.run(sql, self._pool)[0])
        found = []
        if spent + refunded != handed_out:
            found.append(
                f"{spent:,} are spent and {refunded:,} refunded, but batches held {handed_out:,}"
            )
        for condition, most, fault in (
            (f"state = {State.PENDING}", spent, "are pending, which is more than was spent"),
            ("refunded", refunded, "are marked as refunded, which is more than were"),
            (f"state = {State.LABELED} AND label IS NULL", 0, "are labeled but have no label"),
            (
                f"label NOT NULL AND state NOT IN ({State.LABELED}, {State.EXCLUDED})",
                0,
                "have a stray label",
            ),
            (f"state = {State.PENDING} AND batch IS NULL", 0, "are pending but in no batch"),
        ):
            sql = f"SELECT count(*) FROM marks WHERE pool = ? AND {condition}"
            if (count := self._ledger.value(sql, self._pool)) > most:
                found.append(f"{count:,} samples {fault}")
        return found

    def any_label(self) -> Any:
        """A stored label that shows their type, or None."""
        return any_label(self._ledger, self._pool)

    def frozen_labels(self) -> FrozenLabels:
        """The labels as they are now. Call it while the pool is locked."""
        self._readers.add(labels := FrozenLabels(self._ledger, self._pool))
        return labels

    def last_handed_out_by(self, batch: int) -> Ints:
        sql = "SELECT ordinal FROM marks WHERE pool = ? AND batch = ? ORDER BY ordinal"
        return _ordinals(self._ledger.run(sql, self._pool, batch))

    def belong_to(self, batch: int, rows: Ints) -> Mask:
        """Which of these are pending in that batch, or were labeled through it."""
        sql = (
            f"SELECT ordinal FROM marks WHERE {_THESE} AND batch = ?"
            f" AND (state = {State.PENDING} OR label NOT NULL)"
        )
        return np.isin(rows, _ordinals(self._ledger.run(sql, self._pool, _listed(rows), batch)))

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

    def hand_out(self, rows: Ints, batch: int, expires_at: float | None) -> None:
        self._set(rows, State.PENDING, batch=batch, refunded=0, expires_at=expires_at)
        self._ledger.run("UPDATE pools SET spent = spent + ? WHERE id = ?", len(rows), self._pool)

    def refund(self, rows: Ints) -> None:
        self._set(rows, State.AVAILABLE, refunded=1)
        self._give_back(rows, 1)

    def set_state(self, rows: Ints, state: State) -> None:
        self._set(rows, state)

    def drop_labels(self, rows: Ints, state: State) -> None:
        self._preserve(rows)
        self._set(rows, state, label=None, labeled_at=None, id=None)

    def set_labels(self, rows: Ints, ids: list[Any], labels: list[Any]) -> None:
        """Charges for those that were refunded. Excluded samples stay excluded."""
        self._preserve(rows)
        self._give_back(rows, -1)
        now = time.time()
        self._ledger.run_each(
            "INSERT INTO marks (pool, ordinal, state, label, labeled_at, id)"
            f" VALUES (?, ?, {State.LABELED}, ?, ?, ?) ON CONFLICT (pool, ordinal) DO UPDATE SET"
            f" state = max(state, {State.LABELED}), label = excluded.label,"
            " labeled_at = excluded.labeled_at, refunded = 0, expires_at = NULL, id = excluded.id",
            (
                (self._pool, row, json.dumps(label), now, json.dumps(id))
                for row, id, label in zip(rows.tolist(), ids, labels, strict=True)
            ),
        )
        self.note_labels_changed()

    def note_labels_changed(self) -> None:
        self._ledger.run("UPDATE pools SET labeled_at = ? WHERE id = ?", time.time(), self._pool)

    def _preserve(self, rows: Ints) -> None:
        """Hands running jobs the labels that are about to change."""
        if readers := list(self._readers):
            current = read_labels(self._ledger, self._pool, rows)
            for reader in readers:
                reader.preserve(current)

    def _give_back(self, rows: Ints, sign: int) -> None:
        """Moves the budget for those of `rows` that are marked as refunded, batch by batch."""
        sql = f"SELECT batch, count(*) FROM marks WHERE {_THESE} AND refunded GROUP BY batch"
        for batch, count in self._ledger.run(sql, self._pool, _listed(rows)):
            amount = sign * count
            self._ledger.run("UPDATE pools SET spent = spent - ? WHERE id = ?", amount, self._pool)
            sql = "UPDATE batches SET refunded = refunded + ? WHERE id = ?"
            self._ledger.run(sql, amount, batch)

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
