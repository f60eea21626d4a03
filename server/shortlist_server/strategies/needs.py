"""What strategies can ask of a snapshot, and the options that change it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from shortlist.errors import MissingInput
from shortlist_index.ranking import Scorer, negated_score, stored_score
from shortlist_server.strategies.base import choices
from shortlist_server.strategies.snapshot import Input, Model, Need, Snapshot

Found = TypeVar("Found", bound=Input)


@dataclass(frozen=True)
class Named(Generic[Found]):
    name: str
    find: Callable[[Snapshot], Found]

    def __str__(self) -> str:
        return self.name


EMBEDDINGS = Named("embeddings", lambda snapshot: snapshot.embeddings)
PROBABILITIES = Named("probabilities", lambda snapshot: snapshot.probabilities)
GRADIENTS = Named("gradient embeddings", lambda snapshot: snapshot.gradients)


@dataclass(frozen=True)
class PushedScore:
    name: str | None = None
    """None means the model's only one."""
    largest: bool = True

    def __str__(self) -> str:
        return "scores"

    def find(self, snapshot: Snapshot) -> Scorer:
        model = snapshot.models[-1] if snapshot.models else Model("")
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
        return Scorer(
            stored_score if self.largest else negated_score, snapshot.read(model).scores[name]
        )


@dataclass(frozen=True)
class ScoreOptions:
    score: str | None = None
    """The name of a pushed score."""
    largest: bool = True
    """False prefers its smallest values."""

    @property
    def pushed(self) -> PushedScore:
        return PushedScore(self.score, self.largest)

    def needs(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        """A pushed score stands in for the probabilities."""
        replaced: list[Need] = [PushedScore(), PROBABILITIES] if self.score else [PushedScore()]
        return tuple(self.pushed if need in replaced else need for need in needs)
