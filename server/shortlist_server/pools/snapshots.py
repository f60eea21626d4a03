"""A pool's contents in the form that strategies and searches read."""

import threading
from collections.abc import Sequence
from dataclasses import astuple
from itertools import islice
from typing import Any, Literal

import numpy as np

from shortlist.errors import InvalidInput, MissingInput
from shortlist_index.arrays import Ints
from shortlist_server.pools.contents import (
    EMBEDDINGS,
    GRADIENTS,
    LENGTHS_OF,
    PREDICTED,
    PROBABILITIES,
    SCORES,
    Contents,
)
from shortlist_server.pools.engine import Engine
from shortlist_server.pools.pool import Pool
from shortlist_server.pools.predicted import Predicted
from shortlist_server.store import manifest
from shortlist_server.store.marks import State
from shortlist_server.store.stack import Stack
from shortlist_server.strategies.proxy import Weights, fit_proxy
from shortlist_server.strategies.snapshot import PROXY, Model, Snapshot, Vectors

Preference = Literal["model", "pool", "pool first"]
"""Whose embeddings a call reads.

"model": those of the models, named or newest, where they have any. "pool": only the pool's own.
"pool first": a named model's, or else the pool's own, or else the newest that there are.
"""


def take_snapshot(
    pool: Pool,
    contents: Contents,
    engine: Engine,
    stop: threading.Event,
    candidates: Ints,
    names: Sequence[str],
    embeddings: Preference = "model",
) -> Snapshot:
    """With no `names`, it has the newest model, unless the pool's own embeddings come first."""
    if len(set(names)) < len(names):
        raise InvalidInput("model lists a name twice; expected each member once.")
    labels_changed_at, own = pool.marks.labels_changed_at(), _vectors(contents.samples, EMBEDDINGS)
    if embeddings == "pool" and not own and len(candidates):
        raise MissingInput(
            'embeddings="pool" needs embeddings of the pool\'s own, and it has none. Pass them to '
            "add(ids, embeddings)."
        )

    def view(name: str) -> Model:
        model = _model(pool, contents.model(name), labels_changed_at)
        return model.without_embeddings() if embeddings == "pool" else model

    def newest_with_embeddings() -> list[Model]:
        found = (model for model in map(view, [*contents.models][::-1]) if model.embeddings)
        return list(islice(found, 1))

    if names:
        models = [view(name) for name in names if name != PROXY]
    elif embeddings == "pool first":
        models = [] if own else newest_with_embeddings()
    else:
        models = [view(name) for name in list(contents.models)[-1:]]

    def labels_of(rows: Ints) -> tuple[Ints, list[Any]]:
        labels = pool.marks.details(rows).labels  # some may have been removed since `contents`
        kept = [label is not None for label in labels]
        return np.compress(kept, rows), [label for label in labels if label is not None]

    def proxy(snapshot: Snapshot) -> Model:
        last = pool.batches.proxy()
        model, weights = fit_proxy(snapshot, Weights(*last) if last else None)
        snapshot.proxy_weights = astuple(weights) if weights else None
        return model

    snapshot = Snapshot(
        engine.compute(len(contents.states), len(candidates), stop),
        candidates,
        contents.rows_in(State.LABELED),
        contents.rows_in(State.PENDING),
        own,
        models,
        bool(names),
        pool.cosine,
        pool.multilabel,
        labels_of,
        proxy,
        notes=list(engine.notes),
    )
    if PROXY in names:
        # With no embeddings of the pool's own, the proxy learns on the newest model's.
        if not snapshot.has_embeddings:
            snapshot.models = [
                *models,
                *(m.without_predictions() for m in newest_with_embeddings()),
            ]
        engine.run(snapshot.use_proxy)
    return snapshot


def _model(pool: Pool, model: manifest.Model, labels_changed_at: float) -> Model:
    predicted = model.stack.columns.get(PREDICTED)
    return Model(
        model.name,
        model.classes,
        model.members or 1,
        model.stack.columns.get(PROBABILITIES),
        Predicted(predicted, model.members or 1, pool.multilabel) if predicted else None,
        _vectors(model.stack, EMBEDDINGS),
        _vectors(model.stack, GRADIENTS),
        model.stack.named(SCORES),
        model.pushed_at < labels_changed_at,
        lambda: pool.marks.labels_unseen_at(model.pushed_at),
        lambda: None if model.named else pool.marks.label_outside(len(model.classes)),
    )


def _vectors(stack: Stack, name: str) -> Vectors | None:
    columns = stack.columns
    return Vectors(columns[name], columns[LENGTHS_OF + name]) if name in columns else None


def facts_of(snapshot: Snapshot) -> dict[str, str]:
    """What a table says about how it was made."""
    snapshot.note_unread()
    facts = {"unscored": str(snapshot.unscored), "embedding_source": snapshot.embedding_source}
    return facts | ({"note": "; ".join(snapshot.notes)} if snapshot.notes else {})
