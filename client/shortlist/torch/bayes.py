"""Bayes-by-backprop (Blundell et al. 2015): each weight is mu + softplus(rho) * noise."""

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
    """Makes a linear or convolutional layer Bayesian, or every one in a module, in place.

    In training each call draws new weights; in evaluation it uses their means. Call this before
    making the optimiser.
    """
    for layer in list(module.modules()):
        for name in ("weight", "bias") if isinstance(layer, _LAYERS) else ():
            if getattr(layer, name) is not None and not parametrize.is_parametrized(layer, name):
                posterior = _Gaussian(getattr(layer, name), prior_std, initial_std)
                parametrize.register_parametrization(layer, name, posterior)
    _posteriors(module)
    return module


def kl_divergence(module: nn.Module) -> Tensor:
    """From the weights' posterior to their zero-mean Gaussian prior."""
    terms = []
    for mean, posterior in _posteriors(module):
        ratio = nn.functional.softplus(posterior.rho) / posterior.prior_std
        terms.append(((ratio**2 + (mean / posterior.prior_std) ** 2 - 1) / 2 - ratio.log()).sum())
    return torch.stack(terms).sum()


def bayes_loss(module: nn.Module, summed_loss: Tensor, minibatches: int) -> Tensor:
    """One minibatch's share of the free energy. `summed_loss` uses `reduction="sum"`."""
    return summed_loss + kl_divergence(module) / minibatches


class BayesDraws(Committee):
    """`draws` sets of weights, the same ones for every minibatch and rank."""

    def __init__(self, module: nn.Module, draws: int = 10, seed: int = 0) -> None:
        super().__init__()
        check_count(draws, "draws", 1)
        _posteriors(module)
        self.module, self.draws, self.seed = module, draws, seed

    @property
    def members(self) -> int:
        return self.draws * members_of(self.module)

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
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
