"""Which class each member of a committee predicts."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Ints, Mask
from shortlist_index.spaces import Member, load


@dataclass(frozen=True)
class Votes:
    parts: tuple[Member, ...]
    chosen: tuple[bool, ...]
    """For each part, whether it holds each member's class, by position, and not probabilities."""
    classes: int
    multilabel: bool

    @property
    def members(self) -> int:
        return sum(part.members for part in self.parts)

    @property
    def width(self) -> int:
        if self.multilabel:
            return self.members * self.classes
        return sum(part.matrix.width for part in self.parts)

    @property
    def key(self) -> Hashable:
        return "votes", tuple((part.matrix.key, part.classes) for part in self.parts)

    def has(self, rows: Ints) -> Mask:
        return np.asarray(np.all([part.matrix.has(rows) for part in self.parts], axis=0))

    def cast(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, problems, members): one problem of classes, or one of 0 and 1 for each label."""
        stacked = []
        for part, chosen in zip(self.parts, self.chosen, strict=True):
            own = load(part.matrix, rows, device).view(len(rows), part.members, -1)
            classes = torch.tensor(part.classes, dtype=torch.int64, device=device)
            if self.multilabel:
                votes = classes.new_zeros(len(rows), part.members, self.classes)
                votes[..., classes] = (own > 0.5).long()
            else:
                votes = classes[own.long() if chosen else own.argmax(2, keepdim=True)]
            stacked.append(votes)
        return torch.cat(stacked, 1).transpose(1, 2).contiguous()

    def agreeing(self, rows: Ints, device: torch.device) -> Tensor:
        """For each vote, the share of members that cast the same one; ascending, in float64."""
        votes = self.cast(rows, device).sort(2).values
        counts = torch.searchsorted(votes, votes, right=True) - torch.searchsorted(votes, votes)
        return counts.sort(2).values.double() / self.members
