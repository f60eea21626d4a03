"""Class probabilities of one model, or of a committee of them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Ints, Mask
from shortlist_index.vectors.matrices import Derived, Matrix, Stored, load


@dataclass(frozen=True)
class CommitteeModel:
    """One model of a committee. `classes` gives the committee's column for each of its own."""

    matrix: Matrix
    members: int
    classes: tuple[int, ...]


@dataclass(frozen=True)
class Probabilities:
    """One model, or several aligned by class. A class that a model lacks has probability 0."""

    models: tuple[CommitteeModel, ...]
    classes: int
    multilabel: bool = False

    @property
    def members(self) -> int:
        return sum(model.members for model in self.models)

    @property
    def width(self) -> int:
        return self.members * self.classes

    @property
    def key(self) -> Hashable:
        return tuple((model.matrix.key, model.classes) for model in self.models)

    def has(self, rows: Ints) -> Mask:
        return np.asarray(np.all([model.matrix.has(rows) for model in self.models], axis=0))

    def of_members(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, members, classes)"""
        stacked = []
        for model in self.models:
            values = load(model.matrix, rows, device).view(
                len(rows), model.members, len(model.classes)
            )
            if len(model.classes) < self.classes:
                aligned = values.new_zeros(len(rows), model.members, self.classes)
                aligned[..., model.classes] = values
                values = aligned
            stacked.append(values)
        return stacked[0] if len(stacked) == 1 else torch.cat(stacked, 1)

    def mean(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, classes)"""
        each = self.of_members(rows, device)
        return each[:, 0] if self.members == 1 else each.mean(1)

    def residuals(self, rows: Ints, device: torch.device) -> Tensor:
        """The probabilities less the predicted label: the loss's gradient at the logits."""
        mean = self.mean(rows, device)
        if self.multilabel:
            return mean.sub_((mean > 0.5).float())
        return mean.scatter_add_(1, mean.argmax(1, keepdim=True), mean.new_full((len(mean), 1), -1))


Other = TypeVar("Other", bound=Stored)


@dataclass(frozen=True)
class WithProbabilities(Derived, Generic[Other]):
    """For a score that reads a second array too."""

    other: Other
    probabilities: Probabilities
