"""Keeps rows on a GPU once they are there, up to a budget. The rest are sent each time."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.backend.arrays import Ints, Mask, positions_by_value, tiles
from shortlist_index.backend.threads import in_parallel

BLOCK_NUMBERS = 1 << 26


@runtime_checkable
class Blocked(Protocol):
    """A matrix that can say which writes a range of its ordinals depends on."""

    @property
    def width(self) -> int: ...

    def take(self, rows: Ints) -> NDArray[Any]: ...

    def block(self, start: int, stop: int) -> tuple[Hashable, int]:
        """A key for the contents of that range, and how many of its first ordinals may have any."""


@dataclass
class _Block:
    rows: Tensor
    filled: Mask
    job: int


class GpuCache:
    """A job evicts only other jobs' blocks, so one that is too large keeps its first ones."""

    def __init__(self, device: torch.device, budget: int) -> None:
        self._device = device
        self._budget = budget
        self._blocks: dict[Hashable, _Block] = {}
        self._job = 0
        self._lock = threading.Lock()
        self.bytes_sent = 0

    @property
    def bytes(self) -> int:
        return sum(block.rows.nbytes for block in self._blocks.copy().values())

    def begin_job(self) -> None:
        self._job += 1

    def clear(self) -> None:
        with self._lock:
            self._blocks.clear()

    def load(self, matrix: Blocked, rows: Ints) -> Tensor:
        """A fresh float32 tensor."""
        size = max(1, BLOCK_NUMBERS // matrix.width)
        if not len(rows) or rows.min() // size == rows.max() // size:
            return self._of_block(matrix, rows, size).float()
        out = torch.empty(len(rows), matrix.width, device=self._device)
        for places in positions_by_value(rows // size):
            out[self._moved(places)] = self._of_block(matrix, rows[places], size).float()
        return out

    def _of_block(self, matrix: Blocked, rows: Ints, size: int) -> Tensor:
        if not len(rows):
            return self._send(matrix, rows)
        start = int(rows[0]) // size * size
        key, count = matrix.block(start, start + size)
        block, places = self._place((key, start), count, matrix), rows - start
        if block is None:
            return self._send(matrix, rows)
        if len(missing := places[~block.filled[places]]):
            block.rows[self._moved(missing)] = self._send(matrix, missing + start).to(block.rows)
            block.filled[missing] = True
        return block.rows.index_select(0, self._moved(places))

    def _place(self, key: Hashable, count: int, matrix: Blocked) -> _Block | None:
        with self._lock:
            if key not in self._blocks:
                like = torch.from_numpy(matrix.take(np.zeros(0, np.int64)))
                room = self._budget - self.bytes - count * matrix.width * like.element_size()
                idle = sorted(self._blocks, key=lambda name: self._blocks[name].job)
                idle = [name for name in idle if self._blocks[name].job < self._job]
                if room + sum(self._blocks[name].rows.nbytes for name in idle) < 0:
                    return None
                while room < 0:
                    room += self._blocks.pop(idle.pop(0)).rows.nbytes
                rows = like.new_empty(count, matrix.width, device=self._device)
                self._blocks[key] = _Block(rows, np.zeros(count, bool), self._job)
            self._blocks[key].job = self._job
            return self._blocks[key]

    def _send(self, matrix: Blocked, rows: Ints) -> Tensor:
        pieces = list(tiles(len(rows), matrix.width)) or [slice(0)]
        sent = torch.cat(in_parallel(lambda tile: self._moved(matrix.take(rows[tile])), pieces))
        self.bytes_sent += sent.nbytes
        return sent

    def _moved(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)


GPU_CACHES: dict[torch.device, GpuCache] = {}
"""By device, for the whole process."""
