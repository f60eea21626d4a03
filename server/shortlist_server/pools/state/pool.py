"""One pool: its contents, its part of the ledger, and the lock that keeps the two in step."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shortlist.errors import Damaged, NotFound, ServerError
from shortlist_index.backend import tiles
from shortlist_server.pools.state.checks import check_budget
from shortlist_server.pools.state.contents import Contents
from shortlist_server.pools.state.turns import Turns
from shortlist_server.store import (
    ID,
    Batch,
    Batches,
    IdIndex,
    Ledger,
    Manifest,
    Marks,
    PoolRecord,
    SegmentWriter,
    State,
    id_keys,
)


@dataclass(frozen=True)
class Status:
    record: PoolRecord
    counts: dict[State, int]
    budget: int | None
    budget_left: int | None
    bytes: int
    damaged_segments: int
    id_type: str
    label_type: str


class Pool:
    def __init__(
        self,
        ledger: Ledger,
        record: PoolRecord,
        tidy: Callable[["Pool", bool], None],
        changed: threading.Event,
    ) -> None:
        self.ledger = ledger
        self.record = record
        self.manifest = Manifest(ledger, record.id)
        self.marks = Marks(ledger, record.id)
        self.batches = Batches(ledger, record.id)
        self.adding = threading.RLock()
        """Held from looking up an add's ids until they have ordinals."""
        self.selections = Turns()
        self._tidy = tidy
        self._changed = changed
        self._lock = threading.RLock()
        self._contents: Contents | None = None
        self._deleted = False
        self._depth = 0

    @property
    def cosine(self) -> bool:
        return self.record.metric == "cosine"

    @property
    def multilabel(self) -> bool:
        return self.record.task == "multilabel"

    @contextmanager
    def locked(self) -> Iterator[Contents]:
        """The contents, which agree with the ledger until the block ends. Keep it short."""
        with self._lock:
            if self._deleted:
                raise NotFound(f"the pool {self.record.name!r} has been deleted.")
            self._contents = self._contents or self._load()
            if self._depth == 0:
                self._expire(self._contents)
            self._depth += 1  # a block within a block must see the same contents
            try:
                yield self._contents
            finally:
                self._depth -= 1

    def contents(self) -> Contents:
        with self.locked() as contents:
            return contents

    def replace(self, contents: Contents) -> None:
        """Call while `locked`, once the ledger has committed."""
        if self._contents and contents.stacks() != self._contents.stacks():
            self._changed.set()
        self._contents = contents

    def batch(self, name: str) -> Batch:
        if batch := self.batches.find(name):
            return batch
        raise NotFound(f"the pool has no batch {name!r:.300}. batches() lists them.")

    def new_segment(self) -> SegmentWriter:
        return SegmentWriter(self.ledger.segments_directory, self.ledger.check_room)

    def tidy_later(self, stale_rows: bool) -> None:
        """Has its segments merged in the background, and purged if rows may have gone stale."""
        self._tidy(self, stale_rows)

    def request_key(self, call: str, request_id: str) -> str:
        return request_id and f"{self.record.id}/{call}/{request_id}"

    def status(self) -> Status:
        with self.locked() as contents:
            (budget, left), label = self.marks.budget(), self.marks.any_label()
        counts = {state: int(np.count_nonzero(contents.states == state.value)) for state in State}
        segments = [segment for stack in contents.stacks().values() for segment in stack.segments]
        label = label[0] if isinstance(label, list) else label
        integers = contents.ids(np.zeros(0, np.int64)).type == pa.int64()
        return Status(
            self.record,
            counts,
            budget,
            left,
            sum(segment.bytes for segment in segments),
            sum(bool(segment.damage) for segment in segments),
            "" if not contents.samples.segments else "integer" if integers else "string",
            "" if label is None else "integer" if isinstance(label, int) else "string",
        )

    def set_budget(self, request_id: str, budget: int | None) -> None:
        check_budget(budget)
        key = self.request_key("set_budget", request_id)
        with self.locked(), self.ledger.transaction():
            if self.ledger.outcome(key) is None:
                self.marks.set_budget(budget)
                self.ledger.remember(key, 0)

    def destroy(self, request_key: str) -> None:
        with self._lock:
            if self._contents:
                stacks = list(self._contents.stacks().values())
            else:
                models = self.manifest.read_models().values()
                stacks = [self.manifest.read_stack(None), *(model.stack for model in models)]
            with self.ledger.transaction():
                self.manifest.delete_pool()
                self.ledger.remember(request_key, 0)
            self._deleted, self._contents = True, None
        self._changed.set()
        for stack in stacks:
            stack.retire(self.ledger.in_place)

    def _expire(self, contents: Contents) -> None:
        if len(expired := self.marks.expired()):
            # On a full disk they stay pending a little longer, and the pool can still be read.
            with suppress(sqlite3.OperationalError, ServerError):
                with self.ledger.transaction():
                    self.marks.refund(expired)
                self.replace(contents.with_state(expired, State.AVAILABLE))

    def _load(self) -> Contents:
        samples, index = self.manifest.read_stack(None), IdIndex()
        states = self.marks.read_states(self.manifest.ordinals_issued(), samples.ordinals())
        rows = np.flatnonzero(states != State.DELETED.value)
        keys = np.empty_like(rows)
        with suppress(Damaged):  # each call that needs the file says so
            for tile in tiles(len(rows) if samples.segments else 0, 8):
                keys[tile] = id_keys(samples.columns[ID].read(rows[tile]))
            index = index.with_added(keys, rows, lambda some: np.zeros(len(some), bool))
        models = self.manifest.read_models()
        contents = Contents(states, samples, models, index, self.marks.recorded_ids)
        # The last process may have ended before it freed the disk.
        if len(rows) < len(states) or any(len(s.segments) > 1 for s in contents.stacks().values()):
            self.tidy_later(stale_rows=True)
        return contents
