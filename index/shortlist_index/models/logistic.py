"""Logistic regression on points in memory, and its predictions as a `Matrix`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.backend import CPU, Ints, Mask, device_tiles, inner_products, tiles
from shortlist_index.vectors import Space

_CONFIDENCE = 30.0
"""scikit-learn's C, for features whose mean squared length is 1."""
_LONGEST_FEATURE = 5.0
_ITERATIONS = 100
_LOGITS_AT_ONCE = 1 << 22


class _Lbfgs(torch.optim.LBFGS):
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """torch's version imports its compiler, which takes a second and 100 MB."""
        self.param_groups.append(self.defaults | param_group)


def as_features(offsets: Tensor, scale: float) -> Tensor:
    """In place. An outlier keeps only its direction, or it would swamp the fit."""
    lengths = torch.linalg.vector_norm(offsets, dim=1, keepdim=True)
    return offsets.div_(lengths.div_(_LONGEST_FEATURE).clamp_(min=scale))


def fit_logistic(
    features: Tensor, targets: Ints, start: Tensor, multilabel: bool, check: Callable[[], None]
) -> Tensor:
    """Weights like `start`: (classes, dimensions + 1), the bias last.

    `targets` lists each row's classes as (row, class) pairs, by row. A table of all rows by all
    classes may not fit in memory.
    """
    features, weights, blocks = (
        torch.nn.functional.pad(features, (0, 1), value=1),
        start.clone(),
        [],
    )
    for tile in tiles(len(features), len(weights), _LOGITS_AT_ONCE):
        pairs = targets[slice(*np.searchsorted(targets[:, 0], [tile.start, tile.stop]))]
        places = torch.from_numpy((pairs[:, 0] - tile.start) * len(weights) + pairs[:, 1])
        blocks.append((features[tile], features[tile].T.contiguous(), places.to(features.device)))
    optimiser = _Lbfgs(
        [weights],
        max_iter=_ITERATIONS,
        history_size=10,
        tolerance_grad=1e-5,
        tolerance_change=1e-7,
        line_search_fn="strong_wolfe",
    )

    def loss() -> Tensor:
        gradient, misfit = weights / _CONFIDENCE, weights.new_zeros((), dtype=torch.float64)
        for rows, transposed, true in blocks:
            check()
            logits = inner_products(rows, weights)
            if multilabel:
                errors, partition = logits.sigmoid(), torch.nn.functional.softplus(logits)
            else:
                errors, partition = logits.softmax(1), logits.logsumexp(1)
            errors.view(-1)[true] -= 1
            gradient += inner_products(errors.T.contiguous(), transposed)
            misfit += partition.sum(dtype=torch.float64) - logits.take(true).sum(
                dtype=torch.float64
            )
        weights.grad = gradient / len(features)
        return (misfit + weights.square().sum() / (2 * _CONFIDENCE)) / len(features)

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return weights.detach()


@dataclass(frozen=True, eq=False)
class LogisticPredictions:
    """Probabilities that are computed when they are read.

    Without `weights` only one class is known, and it is centred on `origin`. A second column then
    stands for any other class, and nears one half far from the origin.
    """

    space: Space
    origin: Tensor
    scale: float
    weights: Tensor | None
    multilabel: bool

    @property
    def width(self) -> int:
        return 2 if self.weights is None else len(self.weights)

    @cached_property
    def key(self) -> frozenset[str]:
        numbers = [self.origin, self.origin.new_tensor([self.scale]), self.weights]
        digest = xxhash.xxh3_128_hexdigest(
            b"".join(n.numpy().tobytes() for n in numbers if n is not None)
        )
        return self.space.matrix.key | {digest}

    def has(self, rows: Ints) -> Mask:
        return self.space.has(rows)

    def take(self, rows: Ints) -> NDArray[Any]:
        return self.derive(rows, CPU).numpy()

    def derive(self, rows: Ints, device: torch.device) -> Tensor:
        out, origin = torch.empty(len(rows), self.width, device=device), self.origin.to(device)
        for tile in device_tiles(device, len(rows), self.space.width, 1 << 20):
            out[tile] = self._predict(self.space.points(rows[tile], device).vectors.sub_(origin))
        return out

    def _predict(self, offsets: Tensor) -> Tensor:
        if self.weights is None:
            lengths = torch.linalg.vector_norm(offsets, dim=1)
            distances = lengths.div_(self.scale).clamp_(max=1e6).square_()
            other = 0.5 * distances / (1 + distances)
            return torch.stack([1 - other, other], 1)
        features, weights = as_features(offsets, self.scale), self.weights.to(offsets.device)
        logits = inner_products(features, weights[:, :-1].contiguous()).add_(weights[:, -1])
        return logits.sigmoid_() if self.multilabel else logits.softmax(1)
