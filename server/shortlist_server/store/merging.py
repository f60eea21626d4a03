"""Which segments to rewrite, so that small writes read fast and old values free the disk."""

import math
from collections.abc import Callable

import numpy as np

from shortlist_index.backend import Ints, Mask
from shortlist_server.store.segments import Segment
from shortlist_server.store.stack import Stack

FAN_IN = 8
_SMALLEST_TIER_BYTES = 128 << 10
_LARGE_BYTES = 128 << 20
_STALE_SHARE = 0.25


def small_segments(stack: Stack, optional: str) -> list[Segment]:
    """Small segments of a like size, if there are enough to merge.

    They have the same columns, but for those whose names start with `optional`. In those a null
    means the same as no value, so the merged segment can have them all.
    """
    tiers: dict[tuple[frozenset[str], int], list[Segment]] = {}
    for segment in stack.segments:
        if segment.bytes < _LARGE_BYTES:
            tier = int(math.log(max(1, segment.bytes / _SMALLEST_TIER_BYTES), FAN_IN))
            required = frozenset(name for name in segment.types if not name.startswith(optional))
            tiers.setdefault((required, tier), []).append(segment)
    group = max(tiers.values(), key=len, default=[])
    return group if len(group) >= FAN_IN else []


def stale_segment(stack: Stack, deleted: Callable[[Ints], Mask]) -> list[Segment]:
    """A segment of which much has been deleted or overwritten, if there is one."""
    for place, segment in enumerate(stack.segments):
        rows = segment.runs.ordinals()
        later = (s.runs for s in stack.segments[place + 1 :])
        if any(runs.starts[0] <= rows[-1] and runs.stop > rows[0] for runs in later):
            rows = needed_rows(stack, [segment], deleted)
        if np.count_nonzero(~deleted(rows)) <= len(segment.runs) * (1 - _STALE_SHARE):
            return [segment]
    return []


def needed_rows(stack: Stack, group: list[Segment], deleted: Callable[[Ints], Mask]) -> Ints:
    """The live ordinals for which one of `group` holds the newest value of some column."""
    merged = Stack(tuple(group))
    rows = merged.ordinals()
    needed = np.zeros(len(rows), bool)
    for name in merged.columns:
        for segment, where, _ in stack.columns[name].locate(rows):
            needed[where] |= segment in group
    return rows[needed & ~deleted(rows)]
