"""The SQLite file that says what a data folder holds. A write exists once it commits here."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from shortlist.errors import LimitExceeded, ServerError
from shortlist.wire.layout import LEDGER_FILE, SEGMENT_PATTERN, SEGMENTS_DIRECTORY, sync

FORMAT = 3
_REMEMBER_SECONDS = 24 * 3600
_SPARE_BYTES = 8 << 20
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "fullfsync=ON",
    "foreign_keys=ON",
    f"journal_size_limit={_SPARE_BYTES}",
)


class Ledger:
    """One connection behind one lock: older SQLite can corrupt a WAL that two connections write."""

    def __init__(self, folder: Path, disk_reserve: int = 0) -> None:
        self._disk_reserve = disk_reserve
        self.segments_directory = folder / SEGMENTS_DIRECTORY
        self._lock = threading.RLock()
        self._path = folder / LEDGER_FILE
        self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        version = self.value("PRAGMA user_version")
        self._opened = self._path.stat()
        tables = {name for (name,) in self.run("SELECT name FROM sqlite_master")}
        if tables and not (version and {"pools", "segments"} <= tables):
            raise ServerError(f"{self._path} is another program's. Use another folder.")
        if version > FORMAT:
            raise ServerError(
                f"{folder} has data format {version}, and this release reads up to {FORMAT}. "
                "Upgrade shortlist."
            )
        for pragma in _PRAGMAS:
            self.run(f"PRAGMA {pragma}")
        if not version:
            self._create(folder)
        self._delete_orphans()

    def close(self) -> None:
        with self._lock:
            if self.in_place():  # SQLite deletes its log by name, which may now be another's
                self._db.close()

    def in_place(self) -> bool:
        """False once the folder has been deleted, moved, or replaced by a copy."""
        try:
            return os.path.samestat(self._path.stat(), self._opened)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def require_in_place(self) -> None:
        if not self.in_place():
            raise ServerError(
                "the data folder was deleted, moved or replaced while this server was using it, so "
                "nothing was stored. Close the service and open it again, or restart the server."
            )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.require_in_place()
                self._db.execute("COMMIT")
            finally:
                self._db.rollback()

    @contextmanager
    def copied_to(self, path: Path) -> Iterator[None]:
        """Writes the whole ledger there. Nothing commits until the block ends."""
        with self._lock:
            with closing(sqlite3.connect(path)) as copy:
                copy.execute("PRAGMA synchronous=OFF")
                self._db.backup(copy)
            yield

    def size(self) -> int:
        return int(self.value("PRAGMA page_count") * self.value("PRAGMA page_size"))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.segments_directory).free

    def check_room(self, segment_bytes: int) -> None:
        """Segments leave the last of the disk to the ledger, so that labels can still be stored."""
        self.require_in_place()
        if self.free_bytes() - segment_bytes < self._disk_reserve:
            raise LimitExceeded(
                f"the server's disk is full, but for {self._disk_reserve / 1e6:,.0f} MB kept for "
                "labels (--disk-reserve). Delete an old model, or enlarge the disk."
            )

    def shrink(self) -> None:
        """Gives back the pages of deleted rows, once they are most of the file."""
        with self._lock:
            unused = self.value("PRAGMA freelist_count") * self.value("PRAGMA page_size")
            if unused > max(self.size() // 2, _SPARE_BYTES // 8):
                self.run("VACUUM")
                self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def faults(self) -> list[str]:
        found = [text for (text,) in self.run("PRAGMA integrity_check(20)") if text != "ok"]
        orphans = {table for table, *_ in self.run("PRAGMA foreign_key_check")}
        return found + [f"rows of {table} belong to nothing" for table in sorted(orphans)]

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
