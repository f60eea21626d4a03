"""What a shard keeps between jobs. Everything in it can be rebuilt."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

CacheKey = tuple[Hashable, ...]
"""Starts with the kind of entry."""

_MOST_OF_A_KIND = 8
"""Each write makes new keys, and the entries under the old ones are never read again."""


class Cache:
    """Drops the least recently used entries past a number of bytes, but never the newest."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: OrderedDict[CacheKey, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self.building = threading.Lock()
        """Held while a costly entry is built, so that two jobs do not both build it."""

    def get(self, key: CacheKey) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def items(self, kind: Hashable) -> list[tuple[Any, Any]]:
        with self._lock:
            return [(key, value) for key, (value, _) in self._entries.items() if key[0] == kind]

    def put(self, key: CacheKey, value: Any, size: int) -> None:
        with self._lock:
            self._entries[key] = (value, size)
            self._entries.move_to_end(key)
            for old in [other for other in self._entries if other[0] == key[0]][:-_MOST_OF_A_KIND]:
                del self._entries[old]
            excess = sum(size for _, size in self._entries.values()) - self.capacity
            while excess > 0 and len(self._entries) > 1:
                excess -= self._entries.popitem(last=False)[1][1]

    def drop(self, key: CacheKey) -> None:
        with self._lock:
            self._entries.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
