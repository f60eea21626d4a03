"""Yoo and Kweon 2019, "Learning Loss for Active Learning"."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from shortlist import InvalidInput
from shortlist.torch.calling import pooled


class LossPrediction(nn.Module):
    """Predicts each sample's loss from the outputs of some of a network's layers.

    `taps` maps those layers to their widths. Run the network, then call this with no argument.
    """

    def __init__(self, taps: Mapping[nn.Module, int], hidden: int = 128) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Linear(width, hidden) for width in taps.values())
        self.output = nn.Linear(hidden * len(taps), 1)
        self._tapped = _Tapped()
        for number, (layer, width) in enumerate(taps.items()):
            layer.register_forward_hook(partial(self._tapped.keep, number, width))

    def forward(self, detach: bool = False) -> Tensor:
        """With `detach` no gradient reaches the network, as in the paper's last epochs."""
        if len(self._tapped) < len(self.branches):
            raise InvalidInput("a tapped layer has not run yet. Call the network first.")
        hidden = [
            branch(self._tapped[number].detach() if detach else self._tapped[number]).relu()
            for number, branch in enumerate(self.branches)
        ]
        predicted: Tensor = self.output(torch.cat(hidden, 1))[:, 0]
        return predicted


class _Tapped(dict[int, Tensor]):
    def keep(self, number: int, width: int, layer: nn.Module, inputs: Any, output: Any) -> None:
        features = output[0] if isinstance(output, tuple) else output
        last = features.ndim == 3 and features.shape[2] == width
        self[number] = pooled(features, channels_last=last).clone()

    def __reduce__(self) -> tuple[Any, ...]:
        # The network's hooks hold this object. Its tensors cannot be copied, so copies start empty.
        return _Tapped, ()


def pairwise_loss(predicted: Tensor, losses: Tensor, margin: float = 1.0) -> Tensor:
    """Pairs up the minibatch, and asks the predictions to order each pair as the losses do."""
    half = len(predicted) // 2
    order = (losses[:half] - losses[half : 2 * half]).detach().sign()
    gaps = predicted[:half] - predicted[half : 2 * half]
    return (margin - order * gaps).clamp(min=0).sum() / max(half, 1)
