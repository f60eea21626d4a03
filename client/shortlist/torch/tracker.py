"""What training shows about each sample: forgetting events and label dispersion."""

import torch
from torch import Tensor

from shortlist import InvalidInput
from shortlist.torch.calling import as_classes


class Tracker:
    """Records how a network's predictions for each sample change during training.

    A sample is *forgotten* when it goes from predicted rightly to predicted wrongly (Toneva et al.
    2019), which points to wrong labels. Its *dispersion* is how unsteady its predicted class is
    over the epochs (Bengar et al. 2021), which points to samples worth a label.

    A tracker counts only what its own process sees.

    Args:
        size: How many samples there are. They are known by their positions, from 0.

    Example:
        >>> tracker, positions = Tracker(len(x)), torch.arange(len(x))
        >>> for epoch in range(3):
        ...     tracker.minibatch(positions, network(x), y)
        ...     tracker.epoch(positions, network(x))
        >>> pool.push(range(20), "round-2", scores={"dispersion": tracker.dispersion()})
        20
    """

    def __init__(self, size: int) -> None:
        self.events = torch.zeros(size, dtype=torch.int64)
        """(size,): how often each sample has been forgotten."""
        self.learned = torch.zeros(size, dtype=torch.bool)
        """(size,): whether each sample has ever been predicted rightly."""
        self._right = torch.zeros(size, dtype=torch.bool)
        self._seen = torch.zeros(size, dtype=torch.bool)
        self._votes: Tensor | None = None

    def minibatch(self, positions: Tensor, logits: Tensor, targets: Tensor) -> None:
        """Records which predictions are right, for `forgetting`. Call it at each training step.

        Args:
            positions: (rows,) positions of the minibatch's samples.
            logits: (rows, classes), from the network.
            targets: (rows,) class numbers, or for multilabel (rows, classes) of 0 and 1. A
                multilabel prediction is right only if all its classes are.
        """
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
        """Records predicted classes, for `dispersion`. Give it each sample once an epoch.

        Include the unlabeled samples. One epoch may take any number of calls.

        Args:
            positions: (rows,) positions of the samples.
            logits: (rows, classes), from the network.
        """
        logits = as_classes(logits.detach(), multilabel=False)
        if self._votes is None:
            self._votes = torch.zeros(len(self.events), logits.shape[1], dtype=torch.int16)
        self._votes[positions.cpu(), logits.argmax(1).cpu()] += 1

    @property
    def unforgettable(self) -> Tensor:
        """(size,): whether each sample was learned and never forgotten, so is safe to prune."""
        return self.learned & (self.events == 0)

    def forgetting(self) -> Tensor:
        """Scores how likely each sample's label is to be wrong.

        Returns:
            (size,) counts of how often each was forgotten. A sample that was seen but never
            learned gets one more than the highest count.
        """
        return self.events.masked_fill(self._seen & ~self.learned, int(self.events.max()) + 1)

    def dispersion(self) -> Tensor:
        """Scores how unsteady each sample's predicted class has been.

        Returns:
            (size,) shares of the epochs that did not predict the sample's commonest class.

        Raises:
            InvalidInput: `epoch` has not been called.
        """
        if self._votes is None:
            raise InvalidInput("no epoch has been recorded. Call epoch(positions, logits) first.")
        epochs = self._votes.sum(1)
        return (epochs - self._votes.amax(1)) / epochs.clamp(min=1)
