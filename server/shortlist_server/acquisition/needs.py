"""What strategies can ask of a view, and the options that change it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from shortlist.errors import InvalidInput, MissingInput
from shortlist_index.backend import Floats
from shortlist_index.sharding import Scorer, negated_score, stored_score
from shortlist_index.vectors import Matrix, Probabilities, Stored, Votes
from shortlist_server.acquisition.sources import ModelView
from shortlist_server.acquisition.view import Need, PoolView, Sources
from shortlist_server.hints import choices

Array = TypeVar("Array", bound=Stored)
Members = TypeVar("Members", Probabilities, Votes)


@dataclass(frozen=True)
class ArrayNeed(Generic[Array]):
    name: str
    find: Callable[[PoolView], Array]
    sources: Callable[[PoolView], Sources]

    def __str__(self) -> str:
        return self.name


def _outputs_of(models: Iterable[ModelView]) -> Sources:
    return Sources(frozenset(model.name for model in models))


def _of_embeddings(view: PoolView) -> Sources:
    return Sources(embeddings=view.embedding_source)


def _of_probabilities(view: PoolView) -> Sources:
    return _outputs_of(view.having("probabilities"))


def _of_gradients(view: PoolView) -> Sources:
    if pushed := view.having("gradients")[-1:]:
        return _outputs_of(pushed) | Sources(embeddings=pushed[0].name)
    return _of_embeddings(view) | _of_probabilities(view)


EMBEDDINGS = ArrayNeed("embeddings", lambda view: view.embeddings, _of_embeddings)
PROBABILITIES = ArrayNeed("probabilities", lambda view: view.probabilities, _of_probabilities)
GRADIENTS = ArrayNeed("gradient embeddings", lambda view: view.gradients, _of_gradients)
COMMITTEE = ArrayNeed(
    "a committee's probabilities", lambda view: _committee(view), _of_probabilities
)
VOTES = ArrayNeed(
    "a committee's probabilities or predictions",
    lambda view: _several(view.votes),
    lambda view: _outputs_of(view.voters),
)


def _committee(view: PoolView) -> Probabilities:
    lacking = [model for model in view.models if not model.probabilities]
    if view.probabilities.members < 2 and lacking:
        raise MissingInput(f"probabilities of two or more, and {view.lacking(lacking[0])}.")
    return _several(view.probabilities)


def _several(source: Members) -> Members:
    if source.members < 2:
        raise MissingInput(
            "a committee, and this is one model. Pass a list of models, or "
            "push(ids, ..., members=T) with probabilities of shape (n, T, classes)."
        )
    return source


@dataclass(frozen=True)
class PushedScore:
    name: str | None = None
    """None means the model's only one."""
    largest: bool = True

    def __str__(self) -> str:
        return "scores"

    def sources(self, view: PoolView) -> Sources:
        return _outputs_of([self._model(view)])

    def scorer(self, view: PoolView) -> Scorer:
        return Scorer(stored_score if self.largest else negated_score, self.find(view))

    def find(self, view: PoolView) -> Matrix:
        model = self._model(view)
        if not model.scores:
            raise MissingInput(
                f"scores, and {view.lacking(model)}. Push them with "
                'push(ids, model=NAME, scores={"loss": ...}).'
            )
        name = self.name or (next(iter(model.scores)) if len(model.scores) == 1 else "")
        if name not in model.scores:
            asked = (
                f"the score {name!r}, which model {model.name!r} lacks" if name else "score=NAME"
            )
            raise MissingInput(f"{asked}. {choices(name, model.scores)}")
        return model.scores[name]

    def _model(self, view: PoolView) -> ModelView:
        scored = view.having("scores")
        matching = [model for model in scored if self.name in model.scores]
        return (matching or scored or view.models or [ModelView("")])[-1]


@dataclass(frozen=True)
class ScoreOptions:
    score: str | None = None
    """The name of a pushed score."""
    largest: bool = True
    """False prefers its smallest values."""

    @property
    def pushed(self) -> PushedScore:
        return PushedScore(self.score, self.largest)

    def signed(self, scores: Floats) -> Floats:
        """Ranking scores as the user pushed them."""
        return -scores if self.score and not self.largest else scores

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        """A pushed score stands in for the probabilities."""
        if not (self.largest or self.score or PushedScore() in needs):
            raise InvalidInput("largest=False reverses a pushed score. Name one with score=.")
        replaced: list[Need] = [PushedScore(), PROBABILITIES] if self.score else [PushedScore()]
        return tuple(self.pushed if need in replaced else need for need in needs)
