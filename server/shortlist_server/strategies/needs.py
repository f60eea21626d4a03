"""What strategies can ask of a snapshot, and the options that change it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from shortlist.errors import InvalidInput, MissingInput
from shortlist_index.arrays import Floats
from shortlist_index.ranking import Scorer, negated_score, stored_score
from shortlist_index.spaces import Matrix, Probabilities
from shortlist_index.votes import Votes
from shortlist_server.strategies.base import choices
from shortlist_server.strategies.snapshot import Input, Model, Need, Snapshot

Found = TypeVar("Found", bound=Input)
Members = TypeVar("Members", Probabilities, Votes)


@dataclass(frozen=True)
class Named(Generic[Found]):
    name: str
    find: Callable[[Snapshot], Found]

    def __str__(self) -> str:
        return self.name


EMBEDDINGS = Named("embeddings", lambda snapshot: snapshot.embeddings)
PROBABILITIES = Named("probabilities", lambda snapshot: snapshot.probabilities)
GRADIENTS = Named("gradient embeddings", lambda snapshot: snapshot.gradients)
COMMITTEE = Named("a committee's probabilities", lambda snapshot: _committee(snapshot))
VOTES = Named(
    "a committee's probabilities or predictions", lambda snapshot: _several(snapshot.votes)
)


def _committee(snapshot: Snapshot) -> Probabilities:
    lacking = [model for model in snapshot.models if not model.probabilities]
    if snapshot.probabilities.members < 2 and lacking:
        raise MissingInput(f"probabilities of two or more, and {snapshot.lacking(lacking[0])}.")
    return _several(snapshot.probabilities)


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

    def find(self, snapshot: Snapshot) -> Scorer:
        return Scorer(stored_score if self.largest else negated_score, self.matrix(snapshot))

    def matrix(self, snapshot: Snapshot) -> Matrix:
        scored = [model for model in snapshot.models if model.scores]
        having = [model for model in scored if self.name in model.scores]
        model = (having or scored or snapshot.models or [Model("")])[-1]
        if not model.scores:
            raise MissingInput(
                f"scores, and {snapshot.lacking(model)}. Push them with "
                'push(ids, model=NAME, scores={"loss": ...}).'
            )
        name = self.name or (next(iter(model.scores)) if len(model.scores) == 1 else "")
        if name not in model.scores:
            asked = (
                f"the score {name!r}, which model {model.name!r} lacks" if name else "score=NAME"
            )
            raise MissingInput(f"{asked}. {choices(name, model.scores)}")
        return snapshot.read(model).scores[name]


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
