"""What crosses between the server and its own actors. Nothing that a client sent is unpickled."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from shortlist_index.arrays import Ints
from shortlist_server.store.segments import Segment
from shortlist_server.store.stack import Column

Piece = tuple[str, int, int]
"""A segment's name, and the range of its ordinals that one shard holds."""


def piece_of(segment: Segment, span: range) -> Piece | None:
    start, stop = max(span.start, int(segment.runs.starts[0])), min(span.stop, segment.runs.stop)
    inside = (segment.runs.starts < stop) & (segment.runs.starts + segment.runs.lengths > start)
    return (segment.path.name, start, stop) if start < stop and inside.any() else None


def pack(value: Any, span: range = range(0)) -> tuple[bytes, dict[Piece, Segment]]:
    """Columns travel as the names of their pieces within `span`, which are returned too."""
    named: dict[Piece, Segment] = {}

    class Packer(pickle.Pickler):
        def persistent_id(self, part: Any) -> Any:
            if not isinstance(part, Column):
                return None
            pieces = {piece: own for own in part.segments if (piece := piece_of(own, span))}
            for own in pieces.values():
                own.require_sound()
            named.update(pieces)
            return part.name, part.type, list(pieces)

        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, torch.Tensor):  # the other side may have no GPU
                return torch.from_numpy, (part.cpu().numpy(),)
            return NotImplemented

    out = io.BytesIO()
    Packer(out, protocol=4).dump(value)  # a later protocol would keep arrays read-only
    return out.getvalue(), named


def unpack(packed: bytes, segment_of: Callable[[Piece], Segment]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, named: Any) -> Column:
            name, kind, pieces = named
            return Column.of_type(name, tuple(map(segment_of, pieces)), kind)

    return Unpacker(io.BytesIO(packed)).load()


@dataclass(frozen=True)
class Rows:
    """Ascending ordinals in their shortest form. Most jobs are on a few rows, or on nearly all."""

    start: int
    length: int
    form: str
    data: np.ndarray[Any, Any]

    @staticmethod
    def of(rows: Ints) -> "Rows":
        start, length = (int(rows[0]), int(rows[-1] - rows[0]) + 1) if len(rows) else (0, 0)
        if 64 * len(rows) <= length:
            return Rows(start, length, "present", rows)
        present = np.zeros(length, bool)
        present[rows - start] = True
        if 64 * (length - len(rows)) <= length:
            return Rows(start, length, "absent", np.flatnonzero(~present))
        return Rows(start, length, "bits", np.packbits(present))

    def ordinals(self) -> Ints:
        if self.form == "present":
            return self.data
        if self.form == "absent":
            return np.delete(np.arange(self.start, self.start + self.length), self.data)
        return self.start + np.flatnonzero(np.unpackbits(self.data))
