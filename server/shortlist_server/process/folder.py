"""Taking hold of a data folder."""

import contextlib
import fcntl
import os
from pathlib import Path

from shortlist.wire import layout, lifeline

_LEDGER_FILES = {layout.LEDGER_FILE + ending for ending in ("", "-wal", "-shm")}
_OURS = {layout.SEGMENTS_DIRECTORY, lifeline.LOCK_FILE, lifeline.ADDRESS_FILE, lifeline.LOG_FILE}


def hold(folder: Path) -> None:
    """Until the process ends. Raises BlockingIOError if another process has it."""
    os.umask(0o077)
    folder.mkdir(parents=True, exist_ok=True)
    lifeline.refuse_foreign_files(folder)
    lock = os.open(folder / lifeline.LOCK_FILE, os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def make_private(folder: Path) -> None:
    """A copy or a restore may have opened it to others. What is not ours keeps its mode."""
    entries = list(folder.iterdir())
    ours = [entry for entry in entries if entry.name in _OURS | _LEDGER_FILES]
    for path in ours + [folder] * (len(ours) == len(entries)):
        with contextlib.suppress(PermissionError):  # a volume may belong to the cluster
            path.chmod(path.stat().st_mode & 0o700)
