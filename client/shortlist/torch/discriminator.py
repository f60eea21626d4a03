"""The discriminator of VAAL and MAL, which tells labeled samples (1) from unlabeled ones (0)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs),
    )


def verdict_loss(logits: Tensor, labeled: bool) -> Tensor:
    """The cross-entropy of a discriminator's logits against "all labeled" or "all unlabeled"."""
    return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, labeled))


def discrimination_loss(discriminator: nn.Module, labeled: Tensor, unlabeled: Tensor) -> Tensor:
    """The discriminator's loss. The features are detached, so it trains nothing else."""
    on_labeled = verdict_loss(discriminator(labeled.detach()), labeled=True)
    return on_labeled + verdict_loss(discriminator(unlabeled.detach()), labeled=False)
