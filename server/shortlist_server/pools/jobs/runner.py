"""The one way in which a call's arithmetic is run."""

import logging
import threading
import traceback
from collections.abc import Callable, Generator
from concurrent.futures import wait
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shortlist.errors import ServerError
from shortlist_index.backend import is_out_of_gpu_memory
from shortlist_index.sharding import Check, ShardLost
from shortlist_server.acquisition import JobContext, PoolView, with_proxy
from shortlist_server.pools.jobs.engine import Engine
from shortlist_server.pools.jobs.views import ViewRequest, take_view
from shortlist_server.pools.state import checks

Result = TypeVar("Result")
Running = Generator[float, None, Result]
"""Yields the share that is done, a few times a second, and then returns its result."""

_ATTEMPTS = 4
_PROGRESS_SECONDS = 0.25
_BYTES_PER_ROW = 24
"""The least that any job keeps for each of its samples."""
_ON_CPU = "the GPU ran out of memory, so this ran on the CPU"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    """The call that a job serves."""

    engine: Engine
    stop: threading.Event
    """Set once its client has gone."""

    @property
    def check(self) -> Check:
        return self.engine.memory.guard(self.stop)


def run_job(
    call: Call,
    function: Callable[..., Result],
    *requests: ViewRequest | PoolView,
    seed: int | None = None,
) -> Running[Result]:
    """Runs `function(job, *views)`, and returns its result.

    1. It takes a view for each request, and checks that the job can fit in memory.
    2. It waits for one of the engine's threads, and fits the proxy there if that was asked for.
    3. It runs the function, and yields its progress meanwhile.
    4. If a shard was lost, or the GPU's memory ran out, it goes back to step 2. That is safe, since
       a function writes nothing.

    Raises:
        InvalidInput, NotFound, MissingInput: From a request, or from the function.
        LimitExceeded: The job does not fit in memory.
        Stopped: The client has gone.
        ServerError: Shards were lost again and again.
    """
    checks.check_seed(seed)
    views = [asked if isinstance(asked, PoolView) else take_view(asked) for asked in requests]
    call.engine.memory.check(_BYTES_PER_ROW * sum(len(view.candidates) for view in views))
    done, on_cpu = 0.0, False

    def progress(share: float) -> None:
        nonlocal done
        done = max(done, share)

    def attempt() -> Result:
        compute = call.engine.compute(len(views[0].samples.states), call.check, progress, on_cpu)
        job = JobContext(compute, np.random.default_rng(seed), [_ON_CPU] * on_cpu)
        fitted = [
            with_proxy(job, view) if isinstance(asked, ViewRequest) and asked.wants_proxy else view
            for asked, view in zip(requests, views, strict=True)
        ]
        return function(job, *fitted)

    for _ in range(_ATTEMPTS):
        running = call.engine.start(attempt)
        while not wait([running], _PROGRESS_SECONDS).done:
            yield done
        try:
            return running.result()
        except ShardLost:
            _log.warning("a shard was lost, so a job starts again")
        except RuntimeError as error:
            if on_cpu or not is_out_of_gpu_memory(error):
                raise
            traceback.clear_frames(error.__traceback__)  # they hold its tensors
            _log.warning(_ON_CPU)
            on_cpu = True
    raise ServerError(f"shards were lost in each of {_ATTEMPTS} attempts. Check their nodes.")
