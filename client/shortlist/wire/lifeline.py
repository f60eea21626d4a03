"""How a process finds the server of a data folder, and tells it when it has finished.

A lifeline is a socket that a client keeps open for as long as it needs the server.

1. The folder's ADDRESS_FILE names a private directory with two sockets.
2. The client connects to LIFELINE_SOCKET and reads the server's greeting.
3. It keeps that connection open, and makes its calls on RPC_SOCKET.
4. To leave, it shuts down its sending side and waits for the server to close the other. A server
   that goes on does so at once. One that stops sends the byte LAST, and closes as its process ends.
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
# What ADDRESS_FILE may hold. A power cut can leave it empty.
_ADDRESS = rf"(/.*{SOCKETS_PREFIX}\w{{8}})?".encode()


def refuse_foreign_files(folder: Path) -> None:
    """Raises if the folder has someone else's file under a name that a server would write to."""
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
    """What a server first sends on a lifeline, to show which folder it holds.

    A copy of a folder has the same ADDRESS_FILE, which leads to the original's server. So the
    greeting is the lock file's device and inode, which a copy does not share.
    """
    lock = (folder / LOCK_FILE).stat()
    return f"{lock.st_dev:020}:{lock.st_ino:020}".encode()
