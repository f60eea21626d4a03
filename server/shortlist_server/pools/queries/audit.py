"""`check`: reads every segment again, and adds up the ledger."""

import threading
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from shortlist.errors import NotFound
from shortlist.wire.columns import TEXT
from shortlist.wire.layout import LEDGER_FILE, SEGMENTS_DIRECTORY
from shortlist_index.sharding import Stopped
from shortlist_server.pools.state import Catalog, Pool

_SCHEMA = pa.schema([(name, TEXT) for name in ("pool", "model", "file", "problem")])
Problem = tuple[str | None, str | None, str, str]


def check_folder(catalog: Catalog, stop: threading.Event) -> tuple[pa.RecordBatch, int]:
    """Also returns how many segments were read."""
    found: list[Problem] = [(None, None, LEDGER_FILE, fault) for fault in catalog.ledger.faults()]
    count = 0
    for pool in catalog.pools():
        with suppress(NotFound):  # deleted meanwhile
            found += [(pool.record.name, None, LEDGER_FILE, fault) for fault in _wrong_sums(pool)]
            for model, stack in pool.contents().stacks().items():
                for segment in stack.segments:
                    if stop.is_set():
                        raise Stopped
                    count += 1
                    if damage := segment.verify():
                        file = f"{SEGMENTS_DIRECTORY}/{segment.path.name}"
                        found.append((pool.record.name, model, file, damage))
    rows = [dict(zip(_SCHEMA.names, problem, strict=True)) for problem in found]
    return pa.RecordBatch.from_pylist(rows, _SCHEMA), count


def _wrong_sums(pool: Pool) -> Iterator[str]:
    with pool.locked() as contents:
        faults, tombstones = pool.marks.faults(), pool.marks.tombstones()
        purged = pool.manifest.ordinals_purged()
    yield from faults
    stored = np.zeros(len(contents.states), bool)
    ordinals = contents.samples.ordinals()
    stored[ordinals[ordinals < len(stored)]] = True
    stored[tombstones] = True
    if (lost := np.count_nonzero(~stored) - purged) > 0:
        yield f"{lost:,} samples are in no segment"
    if surplus := np.count_nonzero(ordinals >= len(stored)):
        yield f"{surplus:,} stored samples were never counted"
