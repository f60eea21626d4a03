"""Orders the centres so that a row meets a near one early.

A *pivot* is one of a few k-means centroids of the rows. A row goes through the centres in order of
their distance from its nearest pivot. If it only needs some centre within a given distance, it can
then stop several times sooner.
"""

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Ints
from shortlist_index.distance.estimators import Encoded, ProductEstimator, quick_argmin, quick_min
from shortlist_index.vectors import Points

PIVOTS = 32
FIRST_CENTRES = 128
_ROW_MULTIPLE = 32
"""Row counts are rounded up to this, since oneDNN generates code for each new shape."""


class PivotOrders:
    def __init__(self, estimator: ProductEstimator, pivots: Points) -> None:
        self._estimator = estimator
        self._pivots = ProductEstimator(pivots, estimator.origin, estimator.dtype)
        self._orders = (
            estimator.estimates(estimator.encode(pivots), slice(estimator.count)).float().argsort(1)
        )
        self._first = [estimator.subset(order[:FIRST_CENTRES]) for order in self._orders]

    def start(self, rows: Encoded) -> tuple[Ints, Tensor]:
        """Each row's nearest pivot, and its least estimate to the first centres in that order."""
        everyone = slice(self._pivots.count)
        pivot = quick_argmin(self._pivots.estimates(rows, everyone)).numpy()
        order, sizes = np.argsort(pivot.astype(np.uint8), kind="stable"), np.bincount(pivot)
        grouped = rows[torch.from_numpy(np.pad(order, (0, _ROW_MULTIPLE)))]
        found = []
        for estimator, size, stop in zip(
            self._first, sizes.tolist(), sizes.cumsum().tolist(), strict=False
        ):
            if size:
                padded = grouped[stop - size : stop + -size % _ROW_MULTIPLE]
                found.append(estimator.estimates(padded, slice(FIRST_CENTRES))[:size])
        least = torch.empty(len(rows), dtype=torch.float64)
        least[order] = quick_min(torch.cat(found), 1).double().clamp_(min=0)
        return pivot, least

    def whole(self, pivot: int) -> ProductEstimator:
        return self._estimator.subset(self._orders[pivot])
