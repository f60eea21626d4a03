"""Tells labeled samples (1) from unlabeled ones (0), for VAAL and MAL."""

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


def taken_for(logits: Tensor, labeled: bool) -> Tensor:
    """The loss of a discriminator that should say so."""
    return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, labeled))


def discrimination_loss(discriminator: nn.Module, labeled: Tensor, unlabeled: Tensor) -> Tensor:
    """Trains the discriminator alone."""
    return taken_for(discriminator(labeled.detach()), True) + taken_for(
        discriminator(unlabeled.detach()), False
    )
