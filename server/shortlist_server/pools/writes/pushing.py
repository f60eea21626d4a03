"""`push`: stores a model, or one rank's part of it."""

from dataclasses import dataclass, replace

import numpy as np

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist_index.backend import Ints
from shortlist_server.acquisition import PROXY
from shortlist_server.pools.state import Pool, checks
from shortlist_server.pools.writes.barriers import Barriers, RankPart
from shortlist_server.pools.writes.outputs import Outputs, checked_outputs
from shortlist_server.pools.writes.publishing import ModelLayout, check_fits, publish
from shortlist_server.pools.writes.staging import Staging, layout_of
from shortlist_server.store import Columns


@dataclass(frozen=True)
class _CheckedChunk:
    rows: Ints
    columns: Columns
    shape: ModelLayout


class Push:
    """The `Draft` of one `push`."""

    def __init__(
        self,
        pool: Pool,
        barriers: Barriers,
        name: str,
        if_exists: str,
        part: tuple[int, int] | None,
    ) -> None:
        checks.check_name(name, "the model's name")
        if name == PROXY:
            raise InvalidInput(f"the model name {PROXY!r} is reserved. Use another.")
        checks.check_choice(if_exists, "if_exists", ("error", "append", "replace"))
        if part:
            checks.check_range(part[1], "world_size", 1, limits.WORLD_SIZE)
            checks.check_range(part[0], "rank", 0, part[1] - 1)
        self._pool = pool
        self._barriers = barriers
        self._name = name
        self._if_exists = if_exists
        self._part = part
        self._staging = Staging(pool)
        self._rows: list[Ints] = []
        self._shape: ModelLayout | None = None
        self._waiting_as = ""

    def prepare(self, chunk_rows: Outputs) -> _CheckedChunk | None:
        ids = checks.checked_ids(chunk_rows.ids)
        columns, classes = checked_outputs(replace(chunk_rows, ids=ids), self._pool)
        named = chunk_rows.classes is not None
        shape = (
            ModelLayout(classes, chunk_rows.members, layout_of(columns), named) if columns else None
        )
        contents = self._pool.contents()
        check_fits(contents, self._name, self._if_exists, shape)
        return _CheckedChunk(contents.rows_of(ids), columns, shape) if shape else None

    def append(self, prepared: _CheckedChunk | None) -> None:
        if prepared:
            self._shape = self._shape or prepared.shape
            if prepared.shape != self._shape:
                raise InvalidInput(
                    f"a chunk has {prepared.shape}, but the first had {self._shape}."
                )
            self._staging.append(prepared.columns)
            self._rows.append(prepared.rows)

    def commit(self, request_key: str) -> int | None:
        if self._waiting_as:
            return self._barriers.poll(self._pool, request_key)
        rows = np.concatenate([*self._rows, np.zeros(0, np.int64)])
        segment = self._staging.finish(rows)[0] if self._shape else None
        self._rows = []
        if self._part:
            self._waiting_as = request_key
            where = (self._pool, request_key, self._name, self._if_exists)
            self._barriers.arrive(RankPart(*where, *self._part, self._shape, segment))
            return self._barriers.poll(self._pool, request_key)
        if segment and len(segment.runs) < len(rows):
            repeated = np.flatnonzero(np.bincount(rows) > 1)
            first = self._pool.contents().ids(repeated[:1])[0]
            raise InvalidInput(
                f"{len(repeated):,} ids come more than once (first: "
                f"{first.as_py()!r}). Give each sample one row."
            )
        staged = [segment] if segment else []
        return publish(self._pool, self._name, self._if_exists, self._shape, staged, [request_key])

    def discard(self) -> None:
        self._staging.discard()
        self._barriers.withdraw(self._waiting_as)
