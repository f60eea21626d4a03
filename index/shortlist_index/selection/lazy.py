"""Lazy greedy maximisation (accelerated greedy), for gains that can only fall as picks are made.

A gain from an earlier step is then an upper bound. So only the leading candidates have theirs
computed again, and one whose gain is up to date and still leads is the next pick.
"""

from collections.abc import Callable, Iterator

import numpy as np

from shortlist_index.backend import Floats, Ints, Mask, largest


def lazy_greedy(
    bounds: Floats,
    fresh: Mask,
    refresh: Callable[[Ints], None],
    group_sizes: Callable[[int], int],
    leader: Callable[[], int],
) -> Iterator[tuple[int, float]]:
    """Yields each pick and its gain. The caller takes a pick into account before it asks for more.

    Args:
        bounds: An upper bound, 0 or more, on each candidate's gain. Picked ones are set to -1.
        fresh: Which bounds are true gains.
        refresh: Makes at least the given candidates fresh, in both arrays.
        group_sizes: How many to refresh at the n-th try since the last pick, from 0.
        leader: The candidate with the highest bound. It decides how ties are broken.
    """
    for _ in range(len(bounds)):
        tries = 0
        while not fresh[best := leader()]:
            stale = np.array([best])
            if (count := group_sizes(tries)) > 1:
                others = np.flatnonzero(~fresh & (bounds >= 0))
                stale = np.union1d(others[largest(bounds[others], count)], stale)
            refresh(stale)
            tries += 1
        yield best, float(bounds[best])
        bounds[best], fresh[:] = -1, False
