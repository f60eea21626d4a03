"""A queue in which callers are served in the order they came. A lock would let some starve."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from shortlist_index.sharding import Stopped


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[threading.Event] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    @contextmanager
    def take(self, stop: threading.Event) -> Iterator[None]:
        turn = threading.Event()
        with self._lock:
            self._waiting.append(turn)
            self._waiting[0].set()
        try:
            while not turn.wait(0.2):
                if stop.is_set():
                    raise Stopped
            yield
        finally:
            with self._lock:
                self._waiting.remove(turn)
                if self._waiting:
                    self._waiting[0].set()
