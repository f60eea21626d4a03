"""Bayes-by-backprop (Blundell et al. 2015): each weight is a Gaussian that training fits.

A draw of a weight is mean + softplus(rho) * noise, where the mean and rho are parameters.
"""

import math
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from shortlist import InvalidInput
from shortlist.inputs import check_count
from shortlist.torch.calling import Committee, evaluating, members_of, stack_members

Module = TypeVar("Module", bound=nn.Module)

_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


class _Gaussian(nn.Module):
    def __init__(self, mean: Tensor, prior_std: float, initial_std: float) -> None:
        super().__init__()
        self.rho = nn.Parameter(torch.full_like(mean, math.log(math.expm1(initial_std))))
        self.prior_std = prior_std
        self.seed: int | None = None

    def forward(self, mean: Tensor) -> Tensor:
        if self.seed is None and not self.training:
            return mean
        source = None if self.seed is None else torch.Generator(mean.device).manual_seed(self.seed)
        noise = torch.randn(mean.shape, generator=source, device=mean.device, dtype=mean.dtype)
        return mean + nn.functional.softplus(self.rho) * noise


def bayesian(module: Module, prior_std: float = 1.0, initial_std: float = 0.01) -> Module:
    """Gives each weight of the linear and convolutional layers a Gaussian distribution, in place.

    This is Bayes-by-backprop (Blundell et al. 2015). In training mode each call draws new weights,
    and in evaluation mode it uses their means. Call this before making the optimiser. Then train
    with `bayes_loss`, and push `BayesDraws`.

    Args:
        module: One such layer, or a network, in which all of them are changed.
        prior_std: The standard deviation of each weight's zero-mean prior, 1 by default.
        initial_std: Each weight's standard deviation before training, 0.01 by default.

    Returns:
        The same module.

    Raises:
        InvalidInput: It has no linear or convolutional layer.

    Example:
        >>> network = bayesian(network)
        >>> summed = nn.functional.cross_entropy(network(x), y, reduction="sum")
        >>> bayes_loss(network, summed, minibatches=1).backward()
        >>> BayesDraws(network, draws=5)(x).shape
        torch.Size([20, 5, 3])
    """
    for layer in list(module.modules()):
        for name in ("weight", "bias") if isinstance(layer, _LAYERS) else ():
            if getattr(layer, name) is not None and not parametrize.is_parametrized(layer, name):
                posterior = _Gaussian(getattr(layer, name), prior_std, initial_std)
                parametrize.register_parametrization(layer, name, posterior)
    _posteriors(module)
    return module


def kl_divergence(module: nn.Module) -> Tensor:
    """The KL divergence of a Bayesian module's weights from their prior.

    Args:
        module: A module that has been through `bayesian`.

    Returns:
        A scalar, summed over all weights.

    Raises:
        InvalidInput: The module has no Bayesian layer.
    """
    terms = []
    for mean, posterior in _posteriors(module):
        ratio = nn.functional.softplus(posterior.rho) / posterior.prior_std
        terms.append(((ratio**2 + (mean / posterior.prior_std) ** 2 - 1) / 2 - ratio.log()).sum())
    return torch.stack(terms).sum()


def bayes_loss(module: nn.Module, summed_loss: Tensor, minibatches: int) -> Tensor:
    """The training loss of a Bayesian module: a minibatch's loss plus its share of the KL term.

    Args:
        module: A module that has been through `bayesian`.
        summed_loss: The minibatch's loss, computed with `reduction="sum"`.
        minibatches: How many minibatches an epoch has.

    Returns:
        The scalar `summed_loss + kl_divergence(module) / minibatches`.

    Raises:
        InvalidInput: The module has no Bayesian layer.
    """
    return summed_loss + kl_divergence(module) / minibatches


class BayesDraws(Committee):
    """A committee whose members are draws of a Bayesian network's weights.

    The draws are the same for every minibatch and rank, as the strategy "batch_bald" needs.

    Args:
        module: A module that has been through `bayesian`.
        draws: How many sets of weights to draw, 10 by default.
        seed: Decides the draws, 0 by default.

    Raises:
        InvalidInput: The module has no Bayesian layer, or `draws` is below 1.
    """

    def __init__(self, module: nn.Module, draws: int = 10, seed: int = 0) -> None:
        super().__init__()
        check_count(draws, "draws", 1)
        _posteriors(module)
        self.module = module
        """The network."""
        self.draws = draws
        """How many sets of weights are drawn."""
        self.seed = seed
        """Decides the draws."""

    @property
    def members(self) -> int:
        return self.draws * members_of(self.module)

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """Runs the module in evaluation mode, once with each set of weights.

        Args:
            *args: Passed to the module.
            **kwargs: Passed to the module.

        Returns:
            Logits of shape (rows, members, classes).
        """
        posteriors, outputs = [posterior for _, posterior in _posteriors(self.module)], []
        try:
            with evaluating(self.module):
                for draw in range(self.draws):
                    for number, posterior in enumerate(posteriors):
                        posterior.seed = hash((self.seed, draw, number))
                    outputs.append(self.module(*args, **kwargs))
        finally:
            for posterior in posteriors:
                posterior.seed = None
        return stack_members(outputs)


def _posteriors(module: nn.Module) -> list[tuple[Tensor, _Gaussian]]:
    found = [
        (chain.original, posterior)
        for chain in module.modules()
        if isinstance(chain, parametrize.ParametrizationList)
        for posterior in chain
        if isinstance(posterior, _Gaussian)
    ]
    if not found:
        raise InvalidInput(
            "the module has no Bayesian layer. Pass one with linear or convolutional layers "
            "through bayesian() first."
        )
    return found
