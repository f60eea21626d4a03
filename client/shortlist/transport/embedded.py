"""Finds the server that holds a folder, or starts one, and keeps it alive.

Each client keeps a socket to the server open, called its lifeline. A server started here ends when
its last lifeline closes, which also happens if the client dies.
"""

import contextlib
import os
import socket
import subprocess
import threading
import time
import weakref
from pathlib import Path

from shortlist.errors import Unavailable
from shortlist.program import SERVER_COMMAND, require_unix
from shortlist.wire import lifeline

_START_SECONDS = 120.0
_STOP_SECONDS = 20.0

_lifelines: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _drop_lifelines() -> None:
    """A forked child, such as a DataLoader worker, must not keep the server alive."""
    for line in list(_lifelines):
        line.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_lifelines)


class Embedded:
    def __init__(self, folder: Path) -> None:
        require_unix()
        self._folder = folder
        self._lifeline: socket.socket | None = None
        self._address = ""
        self._started: subprocess.Popen[bytes] | None = None

    def address(self) -> str:
        if not self._attached():
            try:
                self._attach_or_start()
            except OSError as error:
                raise Unavailable(
                    f"cannot use {self._folder} as a data folder: {error}. "
                    "Name a folder that you may write to."
                ) from None
        return self._address

    def close(self) -> None:
        if self._lifeline and self._attached():
            with contextlib.suppress(OSError), self._lifeline as line:
                line.settimeout(_STOP_SECONDS)
                line.shutdown(socket.SHUT_WR)
                if line.recv(1) == lifeline.LAST:
                    line.settimeout(_START_SECONDS)
                    line.recv(1)
                    if self._started:
                        self._started.wait()

    def _attached(self) -> bool:
        if self._lifeline is None:
            return False
        try:
            self._lifeline.recv(1)  # the server sends nothing more until it ends
        except BlockingIOError:
            return True
        except OSError:
            pass
        self._lifeline.close()
        return False

    def _attach_or_start(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lifeline.refuse_foreign_files(self._folder)
        give_up, process = time.monotonic() + _START_SECONDS, None
        while not self._attach():
            if time.monotonic() > give_up:
                raise Unavailable(
                    f"no server for {self._folder} answered in {_START_SECONDS:g} seconds. If one "
                    "in another container holds the folder, use shortlist.connect(address)."
                )
            # Another server may hold the folder while it starts or stops. In case it is stopping,
            # keep starting ours.
            if process is None or process.returncode in (0, lifeline.EXIT_FOLDER_IN_USE):
                time.sleep(0.2 if process else 0)
                process = self._start()
            elif process.returncode is not None:
                log = self._folder / lifeline.LOG_FILE
                reason = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise Unavailable(f"the server did not start: {reason} (more in {log})")
            time.sleep(0.01)
        self._started = process

    def _start(self) -> subprocess.Popen[bytes]:
        # Make the lock file first. Without it, the log of a server that failed early would look
        # like someone else's file to `refuse_foreign_files`.
        for name in (lifeline.LOCK_FILE, lifeline.LOG_FILE):
            (self._folder / name).touch(0o600)
        with (self._folder / lifeline.LOG_FILE).open("ab") as log:
            process = subprocess.Popen(
                [*SERVER_COMMAND, "--data", str(self._folder), "--embedded"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C in one client must not stop the others' server
            )
        threading.Thread(target=process.wait, daemon=True).start()
        return process

    def _attach(self) -> bool:
        line = socket.socket(socket.AF_UNIX)
        _lifelines.add(line)
        with contextlib.suppress(FileNotFoundError, ConnectionError, TimeoutError):
            sockets = Path((self._folder / lifeline.ADDRESS_FILE).read_text())
            # After a crash someone else could have made a directory of the recorded name.
            if sockets.stat().st_uid in (os.geteuid(), self._folder.stat().st_uid):
                expected = lifeline.greeting(self._folder)
                line.settimeout(5)
                line.connect(str(sockets / lifeline.LIFELINE_SOCKET))
                if line.recv(len(expected)) == expected:
                    line.setblocking(False)
                    self._lifeline, self._address = line, f"unix:{sockets / lifeline.RPC_SOCKET}"
                    return True
        line.close()
        return False
