"""The SQLite file that says what a data folder holds. A write exists once it commits here."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shortlist.errors import ServerError
from shortlist_server.store.segments import SEGMENT_PATTERN, sync

FORMAT = 1
LEDGER_FILE = "ledger.sqlite"
SEGMENTS_DIRECTORY = "segments"
_REMEMBER_SECONDS = 24 * 3600


class Ledger:
    """One connection behind one lock: older SQLite can corrupt a WAL that two connections write."""

    def __init__(self, folder: Path) -> None:
        self.segments_directory = folder / SEGMENTS_DIRECTORY
        self._lock = threading.RLock()
        self._db = sqlite3.connect(
            folder / LEDGER_FILE, isolation_level=None, check_same_thread=False
        )
        version = self.value("PRAGMA user_version")
        if version > FORMAT:
            raise ServerError(
                f"{folder} has data format {version}, and this release reads up to {FORMAT}. "
                "Upgrade shortlist."
            )
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "fullfsync=ON", "foreign_keys=ON"):
            self.run(f"PRAGMA {pragma}")
        if not version:
            self._create(folder)
        self._delete_orphans()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._db.execute("COMMIT")
            finally:
                self._db.rollback()

    def run(self, sql: str, *values: Any) -> list[Any]:
        """Values must be Python's own: SQLite binds NumPy scalars as blobs."""
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    def run_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._lock:
            self._db.executemany(sql, rows)

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def outcome(self, request_id: str) -> int | None:
        """What a finished write changed, or None if it has not been done."""
        changed: int | None = self.value("SELECT changed FROM requests WHERE id = ?", request_id)
        return changed

    def answer(self, request_id: str) -> bytes | None:
        answer: bytes | None = self.value("SELECT answer FROM requests WHERE id = ?", request_id)
        return answer

    def remember(self, request_id: str, changed: int, answer: bytes | None = None) -> None:
        if request_id:
            sql = "INSERT INTO requests VALUES (?, ?, ?, ?)"
            self.run(sql, request_id, changed, time.time(), answer)

    def forget_old_requests(self) -> None:
        self.run("DELETE FROM requests WHERE finished_at < ?", time.time() - _REMEMBER_SECONDS)

    def _create(self, folder: Path) -> None:
        if any(self.segments_directory.glob(SEGMENT_PATTERN)):
            raise ServerError(f"{folder} has segments, but its {LEDGER_FILE} is gone. Restore it.")
        self.segments_directory.mkdir(exist_ok=True)
        schema = Path(__file__).with_name("schema.sql").read_text()
        self._db.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT}; COMMIT;")
        sync(folder)
        sync(folder.parent)

    def _delete_orphans(self) -> None:
        listed = {file for (file,) in self.run("SELECT file FROM segments")}
        for path in self.segments_directory.glob(SEGMENT_PATTERN):
            if path.name not in listed:
                path.unlink()
