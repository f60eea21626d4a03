"""Margatina et al. 2021, "Active Learning by Acquiring Contrastive Examples".

The score is the mean KL(p_neighbour, p_candidate) over the nearest labeled samples, with both
predicted. The paper normalises embeddings, which is a cosine pool here. Departure: a probability of
0 counts as 1e-38, so that scores are finite.

Cost: candidates x labeled distances; in later rounds on the same embeddings, x the new labels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from shortlist.errors import MissingInput
from shortlist_index.arrays import Ints
from shortlist_index.neighbours import choose_method, top_by_neighbours
from shortlist_index.ranking import Ranked
from shortlist_index.spaces import Probabilities
from shortlist_server.strategies.base import bounded, strategy
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import as_problems

_LEAST_PROBABILITY = torch.finfo(torch.float32).tiny
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Options:
    neighbours: int = bounded(10, 1, 256)
    backend: Literal["auto", "faiss", "torch"] = "auto"


@strategy("cal", EMBEDDINGS, PROBABILITIES)
def cal(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """The samples whose predictions differ most from those of their labeled neighbours."""
    space, probabilities, rows = snapshot.embeddings, snapshot.probabilities, snapshot.candidates
    labeled = snapshot.labeled_with("embeddings and probabilities", space, probabilities)
    if not len(labeled):
        raise MissingInput(
            'cal needs labeled samples, and the pool has none. Pick the first batch with "auto".'
        )
    snapshot.check_backend(options.backend)
    method = choose_method(options.backend, len(rows), len(labeled), space.width)
    if method == "ivf":
        snapshot.note('neighbours came from an approximate index (IVF); backend="torch" is exact')
    divergence = Divergence(
        probabilities, snapshot.compute.gather(_outcomes, probabilities, labeled)
    )
    k = min(options.neighbours, len(labeled))
    return top_by_neighbours(snapshot.compute, space, rows, labeled, divergence, k, size, method)


@dataclass(frozen=True)
class Divergence:
    """KL(a labeled sample, a candidate)."""

    probabilities: Probabilities
    labeled: Tensor

    @property
    def width(self) -> int:
        return max(self.labeled.shape[1], self.probabilities.width)

    def exact(self, rows: Ints, numbers: Tensor) -> Tensor:
        q = self._of_labeled(numbers).double()
        p = _outcomes(self.probabilities, rows, numbers.device).double()
        return (_log(q).sub_(_log(p)[:, None]).mul_(q).sum(2) / self._problems).clamp_(min=0)

    def at_most(self, rows: Ints, numbers: Tensor) -> Tensor:
        p = _outcomes(self.probabilities, rows, numbers.device)
        cross = -self._of_labeled(numbers).mul_(_log(p)[:, None]).sum(2)
        entropies = self._entropies.to(numbers.device)[numbers]
        return ((cross * (1 + _ROUNDING) - entropies * (1 - _ROUNDING)) / self._problems).abs_()

    def _of_labeled(self, numbers: Tensor) -> Tensor:
        return torch.embedding(self.labeled.to(numbers.device), numbers)

    @cached_property
    def _entropies(self) -> Tensor:
        return -(self.labeled * _log(self.labeled)).sum(1)

    @property
    def _problems(self) -> int:
        return self.probabilities.classes if self.probabilities.multilabel else 1


def _outcomes(source: Probabilities, rows: Ints, device: torch.device) -> Tensor:
    return as_problems(source.mean(rows, device), source.multilabel).flatten(1)


def _log(p: Tensor) -> Tensor:
    return p.clamp(min=_LEAST_PROBABILITY).log_()
