"""The pools of one data folder."""

import threading
from pathlib import Path

from shortlist.errors import Conflict, NotFound
from shortlist_server.pools.checks import check_budget, check_choice, check_name
from shortlist_server.pools.compaction import Compactor
from shortlist_server.pools.pool import Pool, Status
from shortlist_server.store import manifest
from shortlist_server.store.ledger import Ledger
from shortlist_server.strategies.base import choices


class Catalog:
    def __init__(self, folder: Path) -> None:
        self.ledger = Ledger(folder)
        self._compactor = Compactor()
        self._lock = threading.RLock()
        self._pools = {
            record.name: Pool(self.ledger, record, self._compactor.schedule)
            for record in manifest.read_pools(self.ledger)
        }

    def create(self, name: str, budget: int | None, metric: str, task: str) -> Pool:
        check_name(name, "the pool's name")
        check_budget(budget)
        check_choice(metric, "metric", ("euclidean", "cosine"))
        check_choice(task, "task", ("multiclass", "multilabel"))
        with self._lock:
            if name not in self._pools:
                with self.ledger.transaction():
                    record = manifest.create_pool(self.ledger, name, metric, task, budget)
                self._pools[name] = Pool(self.ledger, record, self._compactor.schedule)
            pool = self._pools[name]
        if (pool.record.metric, pool.record.task) != (metric, task):
            raise Conflict(
                f"the pool {name!r} exists with metric={pool.record.metric!r} and "
                f"task={pool.record.task!r}, not {metric!r} and {task!r}. Use another name."
            )
        return pool

    def get(self, name: str) -> Pool:
        if pool := self._pools.get(name):
            return pool
        check_name(name, "the pool's name")
        raise NotFound(f"there is no pool {name!r}. {choices(name, sorted(self._pools))}")

    def statuses(self) -> list[Status]:
        with self._lock:
            return [self._pools[name].status() for name in sorted(self._pools)]

    def delete(self, name: str, request_id: str) -> None:
        key = request_id and f"{name}/delete_pool/{request_id}"
        with self._lock:
            if self.ledger.outcome(key) is None:
                self.get(name).destroy(key)
                del self._pools[name]
