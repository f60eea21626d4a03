"""The threads and shards on which jobs run."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from shortlist_index.backend import CPU
from shortlist_index.sharding import Check, Compute, Progress, Shard
from shortlist_server.pools.jobs.memory import Memory

Result = TypeVar("Result")

_JOBS_AT_ONCE = 8
_ROOM_FOR_ANOTHER = 600 << 20


class Engine:
    def __init__(self, shards: Sequence[Shard], device: torch.device, memory: Memory) -> None:
        self.device = device
        self.memory = memory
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

    def compute(self, ordinals: int, check: Check, progress: Progress, on_cpu: bool) -> Compute:
        """`on_cpu` is for a job that ran out of GPU memory."""
        shards = [shard.on_cpu() for shard in self._shards] if on_cpu else self._shards
        return Compute(shards, CPU if on_cpu else self.device, ordinals, check, progress)

    def start(self, work: Callable[[], Result]) -> Future[Result]:
        """Waits for a free thread and for room in memory, and then starts `work`."""
        with self._starting:
            # Where memory is short, jobs take turns. Side by side they might all be refused.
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

    def _drop_caches(self) -> None:
        for shard in self._shards:
            shard.drop_caches()
