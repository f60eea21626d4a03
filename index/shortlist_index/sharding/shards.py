"""A shard: the owner of a range of ordinals, which runs its share of each job."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.backend import CPU, GPU_CACHES, TILE_NUMBERS, Floats, Ints, each_tile
from shortlist_index.sharding.cache import Cache
from shortlist_index.sharding.control import Check, Progress

Source = TypeVar("Source")
Result = TypeVar("Result")

_CACHE_BYTES = 200 << 20
_CACHE_BYTES_PER_ROW = 140  # an IVF index and a few scores
_CACHED_BLOCK = 1 << 16


@dataclass
class ShardTask(Generic[Source]):
    """One shard's share of a job."""

    rows: Ints
    """Ascending."""
    source: Source
    span: range
    """Every ordinal that the shard owns."""
    device: torch.device
    cache: Cache
    check: Check
    progress: Progress
    scratch: Any = None
    """What the algorithm keeps between its sweeps."""

    def each_tile(
        self,
        function: Callable[[slice], Result],
        count: int,
        width: int,
        numbers: int = TILE_NUMBERS,
        reported: bool = False,
    ) -> list[Result]:
        """Runs `function` on each tile. If `reported`, the tiles count as the job's progress."""

        def checked(tile: slice) -> Result:
            self.check()
            if reported:
                self.progress(tile.start / count)
            return function(tile)

        return each_tile(self.device, checked, count, width, numbers)

    def by_tiles(
        self,
        function: Callable[[Ints], Tensor],
        rows: Ints,
        width: int,
        numbers: int = TILE_NUMBERS,
        dtype: type = np.float64,
    ) -> NDArray[Any]:
        """One number for each of `rows`."""
        out: NDArray[Any] = np.empty(len(rows), dtype)

        def fill(tile: slice) -> None:
            out[tile] = function(rows[tile]).cpu().numpy()

        self.each_tile(fill, len(rows), width, numbers)
        return out

    def owned(self, rows: Ints) -> slice:
        """Where this shard's ordinals lie in ascending `rows`."""
        return slice(*np.searchsorted(rows, [self.span.start, self.span.stop]))

    def once(self, key: Hashable, compute: Callable[[Ints], Floats]) -> Floats:
        """One number for each row, computed only for those not yet cached under `key`."""
        if not len(self.rows):
            return np.zeros(0)
        entry = ("once", key, self.span)
        start, known = self.cache.get(entry) or (0, np.zeros(0))
        places = self.rows - start
        if places[0] < 0 or len(known) <= places[-1]:
            values, start = compute(self.rows), self.rows[0] - self.rows[0] % _CACHED_BLOCK
            # Deleted samples leave gaps in the ordinals, which must not fill the memory.
            if (length := self.rows[-1] + 1 - start) <= max(8 * len(values), 64 * _CACHED_BLOCK):
                known = np.full(length, np.nan)
                known[self.rows - start] = values
                self.cache.put(entry, (start, known), known.nbytes)
            return values
        values = known[places]
        missing = np.flatnonzero(np.isnan(values))
        if len(missing):
            known[places[missing]] = values[missing] = compute(self.rows[missing])
        return np.asarray(values)


class Shard(Protocol):
    def open(
        self, job: int, rows: Ints, source: Any, span: range, check: Check, progress: Progress
    ) -> None: ...

    def start(self, job: int, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        """Begins `function(task, *args)`. Calling what it returns waits for the result."""

    def close(self, job: int) -> None: ...

    def drop_caches(self) -> None:
        """Frees what it can of this process's memory."""

    def on_cpu(self) -> "Shard":
        """The shard for a job that its GPU had no room for."""


class LocalShard:
    def __init__(self, device: torch.device, memory: int = 1 << 40) -> None:
        self._device = device
        self._memory = memory
        self._cache = Cache(0)
        self._on_cpu = self if device == CPU else LocalShard(CPU, memory)
        self._tasks: dict[int, ShardTask[Any]] = {}

    def open(
        self, job: int, rows: Ints, source: Any, span: range, check: Check, progress: Progress
    ) -> None:
        wanted = max(_CACHE_BYTES, _CACHE_BYTES_PER_ROW * len(rows), self._cache.capacity)
        self._cache.capacity = min(wanted, self._memory // 4)
        if self._device in GPU_CACHES:
            GPU_CACHES[self._device].begin_job()
        self._tasks[job] = ShardTask(rows, source, span, self._device, self._cache, check, progress)

    def start(self, job: int, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        return lambda: function(self._tasks[job], *args)

    def close(self, job: int) -> None:
        self._tasks.pop(job).scratch = None  # or a reference cycle would keep its arrays

    def drop_caches(self) -> None:
        self._cache.clear()
        self._on_cpu._cache.clear()

    def on_cpu(self) -> "LocalShard":
        if self._device in GPU_CACHES:
            self._cache.clear()
            GPU_CACHES[self._device].clear()
            torch.cuda.empty_cache()
        return self._on_cpu
