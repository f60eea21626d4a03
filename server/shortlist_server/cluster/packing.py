"""What crosses between the server and its own actors. Nothing that a client sent is unpickled."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from shortlist_index.backend import Ints
from shortlist_server.store import ID, METADATA, Column, Segment

SegmentSlice = tuple[str, int, int]
"""A segment's name, and the range of its ordinals that one shard holds."""


def slice_of(segment: Segment, span: range) -> SegmentSlice | None:
    start, stop = max(span.start, int(segment.runs.starts[0])), min(span.stop, segment.runs.stop)
    inside = (segment.runs.starts < stop) & (segment.runs.starts + segment.runs.lengths > start)
    return (segment.path.name, start, stop) if start < stop and inside.any() else None


def shard_columns(segment: Segment) -> list[str]:
    """Ids and metadata stay on the server."""
    return [name for name in segment.types if name != ID and not name.startswith(METADATA)]


def pack(value: Any, span: range = range(0)) -> tuple[bytes, dict[SegmentSlice, Segment]]:
    """Columns travel as the names of their pieces within `span`, which are returned too."""
    out = io.BytesIO()
    packer = _Packer(out, span)
    packer.dump(value)
    return out.getvalue(), packer.named


def unpack(packed: bytes, held: Mapping[SegmentSlice, Segment]) -> Any:
    return _Unpacker(io.BytesIO(packed), held).load()


class _Packer(pickle.Pickler):
    def __init__(self, out: io.BytesIO, span: range) -> None:
        super().__init__(out, protocol=4)  # a later one would keep arrays read-only
        self._span = span
        self.named: dict[SegmentSlice, Segment] = {}

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, Column):
            return None
        pieces = {
            piece: segment for segment in value.segments if (piece := slice_of(segment, self._span))
        }
        for segment in pieces.values():
            segment.require_sound()
        self.named |= pieces
        return value.name, value.type, list(pieces)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):  # the other side may have no GPU
            return torch.from_numpy, (value.cpu().numpy(),)
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: io.BytesIO, held: Mapping[SegmentSlice, Segment]) -> None:
        super().__init__(packed)
        self._held = held

    def persistent_load(self, named: Any) -> Column:
        name, kind, pieces = named
        return Column.of_type(name, tuple(self._held[piece] for piece in pieces), kind)


@dataclass(frozen=True)
class PackedOrdinals:
    """Ascending ordinals in their shortest form. Most jobs are on a few rows, or on nearly all."""

    start: int
    length: int
    form: str
    data: np.ndarray[Any, Any]

    @staticmethod
    def of(rows: Ints) -> "PackedOrdinals":
        start, length = (int(rows[0]), int(rows[-1] - rows[0]) + 1) if len(rows) else (0, 0)
        if 64 * len(rows) <= length:
            return PackedOrdinals(start, length, "present", rows)
        present = np.zeros(length, bool)
        present[rows - start] = True
        if 64 * (length - len(rows)) <= length:
            return PackedOrdinals(start, length, "absent", np.flatnonzero(~present))
        return PackedOrdinals(start, length, "bits", np.packbits(present))

    def ordinals(self) -> Ints:
        if self.form == "present":
            return self.data
        if self.form == "absent":
            return np.delete(np.arange(self.start, self.start + self.length), self.data)
        return self.start + np.flatnonzero(np.unpackbits(self.data))
