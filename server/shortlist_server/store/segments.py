"""A segment: one immutable, uncompressed Arrow IPC file, read through a memory map."""

import contextlib
import errno
import hashlib
import math
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shortlist.errors import Damaged
from shortlist.wire.layout import SEGMENTS_DIRECTORY, sync
from shortlist_index.backend import Ints
from shortlist_server.store.runs import Runs

Columns = Mapping[str, NDArray[Any] | pa.Array]
"""Matrices as 2-D NumPy arrays, and anything else as Arrow."""

_SYNC_EVERY_BYTES = 16 << 20
_syncing = ThreadPoolExecutor(2, "sync")


def is_matrix(kind: pa.DataType) -> bool:
    return bool(pa.types.is_fixed_size_list(kind))


class Segment:
    """No value is read from it until this process has seen the file match its checksum."""

    def __init__(self, path: Path, runs: Runs, checksum: str, verified: bool = False) -> None:
        self.path = path
        self.runs = runs
        self.checksum = checksum
        self.damage = ""
        self._verified = verified
        self._removal: weakref.finalize[Any, Any] | None = None
        self._windows: dict[str, tuple[NDArray[Any], Ints, int]] = {}
        self._mean_bytes: dict[str, Ints] = {}
        self._mapping = threading.Lock()
        self._map: pa.Buffer | None = None

    def retire(self, is_ours: Callable[[], bool] = lambda: True) -> None:
        """Deletes the file once no running call uses it, unless the folder has been replaced."""
        self.keep()
        self._removal = weakref.finalize(self, _remove, self.path, is_ours)

    def keep(self) -> None:
        if self._removal:
            self._removal.detach()

    @cached_property
    def bytes(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        return {field.name: field.type for field in self._batches[0].schema}

    @property
    def rows(self) -> int:
        return int(self._batch_starts[-1])

    def verify(self) -> str:
        """Says what is wrong with the file, if anything.

        It is read, and not mapped, since a disk error in a mapped file kills the process.
        """
        try:
            with self.path.open("rb") as file:
                digest = hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
            self.damage = "" if digest == self.checksum else "does not match its checksum"
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise
            self.damage = f"cannot be read ({error.strerror})"
        self._verified = True
        return self.damage

    def require_sound(self) -> None:
        if not self._verified:
            self.verify()
        if self.damage:
            raise Damaged(
                f"the file {SEGMENTS_DIRECTORY}/{self.path.name} {self.damage}, so it is not "
                "served. The labels are safe. `shortlist check` says whose it is: copy it from a "
                "backup and restart, or, if it is a model's, push that model again."
            )

    def matrix_rows(self, column: str, positions: Ints) -> NDArray[Any]:
        """A fresh array, so it is safe to change in place."""
        kind = self.types[column]
        return self._gather(column, positions).view(_dtype(kind)).reshape(-1, kind.list_size)

    def values(self, column: str, positions: Ints) -> pa.Array:
        """For ascending positions. Arrow's own `take` would first join every batch."""
        if column in self._plain_integers:
            return pa.array(self._gather(column, positions).view(np.int64))
        self.require_sound()
        cuts = np.searchsorted(positions, self._batch_starts)
        pieces = [pa.nulls(0, self.types[column])]
        for batch in np.flatnonzero(np.diff(cuts)):
            inside = positions[cuts[batch] : cuts[batch + 1]] - self._batch_starts[batch]
            pieces.append(self._batches[batch].column(column).take(inside))
        return pa.concat_arrays(pieces)

    def value_bytes(self, column: str, positions: Ints) -> Ints:
        """About how large each value is: the mean of the record batch that holds it."""
        if column not in self._mean_bytes:
            means = [batch.column(column).nbytes // len(batch) for batch in self._batches]
            self._mean_bytes[column] = np.array(means)
        return np.asarray(self._mean_bytes[column][self._batch_of(positions)])

    @property
    def _mapped(self) -> pa.Buffer:
        # Offsets are taken from this map's address, so threads must not each make their own.
        # `cached_property` would let them, from Python 3.12 on.
        with self._mapping:
            if self._map is None:
                self.require_sound()
                with pa.memory_map(str(self.path)) as file:  # the buffer outlives the descriptor
                    self._map = file.read_buffer()
            return self._map

    @cached_property
    def _batches(self) -> list[pa.RecordBatch]:
        reader = pa.ipc.open_file(self._mapped)
        return [reader.get_batch(number) for number in range(reader.num_record_batches)]

    @cached_property
    def _batch_starts(self) -> Ints:
        return np.cumsum([0, *map(len, self._batches)])

    def _batch_of(self, positions: Ints) -> Ints:
        size = len(self._batches[0])
        if self._evenly_cut:
            return positions // size
        return np.searchsorted(self._batch_starts, positions, "right") - 1

    @cached_property
    def _evenly_cut(self) -> bool:
        sizes = np.diff(self._batch_starts)
        return bool((sizes[:-1] == sizes[0]).all() and sizes[-1] <= sizes[0])

    @cached_property
    def _plain_integers(self) -> set[str]:
        names = (name for name, kind in self.types.items() if kind == pa.int64())
        return {n for n in names if not any(batch.column(n).null_count for batch in self._batches)}

    def _gather(self, column: str, positions: Ints) -> NDArray[Any]:
        self.require_sound()
        if column not in self._windows:
            self._windows[column] = self._window(column)
        window, origins, width = self._windows[column]
        return np.asarray(window[origins[self._batch_of(positions)] + positions * width])

    def _window(self, column: str) -> tuple[NDArray[Any], Ints, int]:
        """A view of the whole file in which a row of this column starts at every number.

        NumPy can then gather rows from all of the file's record batches in one step: row p, which
        lies in batch b, is at origins[b] + p * width.
        """
        kind = self.types[column]
        width, step = (kind.list_size, _dtype(kind).itemsize) if is_matrix(kind) else (1, 8)
        window: NDArray[Any] = np.ndarray(
            self._mapped.size // step - width + 1, f"V{width * step}", self._mapped, strides=step
        )
        addresses = np.array([b.column(column).buffers()[-1].address for b in self._batches])
        origins = (addresses - self._mapped.address) // step - self._batch_starts[:-1] * width
        return window, origins, width


def _remove(path: Path, is_ours: Callable[[], bool]) -> None:
    if is_ours():
        path.unlink(missing_ok=True)


def _dtype(kind: pa.DataType) -> np.dtype[Any]:
    return np.dtype(f"f{kind.value_type.byte_width}")


class SegmentWriter:
    """Until the ledger lists it, a file is an orphan, which the next start deletes."""

    def __init__(
        self, directory: Path, check_room: Callable[[int], None], lasting: bool = True
    ) -> None:
        self._path = directory / f"{uuid.uuid4().hex}.arrow"
        self._check_room = check_room
        self._sync_bytes = _SYNC_EVERY_BYTES if lasting else math.inf
        self._sink: _Sink | None = None
        self._writer: pa.ipc.RecordBatchFileWriter | None = None

    def append(self, columns: Columns) -> None:
        """Every call has at least one row, and the same columns of the same types."""
        batch = pa.record_batch({name: _arrow(values) for name, values in columns.items()})
        self._check_room(batch.nbytes)
        if self._writer is None:
            self._sink = _Sink(self._path, self._sync_bytes)
            self._writer = pa.ipc.new_file(self._sink, batch.schema)
        self._writer.write_batch(batch)

    def finish(self, ordinals: Ints) -> Segment:
        """The segment is temporary until `keep`, and on disk only after `make_durable`."""
        assert self._writer
        assert self._sink
        self._writer.close()
        segment = Segment(self._path, Runs.of(ordinals), self._sink.finish(), verified=True)
        segment.retire()
        self._sink = None
        return segment

    def write(self, chunks: Iterable[Columns], ordinals: Ints) -> Segment:
        """All of a segment at once. A failure leaves no file."""
        try:
            for chunk in chunks:
                self.append(chunk)
            return self.finish(ordinals)
        finally:
            self.discard()

    def discard(self) -> None:
        if self._sink:
            with contextlib.suppress(OSError):
                self._sink.finish()
            self._path.unlink(missing_ok=True)
            self._sink = None


def make_durable(segment: Segment) -> None:
    sync(segment.path)
    sync(segment.path.parent)


def _arrow(values: NDArray[Any] | pa.Array) -> pa.Array:
    if not isinstance(values, np.ndarray):
        return values
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])


class _Sink:
    """A file that checksums its bytes, and has the disk write them while more arrive."""

    def __init__(self, path: Path, sync_bytes: float) -> None:
        self._file = path.open("xb")
        self._sync_bytes = sync_bytes
        self._hash = xxhash.xxh3_64()
        self._unsynced = 0
        self._sync: Future[None] | None = None

    @property
    def closed(self) -> bool:
        return self._file.closed

    def write(self, data: Any) -> None:
        self._hash.update(memoryview(data))
        self._unsynced += self._file.write(data)
        if self._unsynced >= self._sync_bytes and (self._sync is None or self._sync.done()):
            self._await_sync()
            self._sync, self._unsynced = _syncing.submit(os.fsync, self._file.fileno()), 0

    def finish(self) -> str:
        with self._file:
            self._await_sync()
        return self._hash.hexdigest()

    def _await_sync(self) -> None:
        if self._sync:
            self._sync.result()  # the kernel reports a failed write only once
