"""Shards, which own ranges of ordinals, and the jobs that run over them.

An algorithm never touches rows itself. It opens a `Job` on some rows of a source and then
*sweeps*: runs a module-level function with small arguments on each shard's `Part` of those rows.
Arguments and results can be pickled, so a shard may live in another process.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortlist_index.arrays import TILE_NUMBERS, Floats, Ints
from shortlist_index.cache import Cache
from shortlist_index.device import CPU, each_tile
from shortlist_index.points import Points
from shortlist_index.residency import RESIDENT
from shortlist_index.spaces import PointSource

Source = TypeVar("Source")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_CACHE_BYTES = 200 << 20
_CACHE_BYTES_PER_ROW = 140  # an IVF index and a few scores
_COPIES_OF_TAKEN = 3  # centred, then encoded
_CACHED_BLOCK = 1 << 16
_NO_END = 1 << 62
_job_numbers = itertools.count()


class Stopped(Exception):
    """The job's caller no longer wants its result."""


class ShardLost(Exception):
    """A shard has lost a job's state. It is back, so the job can start again."""


class Check(Protocol):
    def __call__(self, coming_bytes: int = 0) -> None:
        """Raises if the job must end: nobody wants it, or the memory is not there."""


def carry_on(coming_bytes: int = 0) -> None:
    """The `Check` of a job that nothing watches."""


@dataclass
class Part(Generic[Source]):
    """One shard's share of a job."""

    rows: Ints
    """Ascending."""
    source: Source
    span: range
    """Every ordinal that the shard owns."""
    device: torch.device
    cache: Cache
    check: Check
    scratch: Any = None

    def each_tile(
        self,
        function: Callable[[slice], Result],
        count: int,
        width: int,
        numbers: int = TILE_NUMBERS,
    ) -> list[Result]:
        def checked(tile: slice) -> Result:
            self.check()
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

    def own(self, rows: Ints) -> slice:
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
    def open(self, job: int, rows: Ints, source: Any, span: range, check: Check) -> None: ...

    def start(self, job: int, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        """Begins `function(part, *args)`. Calling what it returns waits for the result."""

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
        self._parts: dict[int, Part[Any]] = {}

    def open(self, job: int, rows: Ints, source: Any, span: range, check: Check) -> None:
        wanted = max(_CACHE_BYTES, _CACHE_BYTES_PER_ROW * len(rows), self._cache.capacity)
        self._cache.capacity = min(wanted, self._memory // 4)
        if self._device in RESIDENT:
            RESIDENT[self._device].begin_job()
        self._parts[job] = Part(rows, source, span, self._device, self._cache, check)

    def start(self, job: int, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        return lambda: function(self._parts[job], *args)

    def close(self, job: int) -> None:
        self._parts.pop(job).scratch = None  # it may refer to its part, which would keep both

    def drop_caches(self) -> None:
        self._cache.clear()
        self._on_cpu._cache.clear()

    def on_cpu(self) -> "LocalShard":
        if self._device in RESIDENT:
            self._cache.clear()
            RESIDENT[self._device].clear()
            torch.cuda.empty_cache()
        return self._on_cpu


@dataclass(frozen=True)
class Compute:
    """Where one call's arithmetic runs."""

    shards: Sequence[Shard]
    device: torch.device
    ordinals: int = 0
    """How many there are to share out."""
    check: Check = carry_on
    report: Callable[[float], None] = lambda done: None
    """Takes the share of the call's work that is done."""

    def here(self) -> "Compute":
        """For points that are already in this process."""
        return Compute([LocalShard(self.device)], self.device, check=self.check)

    @contextmanager
    def job(self, rows: Ints, source: Source) -> Iterator["Job[Source]"]:
        """`rows` ascend."""
        number, starts = next(_job_numbers), []
        with ExitStack() as opened:
            for shard, span in zip(
                self.shards, spans(self.ordinals, len(self.shards)), strict=True
            ):
                first, last = np.searchsorted(rows, [span.start, span.stop])
                shard.open(number, rows[first:last], source, span, self.check)
                opened.callback(shard.close, number)
                starts.append(int(first))
            yield Job(self, number, starts)

    def take(self, space: PointSource, rows: Ints) -> Points:
        """Gathers a few rows, in the order given."""
        self.check(_COPIES_OF_TAKEN * 4 * len(rows) * space.width)
        distinct, places = np.unique(rows, return_inverse=True)
        with self.job(distinct, space) as job:
            points = Points.join([part.to(self.device) for part in job.sweep(_points)])
        return points if np.array_equal(distinct, rows) else points[places]

    def gather(
        self, function: Callable[[Source, Ints, torch.device], Tensor], source: Source, rows: Ints
    ) -> Tensor:
        """`function` of a few ascending rows, such as their probabilities."""
        self.check(_COPIES_OF_TAKEN * 4 * len(rows) * getattr(source, "width", 1))
        with self.job(rows, source) as job:
            return torch.cat([part.to(self.device) for part in job.sweep(_apply, function)])


def spans(ordinals: int, shards: int) -> list[range]:
    # Rounded up to four significant bits, so that shards keep their rows as a pool grows.
    share = -(-ordinals // shards)
    unit = 1 << max(0, share.bit_length() - 4)
    starts = [-(-share // unit) * unit * shard for shard in range(shards)]
    return [range(*ends) for ends in itertools.pairwise([*starts, _NO_END])]


@dataclass(frozen=True)
class Job(Generic[Source]):
    compute: Compute
    number: int
    starts: list[int]
    """Where each shard's rows start among the job's."""

    def sweep(
        self,
        function: Callable[Concatenate[Part[Source], Arguments], Result],
        *args: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> list[Result]:
        """Each shard's result, in order of ordinals."""
        bound = partial(function, **keywords) if keywords else function
        return self.sweep_each(bound, [args] * len(self.compute.shards))

    def sweep_each(self, function: Callable[..., Result], args: Sequence[Any]) -> list[Result]:
        """A sweep with a tuple of arguments for each shard."""
        self.compute.check()
        running = [
            shard.start(self.number, function, *own)
            for shard, own in zip(self.compute.shards, args, strict=True)
        ]
        return [result() for result in running]


def _points(part: Part[PointSource]) -> Points:
    return part.source.points(part.rows, part.device)


def _apply(part: Part[Source], function: Callable[[Source, Ints, torch.device], Tensor]) -> Tensor:
    return function(part.source, part.rows, part.device)
