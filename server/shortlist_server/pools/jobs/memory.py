"""Keeps the server under its memory limit by refusing work, before the kernel would kill it."""

import gc
import os
import threading
import time
from collections.abc import Callable

from shortlist.errors import LimitExceeded
from shortlist_index.sharding import Check, Stopped

_USABLE_SHARE = 0.8
"""The rest is for what is allocated between two checks, and for the pages of mapped files."""
_RECHECK_SECONDS = 0.005
_UNTRIMMED_BYTES = 48 << 20
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Memory:
    def __init__(self, limit: int, return_free: Callable[[], None] = lambda: None) -> None:
        self.limit = limit
        self._return_free = return_free
        self._after_trim = 0
        self.drop_caches: Callable[[], None] = lambda: None
        self._measured = (0.0, 0)

    def used(self) -> int:
        """Without mapped files, which the kernel can take back. 0 where it does not say."""
        if time.monotonic() - self._measured[0] > _RECHECK_SECONDS:
            self._measure()
        return self._measured[1]

    def fits(self, coming_bytes: int) -> bool:
        return self.used() + coming_bytes <= _USABLE_SHARE * self.limit

    def check(self, coming_bytes: int = 0) -> None:
        for relieve in (self._collect, self.drop_caches, self._collect):
            if self.fits(coming_bytes) or coming_bytes > self.limit:
                break
            relieve()
            self._measure()
        if not self.fits(coming_bytes):
            raise LimitExceeded(
                f"this would take the server's memory to {(self.used() + coming_bytes) / 1e9:.2f} "
                f"GB or more, past {_USABLE_SHARE:.0%} of its limit of {self.limit / 1e9:.2f} GB. "
                "Ask for less at once, or give it more (--memory, or the container's limit)."
            )

    def guard(self, stop: threading.Event) -> Check:
        """A job's check: it ends the job once nobody wants it, or the memory is not there."""

        def check(coming_bytes: int = 0) -> None:
            if stop.is_set():
                raise Stopped
            self.check(coming_bytes)

        return check

    def trim(self) -> None:
        """Gives back the holes that jobs leave in the heap, once they could amount to much."""
        if self.used() > self._after_trim + _UNTRIMMED_BYTES:
            self._return_free()
            self._measure()
            self._after_trim = self.used()
        self._after_trim = min(self._after_trim, self.used())

    def _collect(self) -> None:
        gc.collect()
        self._return_free()

    def _measure(self) -> None:
        try:
            with open("/proc/self/statm", "rb") as pages:
                _, resident, mapped, *_ = map(int, pages.read().split())
        except FileNotFoundError:
            resident = mapped = 0
        self._measured = time.monotonic(), (resident - mapped) * _PAGE_BYTES
