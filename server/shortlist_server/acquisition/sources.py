"""The stored data behind a `PoolView`. The store implements these protocols."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist_index.backend import Ints
from shortlist_index.vectors import Matrix, StoredMatrix

PROXY = "proxy"
"""The name of the model that the server fits itself."""

ClassName = int | str


class Samples(Protocol):
    @property
    def states(self) -> NDArray[np.uint8]:
        """By ordinal."""

    def ids(self, rows: Ints) -> pa.Array: ...

    def rows_of(self, ids: pa.Array) -> Ints: ...


class Labels(Protocol):
    """The labels as they were when the view was taken."""

    def of(self, rows: Ints) -> list[Any]: ...

    def example(self) -> Any:
        """A label that shows their type, or None."""

    def outside(self, classes: int) -> ClassName | None:
        """A labeled class that is not one of the integers below `classes`, or None."""

    def unseen_at(self, moment: float) -> int:
        """How many of them a model that was pushed then cannot have been trained on."""


class PredictedLabels(Matrix, Protocol):
    """A model's labels without probabilities, in the form that `Votes` reads."""

    @property
    def classes(self) -> tuple[ClassName, ...]: ...


@dataclass(frozen=True)
class Vectors:
    matrix: StoredMatrix
    lengths: Matrix


@dataclass(frozen=True)
class ProxyWeights:
    classes: list[ClassName]
    values: NDArray[np.float32]
    """(classes, dimensions + 1)"""
    training: str
    """A digest of the features and labels that they were fitted on."""


@dataclass(frozen=True)
class ModelView:
    """One model's arrays. Any may be missing."""

    name: str
    classes: tuple[ClassName, ...] = ()
    classes_are_named: bool = True
    """False if they are 0, 1, ... only because the push gave no names."""
    members: int = 1
    probabilities: Matrix | None = None
    predicted: PredictedLabels | None = None
    embeddings: Vectors | None = None
    gradients: Vectors | None = None
    scores: Mapping[str, Matrix] = field(default_factory=dict)
    pushed_at: float = math.inf
    older_than_labels: bool = False
    fitted: ProxyWeights | None = None
    """Only for the proxy."""

    def without_embeddings(self) -> "ModelView":
        return replace(self, embeddings=None, gradients=None)

    def without_predictions(self) -> "ModelView":
        return replace(self, probabilities=None, predicted=None, classes=())
