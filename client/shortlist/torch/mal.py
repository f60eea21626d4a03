"""Ebrahimi et al. 2020, "Minimax Active Learning"."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from shortlist.torch.discriminator import discrimination_loss, perceptron


class MAL(nn.Module):
    """Minimax Active Learning (Ebrahimi et al. 2020), around your own encoder.

    It adds a classifier on the encoder's normalised features, and a discriminator that learns to
    tell labeled samples from unlabeled ones. The strategy "mal" then picks uncertain samples among
    those that look unlabeled.

    Args:
        encoder: A module from inputs to (rows, width) features.
        width: The number of features.
        classes: The number of classes.
        temperature: What the classifier's outputs are divided by, 0.05 by default.
        entropy_weight: The weight in the loss of the unlabeled samples' entropy, 0.1 by default.

    Example:
        >>> mal = MAL(network[:2], width=8, classes=3)
        >>> mal.loss(x[:10], y[:10], x[10:]).backward()
        >>> labeled = lambda step: mal.labeled_probability(step.embeddings)
        >>> push_outputs(pool, mal, loader, "round-2", scores={"labeled": labeled})
        >>> len(pool.select(5, "mal"))
        5
    """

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
        """Your encoder."""
        self.classifier = nn.Linear(width, classes, bias=False)
        """The linear layer on the normalised features."""
        self.discriminator = perceptron(width, 256, 1)
        """From normalised features to the logit of being labeled."""
        self._temperature, self._entropy_weight = temperature, entropy_weight

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """Classifies a minibatch.

        Args:
            *args: Passed to the encoder.
            **kwargs: Passed to the encoder.

        Returns:
            Logits of shape (rows, classes).
        """
        return self._logits(self._features(*args, **kwargs))

    def loss(self, labeled: Any, targets: Tensor, unlabeled: Any) -> Tensor:
        """The loss that trains all three parts, with one optimiser over `parameters()`.

        Args:
            labeled: A minibatch of labeled inputs, as the encoder's one argument.
            targets: (rows,) class numbers for those.
            unlabeled: A minibatch of unlabeled inputs, of any size.

        Returns:
            A scalar.
        """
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
        """How much each sample looks like a labeled one. Push it as a score for the strategy "mal".

        Args:
            embeddings: (rows, width) normalised features, as in `Step.embeddings`.

        Returns:
            (rows,) probabilities, from the discriminator.
        """
        probability: Tensor = self.discriminator(embeddings)[:, 0].sigmoid()
        return probability

    def _features(self, *args: Any, **kwargs: Any) -> Tensor:
        return functional.normalize(self.encoder(*args, **kwargs))

    def _logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.classifier(features) / self._temperature
        return logits
