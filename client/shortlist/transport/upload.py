"""Sends a write of any size as numbered chunks. The server stores nothing until the last one."""

import contextlib
import math
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist.errors import InvalidInput, ShortlistError, UploadLost
from shortlist.inputs import absent_keys, as_array, as_column, as_ids, as_named
from shortlist.progress import progress
from shortlist.transport.connection import Connection
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.arrays import write_array
from shortlist.wire.columns import split_rows, write_column

CHUNK_BYTES = 2 << 20
_ATTEMPTS = 3


@dataclass
class OutgoingRows:
    """The data of one write, with one row for each id. By default there are no rows.

    `columns` and `arrays` are keyed by their field in the request, and `metadata` and `scores` by
    the user's names.
    """

    columns: dict[str, pa.Array] = field(default_factory=lambda: {"ids": pa.nulls(0)})
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    metadata: dict[str, pa.Array] = field(default_factory=dict)
    scores: dict[str, NDArray[Any]] = field(default_factory=dict)
    kept: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    """For some metadata fields, the rows that leave the stored value as it is."""

    def __post_init__(self) -> None:
        for group in (self.columns, self.arrays, self.metadata, self.scores):
            for name, values in group.items():
                if len(values) != len(self):
                    raise InvalidInput(
                        f"{name} has {len(values):,} rows, but there are {len(self):,} ids. "
                        "Pass one row for each id."
                    )

    def __len__(self) -> int:
        return len(self.columns.get("ids", ()))

    def chunks(self) -> list[slice]:
        """Slices of the rows, of about CHUNK_BYTES each. There is at least one."""
        array_bytes = sum(
            math.prod(array.shape[1:]) * _wire_dtype(array).itemsize
            for array in self.arrays.values()
        )
        columns = [*self.columns.values(), *self.metadata.values()]
        return list(split_rows(len(self), columns, CHUNK_BYTES, array_bytes + 8 * len(self.scores)))

    def write(self, request: Any, rows: slice) -> None:
        for name, column in self.columns.items():
            write_column(getattr(request, name), column[rows])
        for name, column in self.metadata.items():
            message = request.metadata.add(name=name)
            write_column(message.column, column[rows])
            if name in self.kept:
                message.kept.extend(np.flatnonzero(self.kept[name][rows]).tolist())
        for name, array in self.scores.items():
            write_array(request.scores[name], array[rows].astype(np.float64))
        for name, array in self.arrays.items():
            with np.errstate(over="ignore"):  # the server names the row that became infinite
                write_array(getattr(request, name), np.asarray(array[rows], _wire_dtype(array)))


def sample_rows(ids: Any, metadata: Any, **arrays: Any) -> OutgoingRows:
    fields = as_named(metadata, "metadata")
    return OutgoingRows(
        {"ids": as_ids(ids)},
        {name: as_array(array, name) for name, array in arrays.items() if array is not None},
        {name: as_column(column, f"metadata {name!r}") for name, column in fields.items()},
        kept=absent_keys(metadata),
    )


def _wire_dtype(array: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype("<f2" if array.dtype == np.float16 else "<f4")


class Upload:
    """One write in progress. Leaving its `with` block by an exception drops what was sent.

    `header` is a request without rows. Each chunk is a copy of it with some rows added.
    """

    def __init__(self, connection: Connection, method: str, header: Any) -> None:
        self._connection = connection
        self._method = method
        self.header = header
        self._id = uuid.uuid4().hex
        self._sent = 0

    def __enter__(self) -> "Upload":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.abort()

    def abort(self) -> None:
        request = pb.AbortRequest(pool=self.header.pool, request_id=self._id)
        with contextlib.suppress(ShortlistError):  # the server also drops an idle upload itself
            self._connection.call("Abort", request, timeout=5, retry_for=0)

    def _send(self, rows: OutgoingRows, chunks: list[slice]) -> None:
        def requests() -> Iterator[Any]:
            with progress(self._method.lower(), len(rows)) as advance:
                for chunk in chunks:
                    yield self._request(rows, chunk, more=True)
                    advance(chunk.stop - chunk.start)

        if chunks:
            self._connection.call_each(self._method, requests())

    def send_all(self, batches: Iterable[OutgoingRows]) -> None:
        """Sends rows without committing. It reads the next batch while others are in flight."""
        requests = (
            self._request(rows, chunk, more=True) for rows in batches for chunk in rows.chunks()
        )
        self._connection.call_each(self._method, requests)

    def commit(self, rows: OutgoingRows, wait_for_parts: float = math.inf) -> int:
        """Sends the last rows, and returns how many samples the whole write changed.

        A push from one of several ranks then waits up to `wait_for_parts` seconds for the others.
        """
        *chunks, last = rows.chunks()
        self._send(rows, chunks)
        reply = self._connection.call(self._method, self._request(rows, last, more=False))
        give_up, pause = time.monotonic() + wait_for_parts, 0.005
        while reply.waiting:
            time.sleep(pause)
            pause = min(pause * 1.5, 0.1)
            poll = pb.AwaitPartsRequest(
                pool=self.header.pool, request_id=self._id, give_up=time.monotonic() > give_up
            )
            reply = self._connection.call("AwaitParts", poll)
        return int(reply.changed)

    def _request(self, rows: OutgoingRows, chunk: slice, more: bool) -> Any:
        request = type(self.header)()
        request.CopyFrom(self.header)
        request.request_id = self._id
        request.chunk.number, request.chunk.more = self._sent, more
        self._sent += 1
        rows.write(request, chunk)
        return request


def write_all(
    connection: Connection,
    method: str,
    header: Any,
    rows: OutgoingRows,
    wait_for_parts: float = math.inf,
) -> int:
    """One whole write, started again if a restart of the server loses its first chunks."""

    def attempt() -> int:
        with Upload(connection, method, header) as upload:
            return upload.commit(rows, wait_for_parts)

    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(UploadLost):
            return attempt()
    return attempt()
