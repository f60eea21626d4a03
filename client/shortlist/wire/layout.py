"""The files of a data folder, which the server and a backup both write."""

import os
from pathlib import Path

LEDGER_FILE = "ledger.sqlite"
SEGMENTS_DIRECTORY = "segments"
SEGMENT_PATTERN = "[0-9a-f]" * 32 + ".arrow"


def sync(path: Path) -> None:
    """Puts a file, or a directory's list of files, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
