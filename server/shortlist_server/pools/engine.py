"""Runs the arithmetic of selections and searches."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from shortlist_index.shards import Compute, Shard

Result = TypeVar("Result")

_JOBS_AT_ONCE = 8
_LONG_JOB_SECONDS = 0.5


class Engine:
    def __init__(
        self,
        shards: Sequence[Shard],
        device: torch.device,
        after_long_job: Callable[[], None] = lambda: None,
    ) -> None:
        self._shards = shards
        self._device = device
        self._after_long_job = after_long_job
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
            began = time.monotonic()
            try:
                return work()
            finally:
                if time.monotonic() - began > _LONG_JOB_SECONDS:
                    self._after_long_job()
                self._workers.put(worker)

        return worker.submit(then_free)

    def run(self, work: Callable[[], Result]) -> Result:
        return self.start(work).result()
