"""The default: one rule for whatever the pool has. docs/strategies.md states it for users."""

from typing import Any

import numpy as np

from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import NoOptions, Strategy, strategy
from shortlist_server.strategies.doubt import doubt_coverage, plain_coverage, varies
from shortlist_server.strategies.random import random
from shortlist_server.strategies.snapshot import PROXY, Snapshot
from shortlist_server.strategies.uncertainty import margin

_STALE_SHARE = 1 / 3


@strategy("auto")
def auto(snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions) -> Ranked:
    """Covers the samples that the model is unsure of, or the whole pool while there is no model."""
    if not snapshot.has_embeddings:
        chosen: Strategy[Any] = margin if snapshot.has_probabilities else random
        snapshot.note(f"auto chose {chosen.name}, since there are no embeddings")
        return chosen.select(snapshot, size, rng, chosen.parse({}))

    if reason := _why_a_proxy(snapshot):
        snapshot.use_proxy()
        snapshot.note(f"auto fitted a proxy on the labels, since {reason}")
    if snapshot.has_probabilities and varies(snapshot):
        snapshot.note("auto chose to cover the samples that the model is least sure of")
        return doubt_coverage.select(snapshot, size, rng, options)
    snapshot.note("auto chose to cover the pool, since no model tells its samples apart yet")
    return plain_coverage.select(snapshot, size, rng, options)


def _why_a_proxy(snapshot: Snapshot) -> str | None:
    labeled = int(snapshot.embeddings.has(snapshot.labeled).sum())
    if not labeled or any(model.name == PROXY for model in snapshot.models):
        return None
    if not snapshot.has_probabilities:
        return "no model has probabilities"
    if snapshot.models_were_named:
        return None
    model = snapshot.models[-1]
    if len(model.classes) < 2 and not snapshot.multilabel:
        return f"model {model.name!r} knows one class"
    candidates = snapshot.candidates[snapshot.embeddings.has(snapshot.candidates)]
    if model.probabilities and 2 * model.probabilities.has(candidates).sum() < len(candidates):
        return f"model {model.name!r} lacks most of the candidates"
    if (unseen := model.labels_since()) > _STALE_SHARE * labeled:
        return f"{unseen:,} of the {labeled:,} came from batches after model {model.name!r}"
    return None
