"""The pools of one data folder."""

import copy
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from shortlist.errors import Conflict, NotFound, PermissionDenied
from shortlist_server.hints import choices
from shortlist_server.pools.state.checks import check_budget, check_choice, check_name
from shortlist_server.pools.state.compaction import Compactor
from shortlist_server.pools.state.pool import Pool, Status
from shortlist_server.store import (
    Ledger,
    PoolRecord,
    create_pool,
    migrate,
    read_pools,
    renumber_if_sparse,
)


class Catalog:
    def __init__(self, folder: Path, disk_reserve: int = 0) -> None:
        self.ledger = Ledger(folder, disk_reserve)
        migrate(self.ledger)
        for record in read_pools(self.ledger):
            with suppress(sqlite3.OperationalError):  # a full disk must not keep labels from users
                renumber_if_sparse(self.ledger, record.id)
        self.changed = threading.Event()
        """Set whenever the segments of some pool change."""
        self._compactor = Compactor()
        self._lock = threading.RLock()
        self._allowed: frozenset[str] | None = None
        self._pools = {record.name: self._pool(record) for record in read_pools(self.ledger)}

    def within(self, names: frozenset[str] | None) -> "Catalog":
        """A view that reaches and mentions no other pool. Every call gets its pools from one."""
        view = copy.copy(self)
        view._allowed = names
        return view

    def require_all(self) -> None:
        if self._allowed is not None:
            raise PermissionDenied("this needs a token that is not limited to some pools.")

    def close(self, seconds: float) -> None:
        """Gives merges that long to free the disk."""
        self._compactor.finish(seconds)
        self.ledger.close()

    def create(self, name: str, budget: int | None, metric: str, task: str) -> Pool:
        self._check_name(name)
        check_budget(budget)
        check_choice(metric, "metric", ("euclidean", "cosine"))
        check_choice(task, "task", ("multiclass", "multilabel"))
        with self._lock:
            if name not in self._pools:
                with self.ledger.transaction():
                    record = create_pool(self.ledger, name, metric, task, budget)
                self._pools[name] = self._pool(record)
            pool = self._pools[name]
        if (pool.record.metric, pool.record.task) != (metric, task):
            raise Conflict(
                f"the pool {name!r} exists with metric={pool.record.metric!r} and "
                f"task={pool.record.task!r}, not {metric!r} and {task!r}. Use another name."
            )
        return pool

    def get(self, name: str) -> Pool:
        self._check_name(name)
        if pool := self._pools.get(name):
            return pool
        known = [pool.record.name for pool in self.pools()]
        raise NotFound(f"there is no pool {name!r}. {choices(name, known)}")

    def pools(self) -> list[Pool]:
        """In order of name."""
        return [pool for name, pool in sorted(self._pools.copy().items()) if self._allows(name)]

    def statuses(self) -> list[Status]:
        found = []
        for pool in self.pools():
            with suppress(NotFound):  # deleted meanwhile
                found.append(pool.status())
        return found

    def delete(self, name: str, request_id: str) -> None:
        self._check_name(name)
        key = request_id and f"{name}/delete_pool/{request_id}"
        with self._lock:
            if self.ledger.outcome(key) is None:
                self.get(name).destroy(key)
                del self._pools[name]
        self._compactor.schedule_task(self.ledger.shrink)

    def _pool(self, record: PoolRecord) -> Pool:
        return Pool(self.ledger, record, self._compactor.schedule, self.changed)

    def _allows(self, name: str) -> bool:
        return self._allowed is None or name in self._allowed

    def _check_name(self, name: str) -> None:
        check_name(name, "the pool's name")
        if not self._allows(name):
            raise PermissionDenied(f"this token is not for the pool {name!r}.")
