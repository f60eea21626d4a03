"""Runs tiles side by side.

torch's threads share only a matrix product, and not the gathering and sorting between products. So
each core takes whole tiles instead.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKERS = 4
"""More would mostly wait for the GIL. Further cores become torch threads of these workers."""
_thread = threading.local()
_starting = threading.Lock()


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Like `map`. Only a few items are queued at a time, so other jobs get their turns."""
    items = list(items)
    if len(items) < 2 or hasattr(_thread, "is_worker") or torch.get_num_threads() == 1:
        return [function(item) for item in items]
    with _starting:
        workers = _workers()
    results: list[Result] = []
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(workers.submit(function, item))
            if len(running) > 4 * _WORKERS:
                results.append(running.popleft().result())
        return results + [future.result() for future in running]
    finally:
        wait([future for future in running if not future.cancel()])


@cache
def cores_for_a_tile() -> int:
    return max(1, torch.get_num_threads() // _WORKERS)


@cache
def _workers() -> ThreadPoolExecutor:
    cores, each = torch.get_num_threads(), cores_for_a_tile()
    count = cores // each
    ready = threading.Barrier(count)

    def prepare() -> None:
        torch.get_num_threads()  # this first call fixes the thread's setting
        torch.set_num_threads(each)
        _thread.is_worker = True
        ready.wait()

    workers = ThreadPoolExecutor(count, "tiles")
    wait([workers.submit(prepare) for _ in range(count)])
    torch.set_num_threads(cores)  # for threads yet to start
    return workers
