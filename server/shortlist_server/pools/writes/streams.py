"""Streams: offered samples that are worth a label join the pool as pending, in one transaction."""

import hashlib
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from shortlist.errors import Conflict, InvalidInput, NotFound
from shortlist.wire import limits
from shortlist_index.backend import Floats, Ints, Mask
from shortlist_server.acquisition import least_confidence_of, margin_of
from shortlist_server.pools.state import Contents, Pool, checks
from shortlist_server.pools.writes.adding import Addition, NewSamples, refuse_repeats
from shortlist_server.pools.writes.outputs import Outputs, checked_probabilities
from shortlist_server.store import STREAM, Batch, Report, State, id_keys
from shortlist_server.strategies import StreamFilter


@dataclass(frozen=True)
class Offer:
    samples: NewSamples
    probabilities: NDArray[Any] | None
    logits: NDArray[Any] | None
    scores: NDArray[Any] | None


def open_stream(pool: Pool, name: str, method: str, rate: float, window: int) -> None:
    """A stream is recorded as a batch that grows, so that its samples can be listed by its name."""
    checks.check_name(name, "the stream's name")
    checks.check_choice(method, "method", ("quantile", "variable_uncertainty"))
    checks.check_range(window, "window", 10, limits.WINDOW)
    if not 0 < rate <= 1:
        raise InvalidInput(f"rate is {rate}; expected a share above 0, up to 1.")
    settings = {"method": method, "rate": rate, "window": window}
    with pool.locked(), pool.ledger.transaction():
        if (found := pool.batches.find(name)) is None:
            report = Report(
                STREAM, [], 0, 0, "", None, ["samples(batch=NAME) lists a stream's samples"], ""
            )
            empty = Batch(name, settings, report, np.zeros(0, np.int64), np.zeros(0), [])
            pool.batches.save(empty, time.time(), None)
        elif found.arguments != settings:
            what = (
                f"a stream with {found.arguments}" if found.report.strategy == STREAM else "a batch"
            )
            raise Conflict(f"{name!r} is {what}. Use another name.")


def offer(pool: Pool, name: str, offered: Offer) -> Mask:
    addition = Addition(pool)
    columns = addition.prepare(offered.samples)
    with pool.adding, pool.locked() as now:
        stream = pool.batches.find(name)
        if stream is None or stream.report.strategy != STREAM:
            raise NotFound(
                f"the pool has no stream {name!r:.300}. Open it with stream(name, rate)."
            )
        if not columns:
            return np.zeros(0, bool)
        ids = offered.samples.ids
        scores = _scores(offered, stream.arguments["method"], pool.multilabel)
        keys = id_keys(ids)
        refuse_repeats(ids, keys)
        # The contents name the request, so a caller that restarts and offers again is also safe.
        digest = hashlib.sha256(
            repr((name, ids.to_pylist())).encode() + scores.tobytes()
        ).hexdigest()
        key = pool.request_key("offer", digest)
        known = now.lookup(ids, keys)
        if (answer := pool.ledger.answer(key)) is not None:
            # Since then a sample may have been released, and be another batch's now.
            return np.asarray(np.frombuffer(answer, bool) & pool.marks.belong_to(stream.id, known))

        free = known < 0
        free[~free] = now.states[known[~free]] == State.AVAILABLE.value
        state, left = (
            StreamFilter(**stream.arguments, **pool.batches.stream_state(stream.id)),
            pool.marks.budget()[1],
        )
        mask = np.zeros(len(ids), bool)
        mask[free] = state.decide(scores[free].tolist(), math.inf if left is None else left)

        def record(contents: Contents, rows: Ints) -> Contents:
            pool.marks.hand_out(rows, stream.id, None)
            pool.batches.save_stream_state(
                stream.id, state.seen, state.asked, state.threshold, state.recent
            )
            pool.ledger.remember(key, len(rows), mask.tobytes())
            return contents.with_state(rows, State.PENDING) if len(rows) else contents

        if not mask.any():
            with pool.ledger.transaction():
                record(now, known[:0])
            return mask
        try:
            addition.append(
                {
                    n: v[mask] if isinstance(v, np.ndarray) else v.filter(mask)
                    for n, v in columns.items()
                }
            )
            addition.commit("", record)
        finally:
            addition.discard()
        return mask


def _scores(offered: Offer, method: str, multilabel: bool) -> Floats:
    """The margin score for the quantile filter, and 1 - max p for variable uncertainty."""
    ids: pa.Array = offered.samples.ids
    given = {name: getattr(offered, name) for name in ("probabilities", "logits", "scores")}
    checks.check_lengths(ids, given)
    if sum(array is not None for array in given.values()) != 1:
        raise InvalidInput("pass one of probabilities, logits and scores.")
    if offered.scores is not None:
        if method != "quantile" or offered.scores.size != len(ids):
            raise InvalidInput(
                'scores must have one number for each id, and need method="quantile".'
            )
        checks.check_finite(offered.scores, ids, "score")
        return offered.scores.astype(np.float64).ravel()
    outputs = Outputs(ids, None, 0, offered.probabilities, offered.logits, None, None, None, {})
    p = torch.from_numpy(checked_probabilities(outputs, multilabel)[:, 0].astype(np.float32))
    return (margin_of if method == "quantile" else least_confidence_of)(p, multilabel).numpy()
