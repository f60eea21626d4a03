"""Rewrites segments in the background. Readers see the same values before and after."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shortlist.errors import Damaged, NotFound
from shortlist_server.pools.state.contents import Contents
from shortlist_server.pools.state.pool import Pool
from shortlist_server.store import (
    METADATA,
    Segment,
    Stack,
    StoredModel,
    make_durable,
    needed_rows,
    small_segments,
    stale_segment,
)

_log = logging.getLogger(__name__)


class Compactor:
    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "compaction")
        self._lock = threading.Lock()
        self._due: dict[Pool, bool] = {}

    def schedule(self, pool: Pool, stale_rows: bool) -> None:
        with self._lock:
            if pool not in self._due:
                self._worker.submit(self._run, pool)
            self._due[pool] = stale_rows or self._due.get(pool, False)

    def schedule_task(self, task: Callable[[], None]) -> None:
        self._worker.submit(task)

    def finish(self, seconds: float) -> None:
        wait([self._worker.submit(int)], max(0, seconds))

    def _run(self, pool: Pool) -> None:
        with self._lock:
            stale_rows = self._due.pop(pool)
        try:
            while _compact_once(pool, stale_rows):
                pass
        except NotFound:
            pass  # the pool was deleted
        except Exception:
            _log.exception("could not compact the pool %r", pool.record.name)


def _compact_once(pool: Pool, stale_rows: bool) -> bool:
    contents = pool.contents()
    for model in (None, *contents.models.values()):
        stack = model.stack if model else contents.samples
        with suppress(Damaged):  # the other stacks can still be merged
            group = stale_segment(stack, contents.deleted) if stale_rows else []
            if group := group or small_segments(stack, METADATA):
                _rewrite(pool, contents, model, stack, group)
                return True
    return False


def _rewrite(
    pool: Pool, contents: Contents, model: StoredModel | None, stack: Stack, group: list[Segment]
) -> None:
    merged, old = [], Stack(tuple(group))
    if len(rows := needed_rows(stack, group, contents.deleted)):
        for segment in group:  # or a new checksum would vouch for values damaged since the start
            segment.verify()
        merged = [stack.rewrite(pool.new_segment(), old.columns, rows)]
        make_durable(merged[0])

    with pool.locked() as now:
        current = now.models.get(model.name) if model else None
        if model and (current is None or current.id != model.id):
            return
        # It holds the newest values as of `stack`, so it goes before anything written since.
        later = (current.stack if current else now.samples).segments[len(stack.segments) :]
        result = Stack((*(s for s in stack.segments if s not in group), *merged, *later))
        left = rows[:0] if model else np.setdiff1d(old.ordinals(), rows, assume_unique=True)
        with pool.ledger.transaction():
            if len(left := left[now.deleted(left)]):
                pool.marks.purge(left[~result.holds(left)])
            for segment in merged:
                pool.manifest.add_segment(
                    model.id if model else None, segment, after=stack.segments[-1]
                )
            pool.manifest.remove_segments(group)
        if current:
            models = {**now.models, current.name: replace(current, stack=result)}
            pool.replace(replace(now, models=models))
        else:
            pool.replace(replace(now, samples=result))
    old.retire(pool.ledger.in_place)
