"""The files of a data folder, which the server and a backup both write."""

import os
import sys
from pathlib import Path

LEDGER_FILE = "ledger.sqlite"
SEGMENTS_DIRECTORY = "segments"
SEGMENT_PATTERN = "[0-9a-f]" * 32 + ".arrow"


def sync(path: Path) -> None:
    """Puts a file, or a directory's list of files, on disk."""
    windows = sys.platform == "win32"
    if windows and path.is_dir():  # Windows can neither open one nor sync it
        return
    descriptor = os.open(path, os.O_RDWR if windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
