"""`select`: a job picks the samples, and then one transaction records and charges the batch."""

import math
import secrets
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shortlist.errors import Conflict
from shortlist_index.backend import Ints
from shortlist_server.acquisition import PROXY, JobContext, Picks, PoolView
from shortlist_server.pools.jobs.repeats import is_empty, repeated
from shortlist_server.pools.jobs.request import Selection
from shortlist_server.pools.jobs.runner import Call, Running, run_job
from shortlist_server.pools.jobs.views import Preference, ViewRequest
from shortlist_server.pools.state import Contents, Pool
from shortlist_server.store import Batch, Report, State
from shortlist_server.strategies import find_strategy

_TOP_UPS = 8


@dataclass(frozen=True)
class _Outcome:
    picks: Picks
    notes: list[str]
    view: PoolView
    """Before the strategy narrowed it. A top-up starts from this one."""


def select(call: Call, pool: Pool, asked: Selection) -> Running[Batch]:
    """Picks a batch, marks its samples pending and charges for them.

    1. A name that was used before returns what is left of its batch.
    2. It waits for its turn, since a pool's selections must see each other's picks.
    3. A job runs the strategy, with no lock held.
    4. If other writes have taken some of the picks meanwhile, further jobs replace those.
    5. One transaction stores the batch, its pending samples and the charge.

    Raises:
        Conflict: The name was used with other arguments.
        InvalidInput: An argument or an option is wrong. `run_job` raises others.
    """
    asked.check()
    strategy = find_strategy(asked.strategy)
    options = strategy.parse(asked.options)
    seed = secrets.randbelow(1 << 31) if asked.seed is None else asked.seed
    if pool.selections.busy and (batch := repeated(pool, asked)):
        return batch  # a repeat need not wait behind other selections

    def pick(job: JobContext, view: PoolView, size: int) -> _Outcome:
        return _Outcome(strategy.select(job, view, size, options), job.notes, view)

    with pool.selections.take(call.stop):
        if batch := repeated(pool, asked):
            return batch
        with pool.locked():  # this refunds whatever has expired
            size = _affordable(pool, asked.size)
        source: Preference = "pool" if asked.embeddings else "model"
        request = ViewRequest(pool, [State.AVAILABLE], asked.scope, asked.models, source)
        first = yield from run_job(call, partial(pick, size=size), request, seed=seed)
        picks, notes = first.picks, first.notes
        notes += picks.view.caveats() if len(picks.rows) else []
        exhausted = len(picks.rows) < size

        for top_ups in range(_TOP_UPS + 1):
            with pool.locked() as now:
                free = np.flatnonzero(now.states[picks.rows] == State.AVAILABLE.value)
                size = _affordable(pool, size)
                rows, scores = picks.rows[free[:size]], picks.scores[free[:size]]
                if len(rows) == size or exhausted or top_ups == _TOP_UPS:
                    call.check()
                    return _commit(pool, now, asked, seed, Picks(rows, scores, picks.view), notes)
            # More picks may be lost meanwhile, so it finds spares, and twice as many each time.
            wanted = (size - len(rows) + 4) * 2 ** (top_ups + 1)
            rest = _after(first.view, now, rows)
            more = (yield from run_job(call, partial(pick, size=wanted), rest, seed=seed)).picks
            picks = Picks(np.append(rows, more.rows), np.append(scores, more.scores), picks.view)
            exhausted = len(more.rows) < wanted
            if not top_ups:
                notes.append(
                    "other writes took some picks meanwhile, and the last ones replace those"
                )
    raise AssertionError("the last round always commits")


def _affordable(pool: Pool, size: int) -> int:
    left = pool.marks.budget()[1]
    return size if left is None else max(0, min(size, left))


def _after(view: PoolView, now: Contents, picked: Ints) -> PoolView:
    """The view for a top-up. The picks so far, and samples labeled since, count as pending."""
    states = now.with_state(picked, State.PENDING).states[view.candidates]
    covered = view.candidates[np.isin(states, [State.PENDING, State.LABELED])]
    free = view.candidates[states == State.AVAILABLE.value]
    return replace(view, candidates=free, pending=np.union1d(view.pending, covered))


def _commit(
    pool: Pool, now: Contents, asked: Selection, seed: int, picks: Picks, notes: list[str]
) -> Batch:
    rows, view, left = picks.rows, picks.view, pool.marks.budget()[1]
    # A batch reports the models that were named, or else those read, and always the proxy.
    read = [name for name in view.models_read if name == PROXY or not asked.models]
    report = Report(
        asked.strategy,
        list(dict.fromkeys([*asked.models, *read])),
        seed,
        view.unscored,
        _shortfall(asked, view, len(rows), math.inf if left is None else left),
        left if left is None or asked.dry_run else left - len(rows),
        notes,
        view.sources.embeddings,
    )
    name = "" if asked.dry_run else asked.name
    batch = Batch(name, asked.arguments, report, rows, picks.scores, now.ids(rows).to_pylist())
    if len(rows) and not asked.dry_run:
        created_at = time.time()
        expires_at = asked.expires_in and created_at + asked.expires_in
        with pool.ledger.transaction():
            if namesake := pool.batches.find(name):
                if not is_empty(namesake):
                    raise Conflict(f"{name!r} has become a stream's name meanwhile. Use another.")
                pool.batches.delete(namesake)
            pool.marks.hand_out(rows, pool.batches.save(batch, created_at, expires_at), expires_at)
            for weights in (model.fitted for model in view.models if model.fitted):
                pool.batches.save_proxy(weights.classes, weights.values, weights.training)
        pool.replace(now.with_state(rows, State.PENDING))
    return batch


def _shortfall(asked: Selection, view: PoolView, size: int, budget_left: float) -> str:
    if size == asked.size:
        return ""
    if size >= budget_left:
        reason = f"the budget had {budget_left:,} left. Raise it with set_budget"
        reason += ", and select the rest under a new name" if size else ""
    elif size == len(view.candidates):
        narrowed = asked.scope.where or asked.scope.among is not None
        reason = f"{size:,} samples were available" + (
            " within where and among" if narrowed else ""
        )
        if view.unscored:
            reason += f", apart from {view.unscored:,} that lack an array the strategy reads"
    else:
        reason = "other writes changed the picked samples or the budget meanwhile"
    return f"got {size:,} of {asked.size:,}: {reason}."
