"""For rows near each of a few landmarks, the centres in the order in which they are likely nearest.

A row that only needs some centre within a distance then finds one several times sooner.
"""

import numpy as np
import torch
from torch import Tensor

from shortlist_index.arrays import Ints
from shortlist_index.gauges import Encoded, TorchGauge, quick_argmin, quick_min
from shortlist_index.points import Points

LANDMARKS = 32
FIRST_STOPS = 128
_ROW_MULTIPLE = 32
"""Each new shape of product costs the time to generate its code."""


class Routes:
    def __init__(self, gauge: TorchGauge, landmarks: Points) -> None:
        self._gauge = gauge
        self._landmarks = TorchGauge(landmarks, gauge.origin, gauge.dtype)
        self._orders = (
            gauge.estimates(gauge.encode(landmarks), slice(gauge.count)).float().argsort(1)
        )
        self._first = [gauge.subset(order[:FIRST_STOPS]) for order in self._orders]

    def start(self, rows: Encoded) -> tuple[Ints, Tensor]:
        """Each row's route, and its least estimate to the first stops on it."""
        everyone = slice(self._landmarks.count)
        route = quick_argmin(self._landmarks.estimates(rows, everyone)).numpy()
        order, sizes = np.argsort(route.astype(np.uint8), kind="stable"), np.bincount(route)
        grouped = rows[torch.from_numpy(np.pad(order, (0, _ROW_MULTIPLE)))]
        found = []
        for gauge, size, stop in zip(
            self._first, sizes.tolist(), sizes.cumsum().tolist(), strict=False
        ):
            if size:
                padded = grouped[stop - size : stop + -size % _ROW_MULTIPLE]
                found.append(gauge.estimates(padded, slice(FIRST_STOPS))[:size])
        least = torch.empty(len(rows), dtype=torch.float64)
        least[order] = quick_min(torch.cat(found), 1).double().clamp_(min=0)
        return route, least

    def whole(self, route: int) -> TorchGauge:
        return self._gauge.subset(self._orders[route])
