"""`select`: snapshot, strategy, then one transaction for the batch, its samples and the charge."""

import hashlib
import math
import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shortlist.errors import Conflict, InvalidInput, NotFound
from shortlist.wire import limits
from shortlist_index.ranking import Ranked
from shortlist_server.pools import checks
from shortlist_server.pools.contents import Contents
from shortlist_server.pools.engine import Engine
from shortlist_server.pools.filters import Scope
from shortlist_server.pools.pool import Pool
from shortlist_server.pools.snapshots import take_snapshot
from shortlist_server.store.batches import Batch, Report
from shortlist_server.store.marks import State
from shortlist_server.strategies import find_strategy
from shortlist_server.strategies.snapshot import Snapshot

_ATTEMPTS = 3
_LONGEST_EXPIRY = 1e10


@dataclass(frozen=True)
class Selection:
    size: int
    strategy: str
    models: Sequence[str]
    scope: Scope
    seed: int | None
    name: str
    expires_in: float | None
    dry_run: bool
    options: Mapping[str, Any]

    def check(self) -> None:
        checks.check_range(self.size, "size", 1, limits.BATCH_SIZE)
        checks.check_name(self.name, "the batch's name")
        if self.seed is not None and self.seed < 0:
            raise InvalidInput(f"seed is {self.seed}; expected 0 or more.")
        if self.expires_in is not None and not 0 < self.expires_in < _LONGEST_EXPIRY:
            raise InvalidInput(
                f"expires_in is {self.expires_in}; expected seconds, above 0 and below 1e10."
            )

    def as_written(self) -> dict[str, Any]:
        """What a repeat of the name must match."""
        where = [
            [(c.field, c.operator, c.value.to_pylist()) for c in clause]
            for clause in self.scope.where
        ]
        among = self.scope.among
        return {
            "size": self.size,
            "strategy": self.strategy,
            "model": list(self.models),
            "where": _digest(where) if any(where) else None,
            "among": None if among is None else _digest(among.to_pylist()),
            "seed": self.seed,
            "expires_in": self.expires_in,
            "options": dict(self.options),
        }


def select(pool: Pool, engine: Engine, asked: Selection, stop: threading.Event) -> Batch:
    asked.check()
    strategy = find_strategy(asked.strategy)
    options, arguments = strategy.parse(asked.options), asked.as_written()
    seed = secrets.randbelow(1 << 31) if asked.seed is None else asked.seed
    if pool.selections.busy and (batch := _recorded(pool, asked.name, arguments)):
        return batch
    with pool.selections.take(stop):
        if batch := _recorded(pool, asked.name, arguments):
            return batch
        for attempts_left in reversed(range(_ATTEMPTS)):
            with pool.locked() as contents:
                size = _affordable(pool, asked.size)
            rows = asked.scope.narrow(contents, contents.rows_in(State.AVAILABLE))
            snapshot = take_snapshot(pool, contents, engine, stop, rows, asked.models)
            picks: Ranked = rows[:0], np.zeros(0)
            if size:
                rng = np.random.default_rng(seed)
                picks = engine.run(partial(strategy.select, snapshot, size, rng, options))
            with pool.locked() as now:
                # A write may have labeled, excluded or deleted some picks: then pick again.
                if not attempts_left or (now.states[picks[0]] == State.AVAILABLE.value).all():
                    snapshot.compute.check()
                    return _commit(pool, now, asked, arguments, snapshot, seed, picks)
    raise AssertionError("the last attempt always commits")


def find_batch(pool: Pool, name: str) -> Batch:
    if batch := pool.batches.find(name):
        return batch
    raise NotFound(f"the pool has no batch {name!r:.300}. batches() lists them.")


def _recorded(pool: Pool, name: str, arguments: dict[str, Any]) -> Batch | None:
    batch = pool.batches.find(name)
    for argument, value in arguments.items() if batch else ():
        if batch and (earlier := batch.arguments.get(argument)) != value:
            detail = "" if argument in ("where", "among") else f" ({earlier!r}, not {value!r})"
            raise Conflict(
                f"the batch {name!r} was selected with another {argument}{detail}. Repeat its "
                "arguments to get it again, or use a new name."
            )
    return batch


def _affordable(pool: Pool, size: int) -> int:
    left = pool.marks.budget()[1]
    return size if left is None else max(0, min(size, left))


def _commit(
    pool: Pool,
    now: Contents,
    asked: Selection,
    arguments: dict[str, Any],
    snapshot: Snapshot,
    seed: int,
    picks: Ranked,
) -> Batch:
    free = np.flatnonzero(now.states[picks[0]] == State.AVAILABLE.value)
    kept = free[: _affordable(pool, len(free))]
    rows, scores, left = picks[0][kept], picks[1][kept], pool.marks.budget()[1]
    report = Report(
        asked.strategy,
        snapshot.models_read,
        seed,
        snapshot.unscored,
        _shortfall(asked, snapshot, len(rows), math.inf if left is None else left),
        left if left is None or asked.dry_run else left - len(rows),
        snapshot.notes,
    )
    name = "" if asked.dry_run else asked.name
    batch = Batch(name, arguments, report, rows, scores, now.ids(rows).to_pylist())
    if not asked.dry_run:
        created_at = time.time()
        expires_at = asked.expires_in and created_at + asked.expires_in
        with pool.ledger.transaction():
            pool.marks.hand_out(rows, pool.batches.save(batch, created_at, expires_at), expires_at)
            if snapshot.proxy_weights:
                pool.batches.save_proxy(*snapshot.proxy_weights)
        pool.replace(now.with_state(rows, State.PENDING))
    return batch


def _shortfall(asked: Selection, snapshot: Snapshot, size: int, budget_left: float) -> str:
    if size == asked.size:
        return ""
    if size >= budget_left:
        reason = f"the budget had {budget_left:,} left. Raise it with set_budget"
    elif size == len(snapshot.candidates):
        narrowed = asked.scope.where or asked.scope.among is not None
        reason = f"{size:,} samples were available" + (
            " within where and among" if narrowed else ""
        )
        if snapshot.unscored:
            reason += f", apart from {snapshot.unscored:,} that lack an array the strategy reads"
    else:
        reason = "other writes changed the picked samples or the budget meanwhile"
    return f"got {size:,} of {asked.size:,}: {reason}."


def _digest(values: list[Any]) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
