"""Which ordinals a segment holds, and in which of its rows."""

from dataclasses import dataclass

import numpy as np

from shortlist_index.backend import Ints, Mask


@dataclass(frozen=True)
class Runs:
    """Ascending stretches of ordinals that lie in consecutive rows. A bulk load is one run."""

    starts: Ints
    lengths: Ints
    positions: Ints

    @classmethod
    def of(cls, ordinals: Ints) -> "Runs":
        """From each row's ordinal. Where one repeats, its first row counts."""
        positions = np.arange(len(ordinals))
        if (ordinals[1:] <= ordinals[:-1]).any():
            ordinals, positions = np.unique(ordinals, return_index=True)
        breaks = (np.diff(ordinals, prepend=-2) != 1) | (np.diff(positions, prepend=-2) != 1)
        first = np.flatnonzero(breaks)
        return cls(ordinals[first], np.diff(first, append=len(ordinals)), positions[first])

    @classmethod
    def decode(cls, blob: bytes) -> "Runs":
        starts, lengths = np.frombuffer(blob, "<i8").reshape(2, -1)
        return cls(starts, lengths, np.cumsum(lengths) - lengths)

    def encode(self) -> bytes:
        """Only for runs that are `in_order`."""
        return np.stack([self.starts, self.lengths]).astype("<i8").tobytes()

    @property
    def in_order(self) -> bool:
        return np.array_equal(self.positions, np.cumsum(self.lengths) - self.lengths)

    @property
    def stop(self) -> int:
        return int(self.starts[-1] + self.lengths[-1])

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def ordinals(self) -> Ints:
        before = np.cumsum(self.lengths) - self.lengths
        return np.asarray(np.repeat(self.starts - before, self.lengths) + np.arange(len(self)))

    def find(self, ordinals: Ints) -> tuple[Mask, Ints]:
        """Which of `ordinals` are here, and the row of each (meaningless for the others)."""
        run = 0 if len(self.starts) == 1 else np.searchsorted(self.starts, ordinals, "right") - 1
        step = ordinals - self.starts[run]
        return (step >= 0) & (step < self.lengths[run]), self.positions[run] + step
