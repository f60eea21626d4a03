"""What a job sees of a pool: one moment, which no write can change."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from shortlist.errors import InvalidInput, MissingInput
from shortlist_index.backend import Ints
from shortlist_index.vectors import CommitteeModel, Probabilities, Space, Stored, Votes
from shortlist_server.acquisition.sources import (
    PROXY,
    ClassName,
    Labels,
    ModelView,
    PredictedLabels,
    ProxyWeights,
    Samples,
    Vectors,
)

_PUSH_PROBABILITIES = (
    'Push them with push(ids, model=NAME, probabilities=...), or pass model="proxy" to have the '
    "server fit a classifier on the labeled embeddings."
)


class Need(Protocol):
    """An array that a job reads. `str` of it is the name that users see."""

    def find(self, view: "PoolView") -> Stored:
        """Raises MissingInput, with the remedy, if the view has none."""

    def sources(self, view: "PoolView") -> "Sources": ...


@dataclass(frozen=True)
class Sources:
    """Which models some arrays came from."""

    outputs: frozenset[str] = frozenset()
    """The models whose probabilities, predictions, scores or gradients were read."""
    embeddings: str = ""
    """The model whose vectors were read. Empty for the pool's own."""

    def __or__(self, other: "Sources") -> "Sources":
        return Sources(self.outputs | other.outputs, other.embeddings or self.embeddings)


