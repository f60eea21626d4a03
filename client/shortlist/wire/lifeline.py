"""What a server and the processes that opened its folder say to each other.

The file ADDRESS_FILE in the folder names a private directory with two sockets. A client connects
to LIFELINE_SOCKET, reads the server's greeting, and keeps the connection while it uses RPC_SOCKET.
To leave it shuts down its sending side, and waits for the server to close the other: at once if
the server goes on, or else, after the byte LAST, as the server's process ends.
"""

from pathlib import Path

LOCK_FILE = "lock"
ADDRESS_FILE = "address"
LOG_FILE = "server.log"
LIFELINE_SOCKET = "lifeline"
RPC_SOCKET = "rpc"
LAST = b"!"
EXIT_FOLDER_IN_USE = 3


def greeting(folder: Path) -> bytes:
    """Tells a folder from a copy of it, whose ADDRESS_FILE leads to the original's server."""
    lock = (folder / LOCK_FILE).stat()
    return f"{lock.st_dev:020}:{lock.st_ino:020}".encode()
