"""Calling a user's module, whatever it takes and returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from shortlist import InvalidInput


class Committee(nn.Module):
    """A module whose logits are (rows, members, classes)."""

    @property
    def members(self) -> int:
        """How many predictions it makes for each sample."""
        raise NotImplementedError


def members_of(module: nn.Module) -> int:
    return module.members if isinstance(module, Committee) else 1


def stack_members(outputs: Sequence[Any]) -> Tensor:
    """Joins the outputs of single models or committees into (rows, members, classes) logits."""
    each = map(logits_of, outputs)
    return torch.cat([t if t.ndim == 3 else t.view(len(t), 1, -1) for t in each], 1)


def arguments_of(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Inputs as a call's arguments: a mapping by keyword, a tuple by position, all else as one."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return (inputs if isinstance(inputs, tuple) else (inputs,)), {}


def call_with(module: nn.Module, inputs: Any) -> Any:
    args, kwargs = arguments_of(inputs)
    return module(*args, **kwargs)


def logits_of(output: Any) -> Tensor:
    """Finds them in a tensor, a Hugging Face output, a mapping or a tuple's first item."""
    if isinstance(output, Mapping):
        output = output.get("logits")
    elif isinstance(output, tuple | list):
        output = getattr(output, "logits", output[0])
    if not isinstance(output, Tensor):
        raise InvalidInput("the module returned no logits. Use one with a classification head.")
    return output


def as_classes(logits: Tensor, multilabel: bool) -> Tensor:
    """Gives logits an axis of classes. A lone logit z becomes (0, z), unless `multilabel`."""
    logits = logits[:, None] if logits.ndim == 1 else logits
    if logits.shape[-1] == 1 and not multilabel:
        return torch.cat([torch.zeros_like(logits), logits], -1)
    return logits


def each_tensor(inputs: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(inputs, Tensor):
        return change(inputs)
    if isinstance(inputs, Mapping):
        return {name: each_tensor(value, change) for name, value in inputs.items()}
    if isinstance(inputs, tuple | list):
        changed = [each_tensor(value, change) for value in inputs]
        return tuple(changed) if isinstance(inputs, tuple) else changed
    return inputs


def pooled(features: Tensor, channels_last: bool) -> Tensor:
    """Averages features over any positions, such as tokens or pixels, to give (rows, width)."""
    if features.ndim <= 2:
        return features
    return features.flatten(1, -2).mean(1) if channels_last else features.flatten(2).mean(2)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Puts a module in evaluation mode, and afterwards gives each layer its earlier mode back."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training
