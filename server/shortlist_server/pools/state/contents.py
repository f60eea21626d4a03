"""A pool's samples and models at one moment. A write replaces this, and never changes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist.errors import Damaged, InvalidInput, NotFound
from shortlist.wire.columns import TEXT
from shortlist_index.backend import Ints, Mask
from shortlist_server.hints import choices
from shortlist_server.pools.state.checks import key_kind
from shortlist_server.store import ID, IdIndex, Scalar, Stack, State, StoredModel, id_keys


@dataclass(frozen=True)
class Contents:
    states: NDArray[np.uint8]
    """By ordinal."""
    samples: Stack
    models: Mapping[str, StoredModel]
    """Oldest first."""
    index: IdIndex
    recorded_ids: Callable[[], dict[int, Scalar]]
    """The ids that the ledger itself knows. With them, labels outlive a damaged segment."""

    def rows_in(self, *states: State) -> Ints:
        mask = self.states == states[0].value
        for state in states[1:]:
            mask |= self.states == state.value
        return np.flatnonzero(mask)

    def deleted(self, rows: Ints) -> Mask:
        return np.asarray(self.states_of(rows) == State.DELETED.value)

    def states_of(self, rows: Ints) -> NDArray[np.uint8]:
        """A batch's record may have -1 for a sample that was deleted long ago."""
        states = np.full(len(rows), State.DELETED.value, np.uint8)
        states[rows >= 0] = self.states[rows[rows >= 0]]
        return states

    def with_state(self, rows: Ints, state: State) -> "Contents":
        states = self.states.copy()
        states[rows] = state.value
        return replace(self, states=states)

    def model(self, name: str, pool: str) -> StoredModel:
        if name not in self.models:
            raise NotFound(f"the pool {pool!r} has no model {name!r}. {choices(name, self.models)}")
        return self.models[name]

    def stacks(self) -> dict[str | None, Stack]:
        """Each model's stack by its name, and the samples' stack under None."""
        return {None: self.samples} | {name: model.stack for name, model in self.models.items()}

    def ids(self, rows: Ints) -> pa.Array:
        try:
            stored = self.samples.columns.get(ID)
            return stored.read(rows) if stored else pa.nulls(len(rows), pa.int64())
        except Damaged:
            known = self.recorded_ids()
            if not known.keys() >= set(rows.tolist()):
                raise
            text = isinstance(next(iter(known.values()), 0), str)
            return pa.array([known[row] for row in rows.tolist()], TEXT if text else pa.int64())

    def lookup(self, ids: pa.Array, keys: Ints) -> Ints:
        """Each id's ordinal, or -1."""
        try:
            stored = self.samples.columns.get(ID)
            if stored is None or not len(ids):
                return np.full(len(ids), -1)
            if ids.type != stored.type:
                raise InvalidInput(
                    f"these ids are {key_kind(ids.type)} (first: {ids[0].as_py()!r}), but the "
                    f"pool's are {key_kind(stored.type)}. Convert them."
                )
            return self.index.find(ids, keys, stored, self.deleted)
        except Damaged:
            live = self.states != State.DELETED.value
            known = {id: row for row, id in self.recorded_ids().items() if live[row]}
            if not known.keys() >= set(ids.to_pylist()):
                raise
            return np.array([known[id] for id in ids.to_pylist()], np.int64)

    def rows_of(self, ids: pa.Array) -> Ints:
        """For checked ids, all of which must be in the pool."""
        rows = self.lookup(ids, id_keys(ids))
        if len(unknown := np.flatnonzero(rows < 0)):
            raise NotFound(
                f"{len(unknown):,} of {len(ids):,} ids are not in the pool (first: "
                f"{ids[unknown[0]].as_py()!r}). Add them first, or leave them out."
            )
        return rows
