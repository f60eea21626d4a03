"""Writes a server's backup into a new data folder."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from shortlist.errors import Damaged, InvalidInput, ServerError
from shortlist.progress import progress
from shortlist.transport.connection import Connection
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.layout import LEDGER_FILE, SEGMENT_PATTERN, SEGMENTS_DIRECTORY, sync


@dataclass
class _Copy:
    folder: Path
    bytes: int = 0

    def restart(self) -> None:
        """Empties the folder. A retried backup is of a later moment, so the two must not mix."""
        shutil.rmtree(self.folder)
        self.folder.mkdir(mode=0o700)
        (self.folder / SEGMENTS_DIRECTORY).mkdir(mode=0o700)
        self.bytes = 0

    def write(self, page: pb.BackupPage) -> None:
        if page.path != LEDGER_FILE and not fnmatchcase(
            page.path, f"{SEGMENTS_DIRECTORY}/{SEGMENT_PATTERN}"
        ):
            raise ServerError(f"backup: the server sent the unexpected file {page.path!r:.80}.")
        if page.first:
            self.restart()
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with open(os.open(self.folder / page.path, flags, 0o600), "wb") as file:
            self.bytes += file.write(page.data)


def back_up(connection: Connection, folder: Path) -> int:
    """Writes to a temporary folder, renames it once complete, and returns its size in bytes."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput(f"{folder} is not empty. Name a new folder for each backup.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    copy = _Copy(Path(tempfile.mkdtemp(".partial", f"{folder.name}.", folder.parent)))
    try:
        with progress("backup", None, "MB") as advance:

            def is_damaged(page: pb.BackupPage) -> bool:
                copy.write(page)
                advance(round(len(page.data) / 2**20))
                return page.damaged

            damaged = connection.call("Backup", pb.BackupRequest(), keep=is_damaged)
        for path in [*copy.folder.rglob("*"), copy.folder]:
            sync(path)
        if folder.exists():  # Windows cannot rename onto a folder, even an empty one
            folder.rmdir()
        copy.folder.rename(folder)
        sync(folder.parent)
    finally:
        shutil.rmtree(copy.folder, ignore_errors=True)
    if damaged:
        raise Damaged(
            f"backup: {folder} is written and holds every label, but {len(damaged):,} of its "
            f"segments were damaged on the server (first: {damaged[0].path}). Keep older backups, "
            "and run `shortlist check`."
        )
    return copy.bytes
