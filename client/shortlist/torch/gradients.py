"""Per-sample gradients of the cross-entropy, through `torch.func`, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from shortlist import InvalidInput
from shortlist.torch.calling import (
    arguments_of,
    as_classes,
    call_with,
    each_tensor,
    evaluating,
    logits_of,
)

_HELD_NUMBERS = 1 << 26  # how many numbers of per-sample gradients are in memory at once


@torch.no_grad()
def expected_gradient_length(
    module: nn.Module,
    inputs: Any,
    *,
    parameters: Iterable[nn.Parameter] | None = None,
    likeliest: int | None = None,
) -> Tensor:
    """Scores how much each sample's label would change the network (Settles et al. 2007).

    For each class it takes the length of the cross-entropy's gradient, as if that class were the
    label, and weights it by the class's probability. That costs a backward pass for each class.

    Args:
        module: A classifier that `torch.func.vmap` can run. It is run in evaluation mode.
        inputs: A minibatch on the module's device: a tensor, a tuple of positional arguments,
            or a mapping of keyword arguments.
        parameters: The module's parameters to differentiate. The default is all that require a
            gradient.
        likeliest: Sums over only this many of each sample's likeliest classes. The default is all.

    Returns:
        (rows,) scores, where higher is more worth a label.

    Raises:
        InvalidInput: There is no parameter to differentiate.

    Example:
        >>> egl = lambda step: expected_gradient_length(network, step.inputs)
        >>> push_outputs(pool, network, loader, "round-2", scores={"egl": egl})
        >>> len(pool.select(5, "score", score="egl"))
        5
    """
    with evaluating(module):
        p = _logits(module, inputs, multilabel=False).softmax(1)
        chances, labels = p.topk(min(likeliest or p.shape[1], p.shape[1]), 1)
        chosen, total = _chosen(module, parameters), p.new_zeros(len(p))
        for chance, label in zip(chances.T, labels.T, strict=True):
            residuals = p - nn.functional.one_hot(label, p.shape[1])
            squares = [
                torch.stack([gradient.square().sum(1) for gradient in gradients]).sum(0)
                for gradients in _gradients(module, chosen, inputs, residuals)
            ]
            total += chance * torch.cat(squares).sqrt()
    return total


@torch.no_grad()
def gradient_embeddings(
    module: nn.Module,
    inputs: Any,
    *,
    parameters: Iterable[nn.Parameter] | None = None,
    dimensions: int | None = None,
    seed: int = 0,
    multilabel: bool = False,
) -> Tensor:
    """Each sample's gradient of the cross-entropy, as if its predicted label were the true one.

    Push these to have the strategy "badge" use more of the network than its last layer.

    Args:
        module: A classifier that `torch.func.vmap` can run. It is run in evaluation mode.
        inputs: A minibatch on the module's device: a tensor, a tuple of positional arguments,
            or a mapping of keyword arguments.
        parameters: The module's parameters to differentiate. The default is all that require a
            gradient.
        dimensions: Projects each gradient at random to this many numbers, in a way that keeps
            distances on average. By default there is one number for each weight.
        seed: Decides the projection, 0 by default. Use one seed for all of a model's minibatches.
        multilabel: True if each logit is a class of its own, under a sigmoid. False by default.

    Returns:
        (rows, dimensions).

    Raises:
        InvalidInput: There is no parameter to differentiate.

    Example:
        >>> gradient_embeddings(network, x, dimensions=16).shape
        torch.Size([20, 16])
    """
    with evaluating(module):
        logits = _logits(module, inputs, multilabel)
        if multilabel:
            residuals = logits.sigmoid() - (logits > 0).float()
        else:
            residuals = logits.softmax(1) - nn.functional.one_hot(logits.argmax(1), logits.shape[1])
        chosen = _chosen(module, parameters)
        project = _sketch(sum(p.numel() for p in chosen.values()), dimensions, seed, logits.device)
        parts = _gradients(module, chosen, inputs, residuals)
        return torch.cat([project(torch.cat(gradients, 1)) for gradients in parts])


def _logits(module: nn.Module, inputs: Any, multilabel: bool) -> Tensor:
    return as_classes(logits_of(call_with(module, inputs)), multilabel).float()


def _chosen(module: nn.Module, parameters: Iterable[nn.Parameter] | None) -> dict[str, Tensor]:
    wanted = None if parameters is None else set(parameters)
    chosen = {
        name: parameter.detach()
        for name, parameter in module.named_parameters()
        if (parameter.requires_grad if wanted is None else parameter in wanted)
    }
    if not chosen:
        raise InvalidInput(
            "no parameter to differentiate. Pass some of the module's as parameters=."
        )
    return chosen


def _gradients(
    module: nn.Module, chosen: dict[str, Tensor], inputs: Any, residuals: Tensor
) -> Iterator[list[Tensor]]:
    """Yields per-sample gradients for a few samples at a time: (samples, size) for each parameter.

    `residuals` are the loss's gradients with respect to the logits.
    """

    def loss(parameters: dict[str, Tensor], one: Any, residual: Tensor) -> Tensor:
        args, kwargs = arguments_of(each_tensor(one, lambda tensor: tensor[None]))
        logits = logits_of(functional_call(module, parameters, args, kwargs)).flatten()
        return (logits * residual[-len(logits) :]).sum()

    step = max(1, _HELD_NUMBERS // sum(parameter.numel() for parameter in chosen.values()))
    for rows in torch.split(torch.arange(len(residuals)), step):
        some = each_tensor(inputs, lambda tensor, rows=rows: tensor[rows])  # type: ignore[misc]
        found = vmap(grad(loss), in_dims=(None, 0, 0))(chosen, some, residuals[rows])
        yield [gradient.reshape(len(rows), -1).float() for gradient in found.values()]


def _sketch(
    numbers: int, dimensions: int | None, seed: int, device: torch.device
) -> Callable[[Tensor], Tensor]:
    """A count sketch: each number is added, with a random sign, to one of `dimensions` buckets."""
    if dimensions is None:
        return lambda gradients: gradients
    draws = torch.randint(2 * dimensions, (numbers,), generator=torch.Generator().manual_seed(seed))
    buckets, signs = (draws // 2).to(device), (draws % 2 * 2.0 - 1).to(device)
    return lambda gradients: gradients.new_zeros(len(gradients), dimensions).index_add_(
        1, buckets, gradients * signs
    )
