"""Settles et al. 2007, "Multiple-Instance Active Learning": expected gradient length.

For the last layer it is |h| sum_y p_y |p - onehot(y)|. For the whole network, push
`shortlist.torch.expected_gradient_length` as a score. Departure: a multilabel pool has too many
label sets to sum over, so it takes the root of the expected squared length.

Cost: one pass over the probabilities for each model, then a partial sort.
"""

import torch
from torch import Tensor

from shortlist_index.backend import Ints
from shortlist_index.sharding import Ranked, Scorer
from shortlist_index.vectors import Space, WithProbabilities
from shortlist_server.acquisition import (
    EMBEDDINGS,
    PROBABILITIES,
    JobContext,
    PoolView,
    RankOptions,
    rank,
    strategy,
)


@strategy("egl", EMBEDDINGS, PROBABILITIES)
def egl(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The longest expected gradient of the last layer."""
    source = WithProbabilities(view.embeddings, view.probabilities)
    return rank(job, view, Scorer(_expected_length, source), size, options)


def _expected_length(source: WithProbabilities[Space], rows: Ints, device: torch.device) -> Tensor:
    p = source.probabilities.mean(rows, device).double()
    if source.probabilities.multilabel:
        residual = (p * (1 - p)).sum(1).sqrt_()
    else:
        squared = torch.linalg.vector_norm(p, dim=1, keepdim=True).square_().add_(1)
        residual = torch.add(squared, p, alpha=-2).clamp_(min=0).sqrt_().mul_(p).sum(1)
    return residual * torch.from_numpy(source.other.lengths(rows, device)).to(device)
