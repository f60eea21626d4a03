"""Which class each member of a committee predicts."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Ints, Mask
from shortlist_index.vectors.matrices import load
from shortlist_index.vectors.probabilities import CommitteeModel


@dataclass(frozen=True)
class Votes:
    models: tuple[CommitteeModel, ...]
    chosen: tuple[bool, ...]
    """For each model, whether it stores predicted classes. The others vote by probability."""
    classes: int
    multilabel: bool

    @property
    def members(self) -> int:
        return sum(model.members for model in self.models)

    @property
    def width(self) -> int:
        if self.multilabel:
            return self.members * self.classes
        return sum(model.matrix.width for model in self.models)

    @property
    def key(self) -> Hashable:
        return "votes", tuple((model.matrix.key, model.classes) for model in self.models)

    def has(self, rows: Ints) -> Mask:
        return np.asarray(np.all([model.matrix.has(rows) for model in self.models], axis=0))

    def cast(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, problems, members): one problem of classes, or one of 0 and 1 for each label."""
        stacked = []
        for model, chosen in zip(self.models, self.chosen, strict=True):
            values = load(model.matrix, rows, device).view(len(rows), model.members, -1)
            classes = torch.tensor(model.classes, dtype=torch.int64, device=device)
            if self.multilabel:
                votes = classes.new_zeros(len(rows), model.members, self.classes)
                votes[..., classes] = (values > 0.5).long()
            else:
                votes = classes[values.long() if chosen else values.argmax(2, keepdim=True)]
            stacked.append(votes)
        return torch.cat(stacked, 1).transpose(1, 2).contiguous()

    def agreeing(self, rows: Ints, device: torch.device) -> Tensor:
        """For each vote, the share of members that cast the same one; ascending, in float64."""
        votes = self.cast(rows, device).sort(2).values
        counts = torch.searchsorted(votes, votes, right=True) - torch.searchsorted(votes, votes)
        return counts.sort(2).values.double() / self.members
