"""Runs the arithmetic of selections and searches."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from shortlist_index.shards import Compute, Shard

Result = TypeVar("Result")

_JOBS_AT_ONCE = 8


class Engine:
    def __init__(self, shards: Sequence[Shard], device: torch.device) -> None:
        self._shards = shards
        self._device = device
        # Each thread that calls torch gets an OpenMP team, and idle teams slow the busy one. So
        # the thread that was used last is used next.
        self._workers: queue.LifoQueue[ThreadPoolExecutor] = queue.LifoQueue()
        for _ in range(_JOBS_AT_ONCE):
            self._workers.put(ThreadPoolExecutor(1, "compute"))

    def compute(self, ordinals: int, stop: threading.Event) -> Compute:
        return Compute(self._shards, self._device, ordinals, stop)

    def start(self, work: Callable[[], Result]) -> Future[Result]:
        worker = self._workers.get()

        def then_free() -> Result:
            try:
                return work()
            finally:
                self._workers.put(worker)

        return worker.submit(then_free)

    def run(self, work: Callable[[], Result]) -> Result:
        return self.start(work).result()
