"""What a server and the processes that opened its folder say to each other.

The file ADDRESS_FILE in the folder names a private directory with two sockets. A client connects
to LIFELINE_SOCKET, reads the server's greeting, and keeps the connection while it uses RPC_SOCKET.
To leave it shuts down its sending side, and waits for the server to close the other: at once if
the server goes on, or else, after the byte LAST, as the server's process ends.
"""

import contextlib
import re
from pathlib import Path

from shortlist.errors import InvalidInput
from shortlist.wire.layout import LEDGER_FILE, SEGMENT_PATTERN, SEGMENTS_DIRECTORY

LOCK_FILE = "lock"
ADDRESS_FILE = "address"
LOG_FILE = "server.log"
LIFELINE_SOCKET = "lifeline"
RPC_SOCKET = "rpc"
SOCKETS_PREFIX = "shortlist-"
LAST = b"!"
EXIT_FOLDER_IN_USE = 3
# A power cut can leave it empty.
_ADDRESS = rf"(/.*{SOCKETS_PREFIX}\w{{8}})?".encode()


def refuse_foreign_files(folder: Path) -> None:
    """Raises if one of the names that a server uses is taken by something that none made."""
    address, lock, log = (folder / name for name in (ADDRESS_FILE, LOCK_FILE, LOG_FILE))
    segments, foreign = folder / SEGMENTS_DIRECTORY, []
    with contextlib.suppress(FileNotFoundError):  # a server that stops deletes it
        if address.is_dir() or not re.fullmatch(_ADDRESS, address.read_bytes()):
            foreign.append(address)
    if not (folder / LEDGER_FILE).exists():
        # A first start makes an empty lock before anything else.
        if lock.is_dir() or (lock.exists() and lock.stat().st_size):
            foreign.append(lock)
        if log.exists() and log.stat().st_size and not lock.exists():
            foreign.append(log)
        if segments.is_file() or set(segments.glob("*")) - set(segments.glob(SEGMENT_PATTERN)):
            foreign.append(segments)
    if foreign:
        raise InvalidInput(
            f"{foreign[0]} is not shortlist's, but a data folder needs that name. Use a folder of "
            "its own, such as a new one inside this one."
        )


def greeting(folder: Path) -> bytes:
    """Tells a folder from a copy of it, whose ADDRESS_FILE leads to the original's server."""
    lock = (folder / LOCK_FILE).stat()
    return f"{lock.st_dev:020}:{lock.st_ino:020}".encode()
