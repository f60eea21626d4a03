"""Settles et al. 2007, "Multiple-Instance Active Learning": expected gradient length.

For the last layer it is |h| sum_y p_y |p - onehot(y)|. For the whole network, push
`shortlist.torch.expected_gradient_length` as a score. Departure: a multilabel pool has too many
label sets to sum over, so it takes the root of the expected squared length.

Cost: one pass over the probabilities for each model, then a partial sort.
"""

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Ints
from shortlist_index.ranking import Ranked, Scorer, WithProbabilities
from shortlist_index.spaces import Space
from shortlist_server.strategies.base import strategy
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES
from shortlist_server.strategies.ranked import RankOptions, rank
from shortlist_server.strategies.snapshot import Snapshot


@strategy("egl", EMBEDDINGS, PROBABILITIES)
def egl(snapshot: Snapshot, size: int, rng: np.random.Generator, options: RankOptions) -> Ranked:
    """The longest expected gradient of the last layer."""
    source = WithProbabilities(snapshot.embeddings, snapshot.probabilities)
    return rank(snapshot, Scorer(_expected_length, source), size, rng, options)


def _expected_length(source: WithProbabilities[Space], rows: Ints, device: torch.device) -> Tensor:
    p = source.probabilities.mean(rows, device).double()
    if source.probabilities.multilabel:
        residual = (p * (1 - p)).sum(1).sqrt_()
    else:
        squared = torch.linalg.vector_norm(p, dim=1, keepdim=True).square_().add_(1)
        residual = torch.add(squared, p, alpha=-2).clamp_(min=0).sqrt_().mul_(p).sum(1)
    return residual * torch.from_numpy(source.other.lengths(rows, device)).to(device)
