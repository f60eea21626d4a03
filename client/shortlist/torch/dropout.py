"""MC dropout (Gal et al. 2017): each run of a network with dropout on is a committee member."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from shortlist import InvalidInput
from shortlist.inputs import check_count
from shortlist.torch.calling import Committee, evaluating, members_of, stack_members

_BY_CHANNEL = (nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
_NO_DROPOUT = (
    "MC dropout needs an nn.Dropout layer (or 1d, 2d, 3d) with p above 0, and this module runs "
    "none; calls of F.dropout cannot be reached. Add one, or use an Ensemble."
)


class MCDropout(Committee):
    """A committee whose members are runs of one network with dropout on (Gal et al. 2017).

    Train the network as usual, and wrap it only to push. Other layers, such as batch norm, run in
    evaluation mode.

    A dropout mask depends only on the seed, the pass and the layer. So each member is the same
    network for every sample, minibatch and rank, as the strategy "batch_bald" needs. A sequence has
    one mask for all its positions.

    Args:
        module: A network or an ensemble with `nn.Dropout` layers, or their 1d, 2d or 3d forms.
            Calls of `F.dropout` cannot be reached.
        passes: How many times to run it, 10 by default.
        seed: Decides the masks, 0 by default.

    Raises:
        InvalidInput: The module has no dropout layer with `p` between 0 and 1, or `passes` is
            below 1.

    Example:
        >>> push_outputs(pool, MCDropout(network, passes=20), loader, "dropout")
        >>> len(pool.select(5, "bald"))
        5
    """

    def __init__(self, module: nn.Module, passes: int = 10, seed: int = 0) -> None:
        super().__init__()
        check_count(passes, "passes", 1)
        dropout_layers(module)
        self.module = module
        """The network or ensemble."""
        self.passes = passes
        """How many times it is run."""
        self.seed = seed
        """Decides the masks."""

    @property
    def members(self) -> int:
        return self.passes * members_of(self.module)

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """Runs the module once for each pass.

        Args:
            *args: Passed to the module.
            **kwargs: Passed to the module.

        Returns:
            Logits of shape (rows, members, classes).

        Raises:
            InvalidInput: None of the module's dropout layers ran.
        """
        masks = 0

        def drop(layer: Any, _: Any, output: Tensor) -> Tensor:
            nonlocal masks
            masks += 1  # the passes call the same layers in the same order for every minibatch
            kept: Tensor = (
                _uniform(hash((self.seed, masks)), _mask_shape(layer, output), output) >= layer.p
            )
            return output * kept / float(1 - layer.p)

        with evaluating(self.module), ExitStack() as hooks:
            for layer in dropout_layers(self.module):
                hooks.enter_context(layer.register_forward_hook(drop))
            logits = stack_members([self.module(*args, **kwargs) for _ in range(self.passes)])
        if not masks:
            raise InvalidInput(_NO_DROPOUT)
        return logits


def dropout_layers(module: nn.Module) -> list[nn.Module]:
    kinds = (nn.Dropout, *_BY_CHANNEL)
    layers: list[nn.Module] = [m for m in module.modules() if isinstance(m, kinds) and 0 < m.p < 1]
    if not layers:
        raise InvalidInput(_NO_DROPOUT)
    return layers


def _mask_shape(layer: nn.Module, output: Tensor) -> list[int]:
    if isinstance(layer, _BY_CHANNEL):
        return [output.shape[1]] + [1] * (output.ndim - 2)
    # With three axes the samples may be on either of the first two.
    return list(output.shape[-1:] if output.ndim == 3 else output.shape[1:])


def _uniform(key: int, shape: list[int], like: Tensor) -> Tensor:
    """Pseudo-random numbers in [0, 1), each a hash of `key` and its own coordinates.

    Unlike with a generator, padding an axis then leaves the other numbers as they were.
    """
    low = (1 << 32) - 1
    state = torch.tensor(key & low, device=like.device)
    for size in shape:
        state = state[..., None] + torch.arange(1, size + 1, device=like.device) * 0x61C88647
        for _ in range(3):
            state = state & low
            state = ((state ^ (state >> 16)) * 0x2C1B3C6D) & low
    return (state >> 8) / (1 << 24)
