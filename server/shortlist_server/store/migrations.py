"""Brings a folder of an older format up to date, one transaction for each step."""

import contextlib
import json

import numpy as np

from shortlist.errors import Damaged
from shortlist_server.store.ledger import FORMAT, Ledger
from shortlist_server.store.manifest import Manifest, read_pools
from shortlist_server.store.marks import HANDED_OUT


def migrate(ledger: Ledger) -> None:
    for version in range(ledger.value("PRAGMA user_version"), FORMAT):
        with ledger.transaction():
            _STEPS[version](ledger)
            ledger.run(f"PRAGMA user_version = {version + 1}")


def _ids_beside_labels(ledger: Ledger) -> None:
    ledger.run("ALTER TABLE marks ADD COLUMN id TEXT")
    ledger.run("ALTER TABLE pools ADD COLUMN refunded INTEGER NOT NULL DEFAULT 0")
    ledger.run(f"UPDATE pools SET refunded = {HANDED_OUT} - spent")
    for pool in read_pools(ledger):
        found = ledger.run("SELECT ordinal FROM marks WHERE pool = ? AND label NOT NULL", pool.id)
        if not (rows := [row for (row,) in found]):
            continue
        with contextlib.suppress(Damaged):  # that pool says so when it is read
            ids = Manifest(ledger, pool.id).read_stack(None).columns["id"].read(np.array(rows))
            ledger.run_each(
                "UPDATE marks SET id = ? WHERE pool = ? AND ordinal = ?",
                ((json.dumps(id), pool.id, r) for id, r in zip(ids.to_pylist(), rows, strict=True)),
            )


_STEPS = {1: _ids_beside_labels}