@dataclass(frozen=True)
class PoolView:
    """A pool at one moment. Sets of rows are ascending ordinals. Narrowing returns a new view."""

    name: str
    samples: Samples
    labels: Labels
    candidates: Ints
    """The rows that the call is about. For a selection, those that it may pick."""
    labeled: Ints
    pending: Ints
    cosine: bool
    multilabel: bool
    pool_embeddings: Vectors | None
    models: Sequence[ModelView]
    """Those asked for, or else the newest. Each array comes from the ones that have it."""
    models_were_named: bool
    last_proxy: ProxyWeights | None
    """The proxy's weights at the last batch that used one. The next fit starts from them."""
    sources: Sources = field(default_factory=Sources)
    """Where the arrays came from that `requiring` has asked for so far."""
    unscored: int = 0
    """How many candidates were dropped for lack of one of those arrays."""

    def requiring(self, reader: str, *needs: Need) -> "PoolView":
        """Without the candidates that lack any of `needs`. Errors name the `reader`."""
        rows, sources = self.candidates, self.sources
        for need in needs:
            try:
                has = need.find(self).has(rows)
            except MissingInput as error:
                raise MissingInput(f"{reader} needs {error}") from None
            rows, sources = rows if has.all() else rows[has], sources | need.sources(self)
        unscored = self.unscored + len(self.candidates) - len(rows)
        return replace(self, candidates=rows, sources=sources, unscored=unscored)

    @property
    def models_read(self) -> list[str]:
        read = self.sources.outputs | {self.sources.embeddings}
        return [model.name for model in self.models if model.name in read]

    def caveats(self) -> list[str]:
        """What a result must say about the models that it read, or did not."""
        with_outputs = [m for m in self.models if m.probabilities or m.predicted or m.scores]
        return [
            f"model {model.name!r} is older than the latest labels"
            for model in (with_outputs or self.models)[-1:]
            if model.older_than_labels and model.name in self.sources.outputs
        ] + [
            f"model {model.name!r} was not used"
            for model in self.models
            if self.models_were_named and model.name not in self.models_read
        ]

    def having(self, array: str) -> list[ModelView]:
        return [model for model in self.models if getattr(model, array)]

    @property
    def voters(self) -> list[ModelView]:
        return [model for model in self.models if model.predicted or model.probabilities]

    @property
    def has_embeddings(self) -> bool:
        return bool(self.pool_embeddings or self.having("embeddings"))

    @property
    def has_probabilities(self) -> bool:
        return bool(self.having("probabilities"))

    @property
    def embedding_source(self) -> str:
        """The last model that has embeddings. Empty if none has, and the pool's own are read."""
        return next((model.name for model in reversed(self.having("embeddings"))), "")

    @cached_property
    def embeddings(self) -> Space:
        by_source = {"": self.pool_embeddings} | {m.name: m.embeddings for m in self.models}
        vectors = by_source[self.embedding_source]
        if vectors is None:
            raise MissingInput(
                "embeddings, and the pool has none. Pass them to add(ids, embeddings), or to push."
            )
        return Space(vectors.matrix, vectors.lengths, self.cosine)

    @cached_property
    def gradients(self) -> Space:
        """Pushed gradient embeddings, or else those that follow from the last layer."""
        for model in reversed(self.models):
            if model.gradients:
                return Space(model.gradients.matrix, model.gradients.lengths)
        return replace(self.embeddings, probabilities=self.probabilities)

    @cached_property
    def classes(self) -> list[ClassName]:
        """The columns of `probabilities`."""
        models = self.having("probabilities")
        return self._aligned(models, [model.classes for model in models])

    @cached_property
    def probabilities(self) -> Probabilities:
        models = self.having("probabilities") or self._to_blame()
        committee = tuple(self._member(model, None, self.classes) for model in models)
        return Probabilities(committee, len(self.classes), self.multilabel)

    @cached_property
    def voted_classes(self) -> list[ClassName]:
        """The classes that `votes` number."""
        return self._aligned(
            [model for model in self.voters if not model.predicted],
            [(model.predicted or model).classes for model in self.voters],
        )

    @cached_property
    def votes(self) -> Votes:
        models, classes = self.voters or self._to_blame(), self.voted_classes
        committee = tuple(self._member(model, model.predicted, classes) for model in models)
        predicted = tuple(bool(model.predicted) for model in models)
        return Votes(committee, predicted, len(classes), self.multilabel)

    def require_class_names(self, models: Iterable[ModelView]) -> None:
        """For a call that matches classes with labels, or with another model's classes."""
        for model in (model for model in models if not model.classes_are_named):
            if (label := self.labels.outside(len(model.classes))) is not None:
                raise InvalidInput(
                    f"model {model.name!r} was pushed without classes=, so its classes count as 0 "
                    f"to {len(model.classes) - 1}, but the pool has the label {label!r}. Push it "
                    "again with classes= naming its columns."
                )

    def lacking(self, model: ModelView) -> str:
        """Why an array is missing, for an error's message."""
        if model.name == PROXY:
            return "the proxy has no labels to learn from"
        return f"model {model.name!r} has none" if self.models else "the pool has no model"

    def _to_blame(self) -> list[ModelView]:
        """Where no model has an array, the one that the error should name."""
        return [self.models[-1] if self.models else ModelView("")]

    def _aligned(
        self, by_position: list[ModelView], classes: list[tuple[ClassName, ...]]
    ) -> list[ClassName]:
        if len(set(classes)) > 1:
            self.require_class_names(by_position)
        names = set(itertools.chain(*classes))
        if len({type(name) for name in names}) > 1:
            raise InvalidInput(
                "some of these models name their classes by integers and some by strings, so they "
                "cannot be aligned. Push each with the same kind of classes=."
            )
        return sorted(names)

    def _member(
        self, model: ModelView, predicted: PredictedLabels | None, classes: list[ClassName]
    ) -> CommitteeModel:
        matrix = predicted or model.probabilities
        if matrix is None:
            remedy = (
                'Pick the first batch with "auto".' if model.name == PROXY else _PUSH_PROBABILITIES
            )
            raise MissingInput(f"probabilities, and {self.lacking(model)}. {remedy}")
        place = {name: column for column, name in enumerate(classes)}
        columns = tuple(place[name] for name in (predicted or model).classes)
        return CommitteeModel(matrix, model.members, columns)
