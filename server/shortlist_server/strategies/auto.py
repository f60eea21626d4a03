"""The default: one rule for whatever the pool has. docs/strategies.md states it for users."""

from typing import Any

import numpy as np

from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import NoOptions, Strategy, strategy
from shortlist_server.strategies.doubt import doubt_coverage, plain_coverage, varies
from shortlist_server.strategies.proxy import are_classes
from shortlist_server.strategies.random import random
from shortlist_server.strategies.snapshot import PROXY, Model, Snapshot
from shortlist_server.strategies.uncertainty import margin

_STALE_SHARE = 1 / 3


@strategy("auto")
def auto(snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions) -> Ranked:
    """Covers the samples that the model is unsure of, or the whole pool while there is no model."""
    picks = _choose(snapshot, size, rng, options)
    if snapshot.unscored:
        snapshot.note(
            f"auto could not pick {snapshot.unscored:,} samples for lack of outputs or embeddings"
        )
    return picks


def _choose(snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions) -> Ranked:
    if not snapshot.has_embeddings:
        chosen: Strategy[Any] = margin if snapshot.has_probabilities else random
        snapshot.note(f"auto chose {chosen.name}, since there are no embeddings")
        return chosen.select(snapshot, size, rng, chosen.parse({}))

    reason = _set_aside_unfit_model(snapshot, size) or "no model has probabilities"
    if not snapshot.has_probabilities and not any(m.name == PROXY for m in snapshot.models):
        _try_proxy(snapshot, reason)
    if snapshot.has_probabilities and varies(snapshot):
        snapshot.note("auto chose to cover the samples that the model is least sure of")
        return doubt_coverage.select(snapshot, size, rng, options)
    snapshot.note("auto chose to cover the pool, since no model tells its samples apart yet")
    return plain_coverage.select(snapshot, size, rng, options)


def _set_aside_unfit_model(snapshot: Snapshot, size: int) -> str | None:
    """Drops what it would not use of the model, and returns why.

    A model that the user named is trusted, unless it is named beside the proxy: that is how a
    batch reports a proxy that stood in for it, and naming both must repeat that batch.
    """
    pushed = [model for model in snapshot.models if model.name != PROXY]
    proxy = [model for model in snapshot.models if model.name == PROXY]
    if len(pushed) != 1 or (snapshot.models_were_named and not proxy):
        return None
    model, own = pushed[0], snapshot.pool_embeddings
    vectors = model.embeddings or own
    assert vectors
    usable = vectors.matrix.has(snapshot.candidates)
    in_pool = int(own.matrix.has(snapshot.candidates).sum()) if own else 0
    known = usable & model.probabilities.has(snapshot.candidates) if model.probabilities else usable
    count, reachable = int(known.sum()), max(in_pool, int(usable.sum()))

    if 2 * count < reachable or count < min(size, reachable):
        reason = f"model {model.name!r} has only {count:,} of the {reachable:,} candidates"
        whole = in_pool > count and 2 * in_pool >= reachable
    elif why := _why_outdated(snapshot, model):
        # A proxy needs labels to learn from, and a trainer may push only the unlabeled samples.
        learnable = [bool(v and v.matrix.has(snapshot.labeled).any()) for v in (own, vectors)]
        reason, whole = why, learnable == [True, False]
    else:
        return None
    if whole and not snapshot.models_were_named:
        snapshot.use_models([])
        snapshot.note(f"auto set the model aside, since {reason}")
    elif proxy or vectors.matrix.has(snapshot.labeled).any() or count < reachable:
        snapshot.use_models([model.without_predictions(), *proxy])
        if proxy and model.probabilities:
            snapshot.note(f"auto left the probabilities to the proxy, since {reason}")
    return reason


def _why_outdated(snapshot: Snapshot, model: Model) -> str | None:
    labeled = len(snapshot.labeled)
    if not labeled:
        return None
    if not model.probabilities:
        return f"model {model.name!r} has no probabilities"
    if len(model.classes) < 2 and not snapshot.multilabel:
        return f"model {model.name!r} knows one class"
    if (unseen := model.labels_since()) > _STALE_SHARE * labeled:
        return f"{unseen:,} of the {labeled:,} labels came after model {model.name!r}"
    return None


def _try_proxy(snapshot: Snapshot, reason: str) -> None:
    if not snapshot.embeddings.has(snapshot.labeled).any():
        return
    if are_classes(snapshot):
        snapshot.use_proxy()
        snapshot.note(f"auto fitted a proxy on the labels, since {reason}")
    else:
        snapshot.note("auto fitted no proxy, since hardly any two labels are the same")
