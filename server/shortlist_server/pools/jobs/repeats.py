"""Using a batch's name again: it charges nothing, and returns what is left of that batch."""

import itertools
from dataclasses import replace

import numpy as np

from shortlist.errors import Conflict
from shortlist_server.pools.jobs.request import Selection
from shortlist_server.pools.state import Pool
from shortlist_server.store import STREAM, Batch, State

_FATES = {
    State.AVAILABLE: "expired or were released or unlabeled",
    State.PENDING: "went to another batch",
    State.LABELED: "were labeled through another batch",
    State.EXCLUDED: "were excluded",
    State.DELETED: "were deleted",
}


def repeated(pool: Pool, asked: Selection) -> Batch | None:
    """What is left of the batch that has this name, if one has."""
    batch = pool.batches.find(asked.name)
    if batch is None or is_empty(batch):
        return None
    for argument, value in asked.arguments.items():
        earlier = batch.arguments.get(argument)
        # Data format 2 recorded lists in the order in which they came.
        if earlier != value and earlier != asked.arguments_by(list)[argument]:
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


def is_empty(batch: Batch) -> bool:
    """Data format 2 recorded such batches. They do not hold on to their names."""
    return not len(batch.rows) and batch.report.strategy != STREAM
