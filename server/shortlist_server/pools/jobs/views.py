"""Takes a `PoolView` of a pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from shortlist.errors import InvalidInput, MissingInput
from shortlist_server.acquisition import PROXY, ModelView, PoolView, ProxyWeights, Vectors
from shortlist_server.pools.jobs.predicted import Predicted
from shortlist_server.pools.state import Pool, Scope
from shortlist_server.store import (
    EMBEDDINGS,
    GRADIENTS,
    LENGTHS_OF,
    PREDICTED,
    PROBABILITIES,
    SCORES,
    Stack,
    State,
    StoredModel,
)

Preference = Literal["model", "pool", "pool first"]
NOT_EXCLUDED = (State.AVAILABLE, State.PENDING, State.LABELED)


@dataclass(frozen=True)
class ViewRequest:
    pool: Pool
    states: Sequence[State]
    scope: Scope
    """With `states`, which samples are the candidates."""
    models: Sequence[str]
    """Names. Empty means the newest model, or with "pool first", only one that is needed."""
    embeddings: Preference = "model"
    """Which embeddings the view has.

    "model": those of the models, where they have any. "pool": only the pool's own. "pool first": a
    named model's, or else the pool's own, or else the newest that there are.
    """

    @property
    def wants_proxy(self) -> bool:
        return PROXY in self.models


def take_view(asked: ViewRequest) -> PoolView:
    """A proxy that was asked for is not among its models yet, since fitting it is a job's work."""
    pool, names = asked.pool, [name for name in asked.models if name != PROXY]
    if len(set(asked.models)) < len(asked.models):
        raise InvalidInput("model lists a name twice; expected each member once.")
    with pool.locked() as contents:
        labels, labeled_at = pool.marks.frozen_labels(), pool.marks.labels_changed_at()
        last_proxy = pool.batches.proxy()
    candidates = asked.scope.narrow(contents, contents.rows_in(*asked.states))
    of_pool = _vectors(contents.samples, EMBEDDINGS)
    if asked.embeddings == "pool" and not of_pool and len(candidates):
        raise MissingInput(
            'embeddings="pool" needs embeddings of the pool\'s own, and it has none. Pass them to '
            "add(ids, embeddings)."
        )

    def model_view(name: str) -> ModelView:
        model = _model_view(contents.model(name, pool.record.name), labeled_at, pool.multilabel)
        return model.without_embeddings() if asked.embeddings == "pool" else model

    def newest_embedded() -> list[ModelView]:
        newest_first = map(model_view, [*contents.models][::-1])
        return list(islice((model for model in newest_first if model.embeddings), 1))

    if asked.models:
        models = list(map(model_view, names))
        if asked.wants_proxy and not (of_pool or any(model.embeddings for model in models)):
            models += [model.without_predictions() for model in newest_embedded()]
    elif asked.embeddings == "pool first":
        models = [] if of_pool else newest_embedded()
    else:
        models = [model_view(name) for name in [*contents.models][-1:]]
    return PoolView(
        name=pool.record.name,
        samples=contents,
        labels=labels,
        candidates=candidates,
        labeled=contents.rows_in(State.LABELED),
        pending=contents.rows_in(State.PENDING),
        cosine=pool.cosine,
        multilabel=pool.multilabel,
        pool_embeddings=of_pool,
        models=models,
        models_were_named=bool(asked.models),
        last_proxy=ProxyWeights(*last_proxy) if last_proxy else None,
    )


def _model_view(model: StoredModel, labeled_at: float, multilabel: bool) -> ModelView:
    predicted, members = model.stack.columns.get(PREDICTED), model.members or 1
    return ModelView(
        name=model.name,
        classes=model.classes,
        classes_are_named=model.named,
        members=members,
        probabilities=model.stack.columns.get(PROBABILITIES),
        predicted=Predicted(predicted, members, multilabel) if predicted else None,
        embeddings=_vectors(model.stack, EMBEDDINGS),
        gradients=_vectors(model.stack, GRADIENTS),
        scores=model.stack.named(SCORES),
        pushed_at=model.pushed_at,
        older_than_labels=model.pushed_at < labeled_at,
    )


def _vectors(stack: Stack, name: str) -> Vectors | None:
    columns = stack.columns
    return Vectors(columns[name], columns[LENGTHS_OF + name]) if name in columns else None
