"""Ebrahimi et al. 2020, "Minimax Active Learning"."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from shortlist.torch.discriminator import discrimination_loss, perceptron


class MAL(nn.Module):
    """A cosine classifier on your encoder's (rows, width) features, and a discriminator on them."""

    def __init__(
        self,
        encoder: nn.Module,
        width: int,
        classes: int,
        temperature: float = 0.05,
        entropy_weight: float = 0.1,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = nn.Linear(width, classes, bias=False)
        self.discriminator = perceptron(width, 256, 1)
        self._temperature, self._entropy_weight = temperature, entropy_weight

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._logits(self._features(*args, **kwargs))

    def loss(self, labeled: Any, targets: Tensor, unlabeled: Any) -> Tensor:
        """Trains every part, with one optimiser over `parameters()`."""
        known, unknown = self._features(labeled), self._features(unlabeled)
        # 2 * x.detach() - x equals x, but reverses its gradient. So the classifier raises the
        # entropy of the unlabeled samples, while the encoder lowers it.
        log_p = self._logits(2 * unknown.detach() - unknown).log_softmax(1)
        entropy = -(log_p.exp() * log_p).sum(1).mean()
        return (
            functional.cross_entropy(self._logits(known), targets)
            - self._entropy_weight * entropy
            + discrimination_loss(self.discriminator, known, unknown)
        )

    def labeled_probability(self, embeddings: Tensor) -> Tensor:
        """The score that the `mal` strategy reads, from a `Step`'s embeddings."""
        probability: Tensor = self.discriminator(embeddings)[:, 0].sigmoid()
        return probability

    def _features(self, *args: Any, **kwargs: Any) -> Tensor:
        return functional.normalize(self.encoder(*args, **kwargs))

    def _logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.classifier(features) / self._temperature
        return logits
