"""Margatina et al. 2021, "Active Learning by Acquiring Contrastive Examples".

The score is the mean KL(p_neighbour, p_candidate) over the nearest labeled samples, with both
predicted. The paper normalises embeddings, which is a cosine pool here. Departure: a probability of
0 counts as 1e-38, so that scores are finite.

Cost: candidates x labeled distances; in later rounds on the same embeddings, x the new labels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from shortlist.errors import MissingInput
from shortlist_index.backend import Ints
from shortlist_index.knn import choose_method, top_by_neighbours
from shortlist_index.sharding import Ranked, Ties
from shortlist_index.vectors import Probabilities
from shortlist_server.acquisition import (
    EMBEDDINGS,
    PROBABILITIES,
    JobContext,
    PoolView,
    as_problems,
    bounded,
    labeled_with,
    strategy,
)

_LEAST_PROBABILITY = torch.finfo(torch.float32).tiny
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Options:
    neighbours: int = bounded(10, 1, 256)
    backend: Literal["auto", "faiss", "torch"] = "auto"


@strategy("cal", EMBEDDINGS, PROBABILITIES)
def cal(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The samples whose predictions differ most from those of their labeled neighbours."""
    space, probabilities, rows = view.embeddings, view.probabilities, view.candidates
    labeled = labeled_with(job, view, "embeddings and probabilities", space, probabilities)
    if not len(labeled):
        raise MissingInput(
            'cal needs labeled samples, and the pool has none. Pick the first batch with "auto".'
        )
    job.check_backend(options.backend)
    method = choose_method(
        options.backend, len(rows), len(labeled), space.width, job.compute.device
    )
    if method == "ivf":
        job.note('neighbours came from an approximate index (IVF); backend="torch" is exact')

    def divergence(kept: Ints) -> Divergence:
        return Divergence(probabilities, job.compute.gather(_outcomes, probabilities, kept))

    k = min(options.neighbours, len(labeled))
    return top_by_neighbours(
        job.compute, space, rows, labeled, divergence, k, size, method, Ties.of(job.rng)
    )


@dataclass(frozen=True)
class Divergence:
    """KL(a labeled sample, a candidate)."""

    probabilities: Probabilities
    labeled: Tensor

    @property
    def width(self) -> int:
        return max(self.labeled.shape[1], self.probabilities.width)

    def to(self, device: torch.device) -> "Divergence":
        return Divergence(self.probabilities, self.labeled.to(device))

    def exact(self, rows: Ints, numbers: Tensor) -> Tensor:
        q = torch.embedding(self.labeled, numbers).double()
        p = _outcomes(self.probabilities, rows, numbers.device).double()
        return (_log(q).sub_(_log(p)[:, None]).mul_(q).sum(2) / self._problems).clamp_(min=0)

    def sum_at_most(self, rows: Ints, numbers: Tensor, counted: Tensor) -> Tensor:
        """A sum of divergences needs only the neighbours' summed distributions and entropies."""
        p, weights = _outcomes(self.probabilities, rows, numbers.device), counted.float()
        summed = embedding_bag(numbers, self.labeled, mode="sum", per_sample_weights=weights)
        cross = -summed.mul_(_log(p)).sum(1)
        entropies = self._entropies.take(numbers).mul_(weights).sum(1)
        # Where p sums to more than q, the divergence can be that far below 0, and counts as 0.
        slack = (p.sum(1) * (1 + _ROUNDING / 10) - self._least_sum).clamp_(min=0) * weights.sum(1)
        return (cross * (1 + _ROUNDING) - entropies * (1 - _ROUNDING) + slack) / self._problems

    @cached_property
    def _entropies(self) -> Tensor:
        return -(self.labeled * _log(self.labeled)).sum(1)

    @cached_property
    def _least_sum(self) -> float:
        return float(self.labeled.sum(1).min())

    @property
    def _problems(self) -> int:
        return self.probabilities.classes if self.probabilities.multilabel else 1


def _outcomes(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    return as_problems(source.mean(rows, device), source.multilabel).flatten(1)


def _log(p: Tensor) -> Tensor:
    return p.clamp(min=_LEAST_PROBABILITY).log_()
