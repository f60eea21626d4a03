"""Reading a pool's labels for a job, as they were when the job began."""

import json
import math
from typing import Any

from shortlist_index.backend import Ints
from shortlist_server.store.ledger import Ledger


class FrozenLabels:
    """Reading them all at the start would slow every job, and most need none.

    So they are read on demand, and a write that changes one first hands over the old value.
    The other methods only check a model against the labels, and use the latest.
    """

    def __init__(self, ledger: Ledger, pool: int) -> None:
        self._ledger = ledger
        self._pool = pool
        self._earlier: dict[int, Any] = {}

    def preserve(self, labels: dict[int, Any]) -> None:
        self._earlier = labels | self._earlier

    def of(self, rows: Ints) -> list[Any]:
        """For rows that were labeled then."""
        found = read_labels(self._ledger, self._pool, rows) | self._earlier
        return [found[row] for row in rows.tolist()]

    def example(self) -> Any:
        """A stored label that shows their type, or None."""
        return any_label(self._ledger, self._pool)

    def outside(self, classes: int) -> Any:
        """A stored class that is not one of the integers below `classes`, or None."""
        sql = (
            "SELECT name.value FROM (SELECT DISTINCT label FROM marks INDEXED BY marks_with_labels"
            " WHERE pool = ? AND label != '[]'), json_each(label) AS name"
            " WHERE name.type != 'integer' OR name.value NOT BETWEEN 0 AND ? LIMIT 1"
        )
        return self._ledger.value(sql, self._pool, classes - 1)

    def unseen_at(self, moment: float) -> int:
        """How many labels a model that was pushed at that moment cannot have been trained on.

        A team may push its model first, and then store the labels that trained it. So in a pool
        with no earlier label, those that come before the next batch, and not through one, count as
        seen.
        """
        sql = "SELECT min(labeled_at) FROM marks WHERE pool = ?"
        since = moment
        if (self._ledger.value(sql, self._pool) or moment) > moment:
            sql = "SELECT min(created_at) FROM batches WHERE pool = ? AND created_at > ?"
            since = self._ledger.value(sql, self._pool, moment) or math.inf
        sql = (
            "SELECT count(*) FROM marks WHERE pool = ? AND labeled_at > ?"
            " AND (batch NOT NULL OR labeled_at > ?)"
        )
        return int(self._ledger.value(sql, self._pool, moment, since))


def any_label(ledger: Ledger, pool: int) -> Any:
    sql = "SELECT label FROM marks INDEXED BY marks_with_labels WHERE pool = ? AND label != '[]'"
    return json.loads(ledger.value(f"{sql} LIMIT 1", pool) or "null")


def read_labels(ledger: Ledger, pool: int, rows: Ints) -> dict[int, Any]:
    """Of those rows that have one."""
    found = ledger.run(
        "SELECT ordinal, label FROM marks WHERE pool = ? AND label NOT NULL"
        " AND ordinal IN (SELECT value FROM json_each(?))",
        pool,
        json.dumps(rows.tolist()),
    )
    labels = json.loads(f"[{','.join(label for _, label in found)}]")
    return dict(zip((row for row, _ in found), labels, strict=True))
