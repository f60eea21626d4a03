"""Yoo and Kweon 2019, "Learning Loss for Active Learning"."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from shortlist import InvalidInput
from shortlist.torch.calling import pooled


class LossPrediction(nn.Module):
    """A small head that learns to predict each sample's loss (Yoo and Kweon 2019).

    It taps some of your network's layers: it records their outputs whenever they run. So run the
    network first, and then call the head with no inputs. Train it with `pairwise_loss`, and select
    the samples with the highest predicted loss.

    Args:
        taps: `{layer: width}` for each layer to tap. The width is its number of output features
            or channels. Tokens or pixels are averaged.
        hidden: The width that each tapped output is mapped to, 128 by default.

    Example:
        >>> head = LossPrediction({network[1]: 8})
        >>> losses = nn.functional.cross_entropy(network(x), y, reduction="none")
        >>> (losses.mean() + pairwise_loss(head(), losses)).backward()
        >>> push_outputs(pool, network, loader, "round-2", scores={"loss": lambda step: head()})
        >>> len(pool.select(5, "score", score="loss"))
        5
    """

    def __init__(self, taps: Mapping[nn.Module, int], hidden: int = 128) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Linear(width, hidden) for width in taps.values())
        """A linear layer for each tapped layer."""
        self.output = nn.Linear(hidden * len(taps), 1)
        """The linear layer from all branches to the predicted loss."""
        self._tapped = _Tapped()
        for number, (layer, width) in enumerate(taps.items()):
            layer.register_forward_hook(partial(self._tapped.keep, number, width))

    def forward(self, detach: bool = False) -> Tensor:
        """Predicts the losses of the minibatch that the network last ran on.

        Args:
            detach: If true, no gradient reaches the network, as in the paper's last epochs.

        Returns:
            (rows,) predictions. They rank the losses, but are not on their scale.

        Raises:
            InvalidInput: A tapped layer has not run yet.
        """
        if len(self._tapped) < len(self.branches):
            raise InvalidInput("a tapped layer has not run yet. Call the network first.")
        hidden = [
            branch(self._tapped[number].detach() if detach else self._tapped[number]).relu()
            for number, branch in enumerate(self.branches)
        ]
        predicted: Tensor = self.output(torch.cat(hidden, 1))[:, 0]
        return predicted


class _Tapped(dict[int, Tensor]):
    """The latest output of each tapped layer, as (rows, width), by the layer's number."""

    def keep(self, number: int, width: int, layer: nn.Module, inputs: Any, output: Any) -> None:
        features = output[0] if isinstance(output, tuple) else output
        last = features.ndim == 3 and features.shape[2] == width
        self[number] = pooled(features, channels_last=last).clone()

    def __reduce__(self) -> tuple[Any, ...]:
        # The network's hooks hold this object. Its tensors cannot be copied, so copies start empty.
        return _Tapped, ()


def pairwise_loss(predicted: Tensor, losses: Tensor, margin: float = 1.0) -> Tensor:
    """The loss that trains `LossPrediction` to rank samples as their true losses do.

    It pairs the first half of the minibatch with the second half.

    Args:
        predicted: (rows,), from the `LossPrediction`.
        losses: (rows,), each sample's true loss. No gradient flows through them.
        margin: How far apart a pair's predictions should be, 1 by default.

    Returns:
        A scalar: the mean hinge loss of the pairs.
    """
    half = len(predicted) // 2
    order = (losses[:half] - losses[half : 2 * half]).detach().sign()
    gaps = predicted[:half] - predicted[half : 2 * half]
    return (margin - order * gaps).clamp(min=0).sum() / max(half, 1)
