"""A pool's contents in the form that strategies and searches read."""

from collections.abc import Sequence

from shortlist.errors import InvalidInput
from shortlist_index.arrays import Ints
from shortlist_index.shards import Compute
from shortlist_server.pools.contents import (
    EMBEDDINGS,
    GRADIENTS,
    LENGTHS_OF,
    PROBABILITIES,
    SCORES,
    Contents,
)
from shortlist_server.pools.pool import Pool
from shortlist_server.store import manifest
from shortlist_server.store.marks import State
from shortlist_server.store.stack import Stack
from shortlist_server.strategies.snapshot import Model, Snapshot, Vectors


def take_snapshot(
    pool: Pool,
    contents: Contents,
    compute: Compute,
    candidates: Ints,
    names: Sequence[str],
    labels_changed_at: float = 0.0,
) -> Snapshot:
    if len(set(names)) < len(names):
        raise InvalidInput("model lists a name twice; expected each member once.")
    models = [contents.model(name) for name in names or list(contents.models)[-1:]]
    return Snapshot(
        compute,
        candidates,
        contents.rows_in(State.LABELED),
        contents.rows_in(State.PENDING),
        _vectors(contents.samples, EMBEDDINGS),
        [_model(model, labels_changed_at) for model in models],
        pool.cosine,
        pool.multilabel,
    )


def _model(model: manifest.Model, labels_changed_at: float) -> Model:
    return Model(
        model.name,
        model.classes,
        model.members or 1,
        model.stack.columns.get(PROBABILITIES),
        _vectors(model.stack, EMBEDDINGS),
        _vectors(model.stack, GRADIENTS),
        model.stack.named(SCORES),
        model.pushed_at < labels_changed_at,
    )


def _vectors(stack: Stack, name: str) -> Vectors | None:
    columns = stack.columns
    return Vectors(columns[name], columns[LENGTHS_OF + name]) if name in columns else None
