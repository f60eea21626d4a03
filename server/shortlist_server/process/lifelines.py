"""Counts the processes that have the folder open. See `shortlist.wire.lifeline`."""

import contextlib
import selectors
import socket
import threading
import time
from pathlib import Path

from shortlist.wire import lifeline

_FIRST_CLIENT_SECONDS = 10.0


class Lifelines:
    def __init__(self, folder: Path, sockets: Path) -> None:
        self._greeting = lifeline.greeting(folder)
        self._listener = socket.create_server(
            str(sockets / lifeline.LIFELINE_SOCKET), family=socket.AF_UNIX
        )
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._clients: set[socket.socket] = set()

    def watch(self, idle: threading.Event | None) -> None:
        """Sets `idle`, if given, and returns once the last client has left, or none has come."""
        give_up = time.monotonic() + _FIRST_CLIENT_SECONDS
        while not idle or self._clients or time.monotonic() < give_up:
            for key, _ in self._selector.select(1):
                assert isinstance(key.fileobj, socket.socket)
                if key.fileobj is self._listener:
                    self._welcome()
                elif idle and len(self._clients) == 1:
                    self._listener.close()
                    with contextlib.suppress(OSError):
                        key.fileobj.send(lifeline.LAST)
                    key.fileobj.detach()  # stays open, so that its client sees the process end
                    idle.set()
                    return
                else:
                    self._selector.unregister(key.fileobj)
                    self._clients.remove(key.fileobj)
                    key.fileobj.close()
        idle.set()

    def _welcome(self) -> None:
        client, _ = self._listener.accept()
        self._clients.add(client)
        self._selector.register(client, selectors.EVENT_READ)
        with contextlib.suppress(OSError):
            client.sendall(self._greeting)
