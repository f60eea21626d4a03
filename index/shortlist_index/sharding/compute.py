"""The caller's side of a job: opening it on the shards, and sweeping functions over them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Ints
from shortlist_index.sharding.control import Check, Progress, carry_on, unreported
from shortlist_index.sharding.shards import LocalShard, Shard, ShardTask
from shortlist_index.vectors import Points, PointSource

Source = TypeVar("Source")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_COPIES_OF_TAKEN = 3  # centred, then encoded

_NO_END = 1 << 62

_job_numbers = itertools.count()


@dataclass(frozen=True)
class Compute:
    """Where one call's arithmetic runs: its shards, and the device for work in this process."""

    shards: Sequence[Shard]
    device: torch.device
    ordinals: int = 0
    """How many ordinals the pool has, which decides each shard's range."""
    check: Check = carry_on
    progress: Progress = unreported

    def during(self, start: float, stop: float) -> "Compute":
        """For a step that takes the call's progress from `start` to `stop`."""
        return replace(self, progress=lambda done: self.progress(start + done * (stop - start)))

    def here(self) -> "Compute":
        """For points that are already in this process."""
        return Compute([LocalShard(self.device)], self.device, check=self.check)

    @contextmanager
    def on_shards(self, rows: Ints, source: Source) -> Iterator["ShardedJob[Source]"]:
        """Opens a job on ascending `rows` of `source`, which the shards divide among them."""
        number, starts = next(_job_numbers), []
        with ExitStack() as opened:
            for shard, span in zip(
                self.shards, spans(self.ordinals, len(self.shards)), strict=True
            ):
                first, last = np.searchsorted(rows, [span.start, span.stop])
                shard.open(number, rows[first:last], source, span, self.check, self.progress)
                opened.callback(shard.close, number)
                starts.append(int(first))
            yield ShardedJob(self, number, starts)

    def take(self, space: PointSource, rows: Ints) -> Points:
        """Gathers a few rows, in the order given."""
        self.check(_COPIES_OF_TAKEN * 4 * len(rows) * space.width)
        distinct, places = np.unique(rows, return_inverse=True)
        with self.on_shards(distinct, space) as job:
            points = Points.join([part.to(self.device) for part in job.sweep(_points)])
        return points if np.array_equal(distinct, rows) else points[places]

    def gather(
        self, function: Callable[[Source, Ints, torch.device], Tensor], source: Source, rows: Ints
    ) -> Tensor:
        """`function` of a few ascending rows, such as their probabilities."""
        self.check(_COPIES_OF_TAKEN * 4 * len(rows) * getattr(source, "width", 1))
        with self.on_shards(rows, source) as job:
            return torch.cat([part.to(self.device) for part in job.sweep(_apply, function)])


def spans(ordinals: int, shards: int) -> list[range]:
    """The range of ordinals that each shard owns."""
    # Rounded up to four significant bits, so that shards keep their rows as a pool grows.
    share = -(-ordinals // shards)
    unit = 1 << max(0, share.bit_length() - 4)
    starts = [-(-share // unit) * unit * shard for shard in range(shards)]
    return [range(*ends) for ends in itertools.pairwise([*starts, _NO_END])]


@dataclass(frozen=True)
class ShardedJob(Generic[Source]):
    compute: Compute
    number: int
    starts: list[int]
    """Where each shard's rows start among the job's."""

    def sweep(
        self,
        function: Callable[Concatenate[ShardTask[Source], Arguments], Result],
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
            shard.start(self.number, function, *given)
            for shard, given in zip(self.compute.shards, args, strict=True)
        ]
        return [result() for result in running]


def _points(task: ShardTask[PointSource]) -> Points:
    return task.source.points(task.rows, task.device)


def _apply(
    task: ShardTask[Source], function: Callable[[Source, Ints, torch.device], Tensor]
) -> Tensor:
    return function(task.source, task.rows, task.device)
