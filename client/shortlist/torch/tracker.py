"""What training shows about each sample: forgetting events and label dispersion."""

import torch
from torch import Tensor

from shortlist import InvalidInput
from shortlist.torch.calling import as_classes


class Tracker:
    """For `size` samples, known by their positions from 0."""

    def __init__(self, size: int) -> None:
        self.events = torch.zeros(size, dtype=torch.int64)
        """How often each went from predicted rightly to predicted wrongly (Toneva et al. 2019)."""
        self.learned = torch.zeros(size, dtype=torch.bool)
        self._right = torch.zeros(size, dtype=torch.bool)
        self._seen = torch.zeros(size, dtype=torch.bool)
        self._votes: Tensor | None = None

    def minibatch(self, positions: Tensor, logits: Tensor, targets: Tensor) -> None:
        """Call at each training step. Multilabel targets are right only as a whole."""
        multilabel = targets.ndim == 2
        logits = as_classes(logits.detach(), multilabel)
        right = (
            ((logits > 0) == (targets > 0.5)).all(1) if multilabel else logits.argmax(1) == targets
        )
        positions, right = positions.cpu(), right.cpu()
        self.events[positions] += self._right[positions] & ~right
        self._right[positions], self._seen[positions] = right, True
        self.learned[positions] |= right

    def epoch(self, positions: Tensor, logits: Tensor) -> None:
        """Call once an epoch for each sample, labeled or not, in as many calls as suit you."""
        logits = as_classes(logits.detach(), multilabel=False)
        if self._votes is None:
            self._votes = torch.zeros(len(self.events), logits.shape[1], dtype=torch.int16)
        self._votes[positions.cpu(), logits.argmax(1).cpu()] += 1

    @property
    def unforgettable(self) -> Tensor:
        """Learned and never forgotten, so safe to prune."""
        return self.learned & (self.events == 0)

    def forgetting(self) -> Tensor:
        """The events as a score. A sample that was seen but never learned ranks highest."""
        return self.events.masked_fill(self._seen & ~self.learned, int(self.events.max()) + 1)

    def dispersion(self) -> Tensor:
        """The share of epochs that did not predict its commonest class (Bengar et al. 2021)."""
        if self._votes is None:
            raise InvalidInput("no epoch has been recorded. Call epoch(positions, logits) first.")
        epochs = self._votes.sum(1)
        return (epochs - self._votes.amax(1)) / epochs.clamp(min=1)
