"""What a strategy sees: a pool at one moment, which no write can change."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from shortlist.errors import InvalidInput, MissingInput
from shortlist_index.arrays import Ints, Mask
from shortlist_index.faiss_build import has_faiss
from shortlist_index.points import Points
from shortlist_index.shards import Compute
from shortlist_index.spaces import Matrix, Member, Probabilities, Space, StoredMatrix
from shortlist_index.votes import Votes

PROXY = "proxy"
EXACT_ROWS = 100_000
"""Up to this many rows, no strategy of quadratic cost samples or shortlists them."""
_PUSH_PROBABILITIES = (
    'Push them with push(ids, model=NAME, probabilities=...), or pass model="proxy" to have the '
    "server fit a classifier on the labeled embeddings."
)


class Input(Protocol):
    def has(self, rows: Ints) -> Mask: ...


class Need(Protocol):
    """Something that a strategy reads. `str` of it is the name that users see."""

    def find(self, snapshot: "Snapshot") -> Input:
        """Raises MissingInput, with the remedy, if the snapshot has none."""


class Predictions(Matrix, Protocol):
    """Labels alone, in the form that `Votes` reads."""

    @property
    def classes(self) -> tuple[int | str, ...]: ...


@dataclass(frozen=True)
class Vectors:
    matrix: StoredMatrix
    lengths: Matrix


@dataclass(frozen=True)
class Model:
    name: str
    classes: tuple[int | str, ...] = ()
    members: int = 1
    probabilities: Matrix | None = None
    predicted: Predictions | None = None
    embeddings: Vectors | None = None
    gradients: Vectors | None = None
    scores: Mapping[str, Matrix] = field(default_factory=dict)
    older_than_labels: bool = False
    labels_since: Callable[[], int] = int
    """How many labels it cannot have been trained on."""
    unnamed_label: Callable[[], int | str | None] = lambda: None
    """If its classes are 0, 1, ... only for want of names: a label that is none of them."""

    def without_embeddings(self) -> "Model":
        return replace(self, embeddings=None, gradients=None)

    def without_predictions(self) -> "Model":
        return replace(self, probabilities=None, predicted=None, classes=())


@dataclass
class Snapshot:
    """Rows are ascending ordinals. Reading an array records what the batch must say about it."""

    compute: Compute
    candidates: Ints
    labeled: Ints
    pending: Ints
    pool_embeddings: Vectors | None
    models: Sequence[Model]
    """Those asked for, or else the newest. Each array comes from the ones that have it."""
    models_were_named: bool
    cosine: bool
    multilabel: bool
    labels_of: Callable[[Ints], tuple[Ints, list[Any]]]
    """Those of some rows that have a label, and the labels."""
    fit_proxy: Callable[["Snapshot"], Model]
    proxy_weights: Any = None
    """If a proxy was fitted, what the next one starts from."""
    unscored: int = 0
    notes: list[str] = field(default_factory=list)
    models_read: list[str] = field(default_factory=list)
    embedding_source: str = ""
    """The model whose embeddings were read, if they were not the pool's own."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def check_backend(self, backend: str) -> None:
        if backend == "faiss" and not has_faiss():
            self.note("this server runs without FAISS, so torch found the same neighbours")

    def use_models(self, models: Sequence[Model]) -> None:
        """Starts afresh with these."""
        self.models, self.models_read, self.embedding_source = models, [], ""
        for derived in ("embeddings", "classes", "probabilities"):
            self.__dict__.pop(derived, None)

    def use_proxy(self) -> None:
        """Fits a proxy on the embeddings that the models give, and adds it to them."""
        self.use_models([*self.models, self.fit_proxy(self)])

    def require_class_names(self, models: Iterable[Model]) -> None:
        """For a call that matches classes with labels, or with another model's classes."""
        for model in models:
            if (label := model.unnamed_label()) is not None:
                raise InvalidInput(
                    f"model {model.name!r} was pushed without classes=, so its classes count as 0 "
                    f"to {len(model.classes) - 1}, but the pool has the label {label!r}. Push it "
                    "again with classes= naming its columns."
                )

    def require(self, strategy: str, needs: Sequence[Need]) -> None:
        """Leaves out the candidates that lack any of `needs`."""
        for need in needs:
            try:
                has = need.find(self).has(self.candidates)
            except MissingInput as error:
                raise MissingInput(f"{strategy} needs {error}") from None
            if not has.all():
                self.unscored += int((~has).sum())
                self.candidates = self.candidates[has]

    def labeled_with(self, what: str, *inputs: Input) -> Ints:
        """The labeled rows that have these inputs. Refuses if there are labels but none has."""
        rows = self.having(self.labeled, "labeled", what, inputs)
        if len(self.labeled) and not len(rows):
            raise MissingInput(
                f"none of the {len(self.labeled):,} labeled samples has {what}, which this "
                'strategy reads. Include them when you add or push (if_exists="append" extends a '
                "model)."
            )
        return rows

    def sample(self, rng: np.random.Generator, count: int) -> Ints:
        """The candidates, or `count` random ones if there are more."""
        rows = self.candidates
        if len(rows) <= count:
            return rows
        self.note(f"a random {count:,} of the {len(rows):,} candidates stood for them all")
        return np.sort(rng.choice(rows, count, replace=False))

    def pending_with(self, space: Space) -> Ints:
        return self.having(self.pending, "pending", "vectors", [space])

    def pending_points(self, space: Space) -> Points:
        return self.compute.take(space, self.pending_with(space))

    def covered_points(self, space: Space, what: str = "embeddings") -> Points:
        """The labeled and the pending samples, which a new batch should not resemble."""
        rows = np.concatenate([self.labeled_with(what, space), self.pending_with(space)])
        return self.compute.take(space, rows)

    @property
    def has_embeddings(self) -> bool:
        return bool(self.pool_embeddings or any(model.embeddings for model in self.models))

    @property
    def has_probabilities(self) -> bool:
        return any(model.probabilities for model in self.models)

    @property
    def voters(self) -> list[Model]:
        return [model for model in self.models if model.predicted or model.probabilities]

    @cached_property
    def embeddings(self) -> Space:
        """The model's own if it has any (in a committee, the last one's), or else the pool's."""
        own = [model for model in self.models if model.embeddings]
        vectors = self.read(own[-1], dated=False).embeddings if own else self.pool_embeddings
        self.embedding_source = own[-1].name if own else ""
        if vectors is None:
            raise MissingInput(
                "embeddings, and the pool has none. Pass them to add(ids, embeddings), or to push."
            )
        return Space(vectors.matrix, vectors.lengths, self.cosine)

    @cached_property
    def classes(self) -> list[int | str]:
        models = [model for model in self.models if model.probabilities]
        return self._aligned(models, [model.classes for model in models])

    @cached_property
    def probabilities(self) -> Probabilities:
        models = [model for model in self.models if model.probabilities] or self._last()
        parts = [self._member(model, None, self.classes) for model in models]
        return Probabilities(tuple(parts), len(self.classes), self.multilabel)

    @cached_property
    def voted_classes(self) -> list[int | str]:
        return self._aligned(
            [model for model in self.voters if not model.predicted],
            [(model.predicted or model).classes for model in self.voters],
        )

    @cached_property
    def votes(self) -> Votes:
        models, classes = self.voters or self._last(), self.voted_classes
        parts = tuple(self._member(model, model.predicted, classes) for model in models)
        return Votes(parts, tuple(bool(m.predicted) for m in models), len(classes), self.multilabel)

    @cached_property
    def gradients(self) -> Space:
        """Pushed gradient embeddings, or else those that follow from the last layer."""
        for model in reversed(self.models):
            if model.gradients:
                self.embedding_source = self.read(model).name
                return Space(model.gradients.matrix, model.gradients.lengths)
        base = self.embeddings
        return Space(base.matrix, base.stored_lengths, base.unit, self.probabilities)

    def read(self, model: Model, dated: bool = True) -> Model:
        """`dated` is for what a model says about labels, which newer labels may have overtaken."""
        if model.name not in self.models_read:
            self.models_read.append(model.name)
        later = [own for own in self.models if own.probabilities or own.predicted or own.scores]
        if dated and model.older_than_labels and model is (later or self.models)[-1]:
            self.note(f"model {model.name!r} is older than the latest labels")
        return model

    def note_unread(self) -> None:
        """Call at the end: a model that was named must not be passed over in silence."""
        for model in self.models if self.models_were_named else ():
            if model.name not in self.models_read:
                self.note(f"model {model.name!r} was not used")

    def lacking(self, model: Model) -> str:
        if model.name == PROXY:
            return "the proxy has no labels to learn from"
        return f"model {model.name!r} has none" if self.models else "the pool has no model"

    def _last(self) -> list[Model]:
        """The model to blame when none has an array."""
        return [self.models[-1] if self.models else Model("")]

    def _aligned(
        self, by_position: list[Model], classes: list[tuple[int | str, ...]]
    ) -> list[int | str]:
        if len(set(classes)) > 1:
            self.require_class_names(by_position)
        names = {name for own in classes for name in own}
        if len({type(name) for name in names}) > 1:
            raise InvalidInput(
                "some of these models name their classes by integers and some by strings, so they "
                "cannot be aligned. Push each with the same kind of classes=."
            )
        return sorted(names)

    def _member(
        self, model: Model, predicted: Predictions | None, classes: list[int | str]
    ) -> Member:
        matrix = predicted or model.probabilities
        if matrix is None:
            remedy = (
                'Pick the first batch with "auto".' if model.name == PROXY else _PUSH_PROBABILITIES
            )
            raise MissingInput(f"probabilities, and {self.lacking(model)}. {remedy}")
        place = {name: column for column, name in enumerate(classes)}
        columns = tuple(place[name] for name in (predicted or model).classes)
        return Member(matrix, self.read(model).members, columns)

    def having(self, rows: Ints, state: str, what: str, inputs: Sequence[Input]) -> Ints:
        has = np.all([source.has(rows) for source in inputs], axis=0)
        if not has.all():
            self.note(f"{(~has).sum():,} {state} samples have no {what} and were not counted")
        return np.asarray(rows[has])
