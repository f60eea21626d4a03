"""`select`: snapshot, strategy, then one transaction for the batch, its samples and the charge."""

import hashlib
import itertools
import math
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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
from shortlist_server.pools.snapshots import Preference, take_snapshot
from shortlist_server.store.batches import STREAM, Batch, Report
from shortlist_server.store.marks import State
from shortlist_server.strategies import find_strategy
from shortlist_server.strategies.snapshot import PROXY, Snapshot

_TOP_UPS = 8
_LONGEST_EXPIRY = 1e10
_FATES = {
    State.AVAILABLE: "expired or were released or unlabeled",
    State.PENDING: "went to another batch",
    State.LABELED: "were labeled through another batch",
    State.EXCLUDED: "were excluded",
    State.DELETED: "were deleted",
}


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
    embeddings: str

    def check(self) -> None:
        checks.check_range(self.size, "size", 1, limits.BATCH_SIZE)
        checks.check_name(self.name, "the batch's name")
        if self.embeddings:
            checks.check_choice(self.embeddings, "embeddings", ["pool"])
        if self.seed is not None and self.seed < 0:
            raise InvalidInput(f"seed is {self.seed}; expected 0 or more.")
        if self.expires_in is not None and not 0 < self.expires_in < _LONGEST_EXPIRY:
            raise InvalidInput(
                f"expires_in is {self.expires_in}; expected seconds, above 0 and below 1e10."
            )

    def as_written(self, order: Callable[[list[Any]], list[Any]]) -> dict[str, Any]:
        """What a repeat of the name must match, with each list of values in that order."""
        where = [
            [(c.field, c.operator, order(c.value.to_pylist())) for c in clause]
            for clause in self.scope.where
        ]
        among = self.scope.among
        return {
            "size": self.size,
            "strategy": self.strategy,
            "model": list(self.models),
            "where": _digest(where) if any(where) else None,
            "among": None if among is None else _digest(order(among.to_pylist())),
            "seed": self.seed,
            "expires_in": self.expires_in,
            "options": dict(self.options),
            "embeddings": self.embeddings or None,
        }


def select(pool: Pool, engine: Engine, asked: Selection, stop: threading.Event) -> Batch:
    asked.check()
    strategy = find_strategy(asked.strategy)
    options, arguments = strategy.parse(asked.options), asked.as_written(_as_a_set)
    seed = secrets.randbelow(1 << 31) if asked.seed is None else asked.seed
    if pool.selections.busy and (batch := _repeated(pool, asked, arguments)):
        return batch

    def pick(contents: Contents, size: int) -> tuple[Snapshot, Ranked]:
        rows = asked.scope.narrow(first, contents.rows_in(State.AVAILABLE))
        preference: Preference = "pool" if asked.embeddings else "model"
        snapshot = take_snapshot(pool, contents, engine, stop, rows, asked.models, preference)
        if not size:
            return snapshot, (rows[:0], np.zeros(0))
        rng = np.random.default_rng(seed)
        return snapshot, engine.run(partial(strategy.select, snapshot, size, rng, options))

    with pool.selections.take(stop):
        if batch := _repeated(pool, asked, arguments):
            return batch
        with pool.locked() as first:
            size = _affordable(pool, asked.size)
        snapshot, (rows, scores) = pick(first, size)
        if len(rows):
            snapshot.note_unread()
        exhausted = len(rows) < size
        for top_ups in range(_TOP_UPS + 1):
            with pool.locked() as now:
                # Writes may have labeled, excluded or deleted some picks meanwhile.
                free = now.states[rows] == State.AVAILABLE.value
                rows, scores, size = rows[free], scores[free], _affordable(pool, size)
                if len(rows) >= size or exhausted or top_ups == _TOP_UPS:
                    snapshot.compute.check()
                    picks = rows[:size], scores[:size]
                    return _commit(pool, now, asked, arguments, snapshot, seed, picks)
            # The same samples and models as before, with the picks so far counting as covered.
            # Spares make up for the picks that will be lost while these are found.
            states = replace(first, states=now.states[: len(first.states)])
            wanted = (size - len(rows) + 4) << (top_ups + 1)
            more, more_scores = pick(states.with_state(rows, State.PENDING), wanted)[1]
            rows, scores = np.concatenate([rows, more]), np.concatenate([scores, more_scores])
            exhausted = len(more) < wanted
            snapshot.note("other writes took some picks meanwhile, and the last ones replace those")
    raise AssertionError("the last round always commits")


def find_batch(pool: Pool, name: str) -> Batch:
    if batch := pool.batches.find(name):
        return batch
    raise NotFound(f"the pool has no batch {name!r:.300}. batches() lists them.")


def _repeated(pool: Pool, asked: Selection, arguments: dict[str, Any]) -> Batch | None:
    """What is left of the batch that has this name, if one has."""
    batch = pool.batches.find(asked.name)
    if batch is None or _is_empty(batch):
        return None
    for argument, value in arguments.items():
        earlier = batch.arguments.get(argument)
        # Data format 2 recorded lists in the order in which they came.
        if earlier != value and earlier != asked.as_written(list)[argument]:
            detail = "" if argument in ("where", "among") else f" ({earlier!r}, not {value!r})"
            raise Conflict(
                f"the batch {asked.name!r} was selected with another {argument}{detail}. Repeat "
                "its arguments to get it again, or use a new name."
            )
    with pool.locked() as now:
        kept = pool.marks.belong_to(batch.id, batch.rows)
    if kept.all():
        return batch
    counts = np.bincount(now.states_of(batch.rows[~kept]), minlength=len(State))
    fates = ", ".join(
        f"{counts[state]:,} {fate}" for state, fate in _FATES.items() if counts[state]
    )
    gone = (
        f"{(~kept).sum():,} of this batch's {len(kept):,} samples are no longer its own: {fates}. "
        "Select under a new name to replace them."
    )
    report = replace(batch.report, shortfall=f"{batch.report.shortfall} {gone}".lstrip())
    ids = list(itertools.compress(batch.ids, kept))
    return replace(batch, report=report, rows=batch.rows[kept], scores=batch.scores[kept], ids=ids)


def _is_empty(batch: Batch) -> bool:
    """Data format 2 recorded such batches. They do not hold on to their names."""
    return not len(batch.rows) and batch.report.strategy != STREAM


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
    (rows, scores), left = picks, pool.marks.budget()[1]
    read = [model.name for model in snapshot.models if model.name in snapshot.models_read]
    named = [*asked.models, *(name for name in read if name == PROXY)] if asked.models else read
    report = Report(
        asked.strategy,
        list(dict.fromkeys(named)),
        seed,
        snapshot.unscored,
        _shortfall(asked, snapshot, len(rows), math.inf if left is None else left),
        left if left is None or asked.dry_run else left - len(rows),
        snapshot.notes,
        snapshot.embedding_source,
    )
    name = "" if asked.dry_run else asked.name
    batch = Batch(name, arguments, report, rows, scores, now.ids(rows).to_pylist())
    if len(rows) and not asked.dry_run:
        created_at = time.time()
        expires_at = asked.expires_in and created_at + asked.expires_in
        with pool.ledger.transaction():
            if empty := pool.batches.find(name):
                if not _is_empty(empty):
                    raise Conflict(f"{name!r} has become a stream's name meanwhile. Use another.")
                pool.batches.delete(empty)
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
        reason += ", and select the rest under a new name" if size else ""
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


def _as_a_set(values: list[Any]) -> list[Any]:
    """A Python set of strings comes in another order in each process."""
    return sorted(values, key=repr)


def _digest(values: list[Any]) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
