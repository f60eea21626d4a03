"""Runs the arithmetic of selections and searches."""

import copy
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from shortlist_index.device import CPU
from shortlist_index.shards import Compute, Shard
from shortlist_server.pools.memory import Memory

Result = TypeVar("Result")

_JOBS_AT_ONCE = 8
_BYTES_PER_ROW = 24
"""The least that any job keeps for each of its samples."""
_ROOM_FOR_ANOTHER = 600 << 20


class Engine:
    def __init__(self, shards: Sequence[Shard], device: torch.device, memory: Memory) -> None:
        self.device = device
        self.memory = memory
        self.notes: list[str] = []
        """What each result must say about where it was computed."""
        self._shards = shards
        memory.drop_caches = self._drop_caches
        self._starting = threading.Lock()
        # Each thread that calls torch gets an OpenMP team, and idle teams slow the busy one. So
        # the thread that was used last is used next.
        self._workers: queue.LifoQueue[ThreadPoolExecutor] = queue.LifoQueue()
        for _ in range(_JOBS_AT_ONCE):
            self._workers.put(ThreadPoolExecutor(1, "compute"))

    @property
    def running(self) -> int:
        return _JOBS_AT_ONCE - self._workers.qsize()

    def on_cpu(self) -> "Engine":
        """For a job that ran out of GPU memory."""
        twin = copy.copy(self)
        twin.device, twin._shards = CPU, [shard.on_cpu() for shard in self._shards]
        twin.notes = ["the GPU ran out of memory, so this ran on the CPU"]
        return twin

    def compute(self, ordinals: int, rows: int, stop: threading.Event) -> Compute:
        self.memory.check(_BYTES_PER_ROW * rows)
        return Compute(self._shards, self.device, ordinals, self.memory.guard(stop))

    def start(self, work: Callable[[], Result]) -> Future[Result]:
        with self._starting:
            # Jobs that each fit alone take turns, and do not get one another refused.
            while self.running and not self.memory.fits(_ROOM_FOR_ANOTHER * (self.running + 1)):
                time.sleep(0.005)
            worker = self._workers.get()

        def then_free() -> Result:
            try:
                return work()
            finally:
                self.memory.trim()
                self._workers.put(worker)

        return worker.submit(then_free)

    def run(self, work: Callable[[], Result]) -> Result:
        return self.start(work).result()

    def _drop_caches(self) -> None:
        for shard in self._shards:
            shard.drop_caches()
