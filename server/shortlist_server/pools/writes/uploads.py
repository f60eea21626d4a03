"""Writes that arrive as numbered chunks: in any order, some twice, and perhaps never finished."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from shortlist.errors import InvalidInput, LimitExceeded, NotFound, UploadLost
from shortlist.wire import limits
from shortlist_server.pools.state import Pool, check_name

Prepared = TypeVar("Prepared")

_DROPPED_SECONDS = 60
_LOST = "the server has lost the earlier chunks of this write, most likely in a restart. Redo it."


@dataclass(frozen=True)
class Chunk:
    request_id: str
    number: int
    more: bool


class Draft(Protocol[Prepared]):
    """A write whose chunks are still arriving."""

    def prepare(self, chunk_rows: Any) -> Prepared:
        """Checks a chunk. Several may be prepared at once."""

    def append(self, prepared: Prepared) -> None:
        """Takes the chunks one at a time, in order."""

    def commit(self, request_key: str) -> int | None:
        """How many samples changed, or None while it waits for other parts."""

    def discard(self) -> None: ...


class _Upload(Generic[Prepared]):
    def __init__(self, call: str, draft: Draft[Prepared]) -> None:
        self.call = call
        self.draft = draft
        self.lock = threading.Lock()
        self.appended = 0
        self.early: dict[int, Prepared] = {}
        self.dropped = False
        self.touched = time.monotonic()

    def accept(self, number: int, prepared: Prepared) -> None:
        if number >= self.appended + limits.CHUNKS_IN_FLIGHT:
            raise UploadLost(_LOST)
        if number >= self.appended:
            self.early[number] = prepared
        while self.appended in self.early:
            self.draft.append(self.early.pop(self.appended))
            self.appended += 1

    def drop(self) -> None:
        with self.lock:
            self.dropped = True
            self.early.clear()
            self.draft.discard()


class Uploads:
    def __init__(self, most: int, idle_seconds: float) -> None:
        self._most = most
        self._idle_seconds = idle_seconds
        self._lock = threading.Lock()
        self._open: dict[tuple[int, str], _Upload[Any]] = {}

    def receive(
        self,
        pool: Pool,
        call: str,
        chunk: Chunk,
        begin: Callable[[Pool], Draft[Any]],
        chunk_rows: Callable[[], Any],
    ) -> int | None:
        """Takes one chunk, and commits if it is the last. Returns as `Draft.commit` does."""
        check_name(chunk.request_id, "request_id")
        name, key = (pool.record.id, chunk.request_id), pool.request_key(call, chunk.request_id)
        if name not in self._open and (done := pool.ledger.outcome(key)) is not None:
            return done
        with self._lock:
            if name not in self._open and len(self._open) >= self._most and self._is_full(chunk):
                raise LimitExceeded(
                    f"{self._most:,} writes are unfinished, which is the limit (--max-uploads). "
                    "Try again when some have ended."
                )
            upload = self._open.get(name) or self._open.setdefault(name, _Upload(call, begin(pool)))
        if upload.call != call:
            raise InvalidInput(f"this request_id belongs to an unfinished {upload.call}.")
        upload.touched = time.monotonic()
        try:
            return self._advance(pool, upload, chunk, chunk_rows())
        except Exception as error:
            upload.drop()
            if not chunk.more:  # otherwise it stays, to swallow the chunks still in flight
                self._open.pop(name, None)
            if (done := pool.ledger.outcome(key)) is not None:
                return done  # a retry, which the first try's own result made invalid
            if isinstance(error, InvalidInput | NotFound) and (chunk.more or chunk.number):
                error.args = (f"{error} (Any counts are for chunk {chunk.number} of the write.)",)
            raise

    def heard_from(self, pool: Pool, request_id: str, finished: bool) -> None:
        if upload := self._open.get((pool.record.id, request_id)):
            upload.touched = time.monotonic()
            if finished:
                self._open.pop((pool.record.id, request_id), None)
                upload.drop()

    def abort(self, pool: Pool, request_id: str) -> None:
        if upload := self._open.get((pool.record.id, request_id)):
            upload.drop()

    def drop_idle(self) -> None:
        for name, upload in self._open.copy().items():
            if time.monotonic() - upload.touched > (
                _DROPPED_SECONDS if upload.dropped else self._idle_seconds
            ):
                self._open.pop(name, None)
                upload.drop()

    def drop_all(self) -> None:
        for upload in self._open.copy().values():
            if not upload.lock.locked():  # the next start deletes what is left
                upload.drop()

    def count(self) -> int:
        return sum(not upload.dropped for upload in self._open.copy().values())

    def _is_full(self, chunk: Chunk) -> bool:
        """A write of one chunk, such as a few labels, never stays open, so it is always let in."""
        return chunk.more and self.count() >= self._most

    def _advance(
        self, pool: Pool, upload: _Upload[Any], chunk: Chunk, chunk_rows: Any
    ) -> int | None:
        prepared = upload.draft.prepare(chunk_rows)
        with upload.lock:
            if not upload.dropped:
                upload.accept(chunk.number, prepared)
            if chunk.more:
                return 0
            key = pool.request_key(upload.call, chunk.request_id)
            changed = pool.ledger.outcome(key)
            if changed is None:
                if upload.dropped or upload.appended != chunk.number + 1:
                    raise UploadLost(_LOST)
                changed = upload.draft.commit(key)
        self.heard_from(pool, chunk.request_id, finished=changed is not None)
        return changed
