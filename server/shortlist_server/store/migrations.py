"""Brings a folder of an older format up to date, one transaction for each step."""

import contextlib
import json

import numpy as np

from shortlist.errors import Damaged
from shortlist_server.store.ledger import FORMAT, Ledger
from shortlist_server.store.manifest import Manifest, read_pools
from shortlist_server.store.marks import BATCH_SIZE, Marks


def migrate(ledger: Ledger) -> None:
    for version in range(ledger.value("PRAGMA user_version"), FORMAT):
        with ledger.transaction():
            _STEPS[version](ledger)
            ledger.run(f"PRAGMA user_version = {version + 1}")


def _ids_beside_labels(ledger: Ledger) -> None:
    ledger.run("ALTER TABLE marks ADD COLUMN id TEXT")
    ledger.run("ALTER TABLE pools ADD COLUMN refunded INTEGER NOT NULL DEFAULT 0")
    handed_out = f"(SELECT coalesce(sum({BATCH_SIZE}), 0) FROM batches WHERE pool = pools.id)"
    ledger.run(f"UPDATE pools SET refunded = {handed_out} - spent")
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


def _refunds_by_batch(ledger: Ledger) -> None:
    ledger.run("ALTER TABLE batches ADD COLUMN refunded INTEGER NOT NULL DEFAULT 0")
    ledger.run("ALTER TABLE proxies ADD COLUMN training TEXT NOT NULL DEFAULT ''")
    ledger.run("ALTER TABLE models ADD COLUMN named INTEGER NOT NULL DEFAULT 0")
    for model, listed in ledger.run("SELECT id, classes FROM models"):
        named = (classes := json.loads(listed)) != list(range(len(classes)))
        ledger.run("UPDATE models SET named = ? WHERE id = ?", named, model)

    # Format 2 knows a pool's total, and the refunds of each sample's last batch. The rest go to the
    # oldest batches that lost samples to later ones.
    for pool, total in ledger.run("SELECT id, refunded FROM pools"):
        sql = "SELECT batch, count(*), sum(refunded) FROM marks WHERE pool = ? GROUP BY batch"
        last = {batch: (kept, refunded) for batch, kept, refunded in ledger.run(sql, pool)}
        rest = max(0, total - sum(refunded for _, refunded in last.values()))
        sql = f"SELECT id, {BATCH_SIZE} FROM batches WHERE pool = ? ORDER BY id"
        for batch, size in ledger.run(sql, pool):
            kept, refunded = last.get(batch, (0, 0))
            share = min(rest, size - kept)
            ledger.run("UPDATE batches SET refunded = ? WHERE id = ?", refunded + share, batch)
            rest -= share

    ledger.run("ALTER TABLE pools RENAME COLUMN refunded TO purged")
    ledger.run("UPDATE pools SET purged = 0")
    for record in read_pools(ledger):
        marks, stored = Marks(ledger, record.id), Manifest(ledger, record.id).read_stack(None)
        marks.purge(np.setdiff1d(marks.tombstones(), stored.ordinals()))


_STEPS = {1: _ids_beside_labels, 2: _refunds_by_batch}
