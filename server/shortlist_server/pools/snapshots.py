"""A pool's contents in the form that strategies and searches read."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shortlist.errors import InvalidInput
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


def take_snapshot(
    pool: Pool,
    contents: Contents,
    engine: Engine,
    stop: threading.Event,
    candidates: Ints,
    names: Sequence[str],
) -> Snapshot:
    if len(set(names)) < len(names):
        raise InvalidInput("model lists a name twice; expected each member once.")
    labels_changed_at, newest = pool.marks.labels_changed_at(), list(contents.models)[-1:]

    def view(name: str) -> Model:
        return _model(pool, contents.model(name), labels_changed_at)

    def labels_of(rows: Ints) -> tuple[Ints, list[Any]]:
        labels = pool.marks.details(rows).labels  # some may have been removed since `contents`
        kept = [label is not None for label in labels]
        return np.compress(kept, rows), [label for label in labels if label is not None]

    def proxy(snapshot: Snapshot) -> Model:
        last = pool.batches.proxy()
        model, weights = fit_proxy(snapshot, Weights(*last) if last else None)
        snapshot.proxy_weights = (weights.classes, weights.values) if weights else None
        return model

    snapshot = Snapshot(
        engine.compute(len(contents.states), stop),
        candidates,
        contents.rows_in(State.LABELED),
        contents.rows_in(State.PENDING),
        _vectors(contents.samples, EMBEDDINGS),
        [view(name) for name in names or newest if name != PROXY],
        bool(names),
        pool.cosine,
        pool.multilabel,
        labels_of,
        proxy,
        notes=list(engine.notes),
    )
    if PROXY in names:
        # With no embeddings of the pool's own, the proxy learns on the newest model's.
        if not snapshot.has_embeddings and newest:
            snapshot = replace(snapshot, pool_embeddings=view(newest[0]).embeddings)
        snapshot.models = [*snapshot.models, engine.run(lambda: proxy(snapshot))]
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
        lambda: pool.marks.handed_out_and_labeled_since(model.pushed_at),
    )


def _vectors(stack: Stack, name: str) -> Vectors | None:
    columns = stack.columns
    return Vectors(columns[name], columns[LENGTHS_OF + name]) if name in columns else None
