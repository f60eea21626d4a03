"""What a shard keeps between jobs. Everything in it can be rebuilt."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any


class Cache:
    """Drops the least recently used entries past a number of bytes, but never the newest."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def items(self) -> list[tuple[Any, Any]]:
        with self._lock:
            return [(key, value) for key, (value, _) in self._entries.items()]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        size += 4096  # the key and the entry's own overhead
        self.drop(key)
        with self._lock:
            self._entries[key] = (value, size)
            self._bytes += size
            while self._bytes > self._capacity and len(self._entries) > 1:
                self._bytes -= self._entries.popitem(last=False)[1][1]

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._bytes -= self._entries.pop(key, (None, 0))[1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._bytes = 0
