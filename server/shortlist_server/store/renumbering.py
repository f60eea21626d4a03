"""Closes the gaps that deleted samples leave in a pool's ordinals.

Some arrays have an entry for every ordinal, so the gaps cost time and memory. Running calls hold
ordinals too, which is why this happens only as the server starts. Samples keep their order, and no
segment's file changes.
"""

import numpy as np

from shortlist_server.store.ledger import Ledger
from shortlist_server.store.manifest import Manifest
from shortlist_server.store.runs import Runs


def renumber_if_sparse(ledger: Ledger, pool: int) -> None:
    """Does it, in one transaction, if most of the pool's ordinals are gaps."""
    manifest = Manifest(ledger, pool)
    issued, purged = manifest.ordinals_issued(), manifest.ordinals_purged()
    if 2 * purged <= issued:
        return
    stacks = [
        manifest.read_stack(None),
        *(model.stack for model in manifest.read_models().values()),
    ]
    marked = [row for (row,) in ledger.run("SELECT ordinal FROM marks WHERE pool = ?", pool)]
    kept = np.unique(np.concatenate([np.array(marked, np.int64), *(s.ordinals() for s in stacks)]))

    with ledger.transaction():
        for segment in (segment for stack in stacks for segment in stack.segments):
            runs = Runs.of(np.searchsorted(kept, segment.runs.ordinals())).encode()
            ledger.run("UPDATE segments SET runs = ? WHERE file = ?", runs, segment.path.name)
        marked.sort()  # each then moves down, to a place that is already free
        ledger.run_each(
            "UPDATE marks SET ordinal = ? WHERE pool = ? AND ordinal = ?",
            (
                (new, pool, old)
                for new, old in zip(np.searchsorted(kept, marked).tolist(), marked, strict=True)
            ),
        )
        ends = np.append(kept, issued)
        for batch, listed in ledger.run("SELECT id, ordinals FROM batches WHERE pool = ?", pool):
            old = np.frombuffer(listed, "<i8")
            new = np.searchsorted(kept, old)
            rows = np.where(ends[new] == old, new, -1).astype("<i8")
            ledger.run("UPDATE batches SET ordinals = ? WHERE id = ?", rows.tobytes(), batch)
        sql = "UPDATE pools SET ordinals = ?, purged = ? WHERE id = ?"
        ledger.run(sql, len(kept), max(0, purged - (issued - len(kept))), pool)
