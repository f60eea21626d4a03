"""Array types, and small NumPy helpers.

A *tile* is a slice of rows that is worked on at once, sized to stay in the processor's cache.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

TILE_NUMBERS = 1 << 21
"""8 MiB of float32, which stays in cache between the steps that work on it."""
HELD_NUMBERS = 1 << 26
"""256 MiB of float32: the most points that an algorithm gathers into one place."""


def tiles(count: int, width: int, numbers: int = TILE_NUMBERS) -> Iterator[slice]:
    step = max(1, numbers // max(1, width))
    return (slice(start, min(count, start + step)) for start in range(0, count, step))


def largest(values: Floats, count: int) -> Ints:
    """Positions of the `count` largest values, in descending order. Ties go to the first."""
    places = np.arange(len(values))
    if 0 < count < len(values):
        cut = np.partition(values, -count)[-count]
        above = np.flatnonzero(values > cut)
        places = np.concatenate([above, np.flatnonzero(values == cut)[: count - len(above)]])
    return places[np.argsort(-values[places], kind="stable")][:count]


def fixed_sample(rows: Ints, count: int) -> Ints:
    """A random sample of up to `count` of ascending `rows`, which is the same every time."""
    if len(rows) <= count:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))]


def places_within(groups: Ints) -> Ints:
    """For each entry, how many before it are in the same group."""
    order = np.argsort(groups, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return places


def positions_by_value(values: NDArray[np.integer[Any]]) -> list[Ints]:
    """For each distinct value, from the least, its ascending positions."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)
