"""One pool: its contents, its part of the ledger, and the lock that keeps the two in step."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shortlist.errors import NotFound
from shortlist_index.arrays import tiles
from shortlist_server.pools.contents import ID, Contents
from shortlist_server.store.batches import Batches
from shortlist_server.store.ids import IdIndex, id_keys
from shortlist_server.store.ledger import Ledger
from shortlist_server.store.manifest import Manifest, PoolRecord
from shortlist_server.store.marks import Marks, State


@dataclass(frozen=True)
class Status:
    record: PoolRecord
    counts: dict[State, int]
    budget: int | None
    budget_left: int | None
    bytes: int
    id_type: str
    label_type: str


class Pool:
    def __init__(
        self, ledger: Ledger, record: PoolRecord, tidy: Callable[["Pool", bool], None]
    ) -> None:
        self.ledger = ledger
        self.record = record
        self.manifest = Manifest(ledger, record.id)
        self.marks = Marks(ledger, record.id)
        self.batches = Batches(ledger, record.id)
        self.adding = threading.RLock()
        """Held from looking up an add's ids until they have ordinals."""
        self.selecting = threading.Lock()
        self._tidy = tidy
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
            if self._depth == 0 and len(expired := self.marks.expired()):
                with self.ledger.transaction():
                    self.marks.refund(expired)
                self.replace(self._contents.with_state(expired, State.AVAILABLE))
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
        self._contents = contents

    def tidy_later(self, stale_rows: bool) -> None:
        """Has its segments merged in the background, and purged if rows may have gone stale."""
        self._tidy(self, stale_rows)

    def request_key(self, call: str, request_id: str) -> str:
        return request_id and f"{self.record.id}/{call}/{request_id}"

    def status(self) -> Status:
        with self.locked() as contents:
            (budget, left), label = self.marks.budget(), self.marks.any_label()
        counts = {state: int(np.count_nonzero(contents.states == state.value)) for state in State}
        size = contents.samples.bytes + sum(m.stack.bytes for m in contents.models.values())
        ids, label = (
            contents.samples.columns.get(ID),
            label[0] if isinstance(label, list) else label,
        )
        id_type = "" if ids is None else "integer" if ids.type == pa.int64() else "string"
        label_type = "" if label is None else "integer" if isinstance(label, int) else "string"
        return Status(self.record, counts, budget, left, size, id_type, label_type)

    def set_budget(self, request_id: str, budget: int | None) -> None:
        key = self.request_key("set_budget", request_id)
        with self.locked(), self.ledger.transaction():
            if self.ledger.outcome(key) is None:
                self.marks.set_budget(budget)
                self.ledger.remember(key, 0)

    def destroy(self, request_key: str) -> None:
        with self._lock:
            if self._contents:
                stacks = [
                    self._contents.samples,
                    *(m.stack for m in self._contents.models.values()),
                ]
            else:
                models = self.manifest.read_models().values()
                stacks = [self.manifest.read_stack(None), *(model.stack for model in models)]
            with self.ledger.transaction():
                self.manifest.delete_pool()
                self.ledger.remember(request_key, 0)
            self._deleted, self._contents = True, None
        for stack in stacks:
            stack.retire()

    def _load(self) -> Contents:
        states = self.marks.read_states(self.manifest.ordinals_issued())
        samples, rows = (
            self.manifest.read_stack(None),
            np.flatnonzero(states != State.DELETED.value),
        )
        keys = np.empty_like(rows)
        for tile in tiles(len(rows), 8):
            keys[tile] = id_keys(samples.columns[ID].read(rows[tile]))
        return Contents(
            states, samples, self.manifest.read_models(), IdIndex().with_added(keys, rows)
        )
