"""An actor's side: its slices of the segments, and a shard that runs jobs on them."""

import tempfile
import threading
from collections import deque
from pathlib import Path
from typing import Any

from shortlist.errors import ShortlistError
from shortlist_index.backend import CPU, choose_device, is_out_of_gpu_memory, prepare_gpu
from shortlist_index.sharding import LocalShard, ShardLost, Stopped, unreported
from shortlist_server.cluster.packing import SegmentSlice, pack, unpack
from shortlist_server.config import memory_quota, return_free_memory
from shortlist_server.pools.jobs import Memory
from shortlist_server.store import Columns, Runs, Segment, SegmentWriter


class Host:
    def __init__(self, use_gpu: bool, gpu_memory: int | None) -> None:
        self.device = choose_device("auto" if use_gpu else "cpu")
        if self.device != CPU:
            prepare_gpu(self.device, gpu_memory)
        self._memory = Memory(memory_quota(), return_free_memory)
        self._shard = LocalShard(self.device, self._memory.limit)
        self._memory.drop_caches = self._shard.drop_caches
        self._held: dict[SegmentSlice, Segment] = {}
        self._arriving: tuple[SegmentSlice, SegmentWriter, list[int]] | None = None
        self._jobs: dict[int, tuple[LocalShard, threading.Event]] = {}
        self._closed: deque[int] = deque(maxlen=1000)
        self._lock = threading.Lock()

    def lacking(self, pieces: list[SegmentSlice]) -> list[SegmentSlice]:
        return [piece for piece in pieces if piece not in self._held]

    def retain(self, pieces: set[SegmentSlice]) -> None:
        """Drops every other slice. A running job keeps those that it uses until it ends."""
        for piece in self._held.copy().keys() - pieces:
            self._held.pop(piece, None)

    def link(self, piece: SegmentSlice, path: Path, size: int, runs: Runs, checksum: str) -> bool:
        """Reads a segment in a shared folder, if it is there. The server has verified it."""
        segment = Segment(path, runs, checksum, verified=True)
        try:
            if segment.bytes == size and segment.types:
                self._held[piece] = segment
        except OSError:
            pass
        return piece in self._held

    def receive(
        self, piece: SegmentSlice, number: int, columns: Columns, runs: Runs | None
    ) -> None:
        """Takes chunks in order, of one piece at a time. The last has `runs`."""
        if not number:
            if self._arriving:
                self._arriving[1].discard()
            writer = SegmentWriter(Path(tempfile.gettempdir()), lambda _: None, lasting=False)
            self._arriving = piece, writer, []
        if not self._arriving or (self._arriving[0], len(self._arriving[2])) != (piece, number):
            raise ShardLost
        _, writer, received = self._arriving
        writer.append(columns)
        received.append(number)
        if runs:
            segment, self._arriving = writer.finish(runs.ordinals()), None
            assert segment.types
            segment.path.unlink()  # it is mapped now, so even a kill leaves no file behind
            self._held[piece] = segment

    def run(
        self, job: int, opening: bytes | None, call: bytes, needs: list[SegmentSlice]
    ) -> bytes | None:
        """The packed result, or exception. None if it lacks some of `needs`, and did nothing."""
        held = self._held.copy()
        if not held.keys() >= set(needs):
            return None
        try:
            if opening:
                self._open(job, *unpack(opening, held))
            if not (opened := self._jobs.get(job)):
                raise ShardLost
            outcome = opened[0].start(job, *unpack(call, held))()
        except (ShortlistError, ShardLost, Stopped, ValueError, MemoryError) as error:
            outcome = error
        except RuntimeError as error:
            if not is_out_of_gpu_memory(error):
                raise
            outcome = RuntimeError(str(error))
        return pack(outcome)[0]

    def close(self, job: int) -> None:
        with self._lock:
            self._closed.append(job)
            if opened := self._jobs.pop(job, None):
                opened[1].set()
                opened[0].close(job)
        self._memory.trim()

    def _open(self, job: int, rows: Any, source: Any, span: range, on_cpu: bool) -> None:
        stop, shard = threading.Event(), self._shard.on_cpu() if on_cpu else self._shard
        ordinals = rows.ordinals()
        with self._lock:
            if job not in self._closed:  # a cancelled job's close can overtake its first call
                shard.open(job, ordinals, source, span, self._memory.guard(stop), unreported)
                self._jobs[job] = shard, stop
