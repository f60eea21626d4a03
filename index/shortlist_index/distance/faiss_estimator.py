"""A distance estimator on FAISS's flat search, on the GPU when FAISS has one."""

import math

import torch
from torch import Tensor

from shortlist_index.backend import gpu_resources, load_faiss
from shortlist_index.distance.estimators import DistanceEstimator, Encoded
from shortlist_index.vectors import Points

GPU_MOST_RESULTS = 2048
_SPARE = 6


class FaissEstimator(DistanceEstimator):
    def __init__(self, centres: Points, origin: Tensor) -> None:
        self._centres = torch.empty(0, len(origin))
        super().__init__(centres, origin, torch.float32)

    def extend(self, centres: Points) -> None:
        added = self.encode(centres)
        self._centres = torch.cat([self._centres, added.factors[0].cpu()])
        self._count_in(added.lengths)

    def encode(self, points: Points) -> Encoded:
        vectors, lengths = self._centred(points)
        return Encoded((vectors,), lengths.double())

    def least(self, rows: Encoded, span: slice) -> Tensor:
        return self._search(rows, span, 1)[0][:, 0]

    def contenders(self, rows: Encoded, start: int, k: int, most: int) -> tuple[Tensor, Tensor]:
        wanted = min(k + _SPARE, self.count - start)
        estimates, numbers = self._search(rows, slice(start, None), wanted)
        if wanted < self.count - start:
            kth = estimates[:, k - 1]
            estimates[estimates[:, -1] <= kth + 2 * self.error(rows.lengths, kth)] = math.inf
        return estimates, numbers + start

    def _search(self, rows: Encoded, span: slice, k: int) -> tuple[Tensor, Tensor]:
        faiss, device = load_faiss(), rows.lengths.device
        arguments = (rows.factors[0].cpu().numpy(), self._centres[span].numpy(), k)
        gpu = gpu_resources(device)
        estimates, numbers = faiss.knn_gpu(gpu, *arguments) if gpu else faiss.knn(*arguments)
        return torch.from_numpy(estimates).to(device).double(), torch.from_numpy(numbers).to(device)
