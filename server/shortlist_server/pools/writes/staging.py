"""The rows of one write on their way into a segment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.errors import InvalidInput
from shortlist_index.backend import Ints
from shortlist_server.pools.state import Pool
from shortlist_server.store import LENGTHS_OF, METADATA, Columns, Segment, SegmentWriter, Stack


class Staging:
    """Chunks have the same arrays. Where their metadata fields change, a new file starts."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._writers: list[SegmentWriter] = []
        self._starts: list[int] = []
        self._rows = 0
        self._dtypes: dict[str, Any] = {}
        self.layout: dict[str, Any] = {}
        """Each matrix's width, and each other column's type."""

    def append(self, columns: Columns) -> None:
        layout = layout_of(columns)
        dtypes = {n: v.dtype for n, v in columns.items() if isinstance(v, np.ndarray)}
        if self.layout and (_arrays(layout), dtypes) != (_arrays(self.layout), self._dtypes):
            raise InvalidInput(
                f"a chunk has {describe(layout)}, but the first had {describe(self.layout)}. "
                "Give every chunk the same arrays, of the same types."
            )
        if layout != self.layout:
            self._writers.append(self._pool.new_segment())
            self._starts.append(self._rows)
            self.layout, self._dtypes = layout, dtypes
        self._writers[-1].append({name: columns[name] for name in self.layout})
        self._rows += len(next(iter(columns.values())))

    def finish(self, ordinals: Ints) -> list[Segment]:
        shares = np.split(ordinals, self._starts[1:])
        return [writer.finish(share) for writer, share in zip(self._writers, shares, strict=True)]

    def discard(self) -> None:
        for writer in self._writers:
            writer.discard()


def _arrays(layout: Mapping[str, Any]) -> dict[str, Any]:
    return {name: kind for name, kind in layout.items() if not name.startswith(METADATA)}


def layout_of(columns: Columns) -> dict[str, Any]:
    return {n: v.shape[1] if isinstance(v, np.ndarray) else v.type for n, v in columns.items()}


def describe(layout: Mapping[str, Any]) -> str:
    return ", ".join(f"{n} ({kind})" for n, kind in layout.items() if not n.startswith(LENGTHS_OF))


def check_widths(layout: Mapping[str, Any], stack: Stack, owner: str) -> None:
    for name, width in layout.items():
        stored = stack.columns.get(name)
        if stored and not isinstance(width, pa.DataType) and width != stored.width:
            raise InvalidInput(
                f"{name} has {width:,} numbers a row, but {owner} has {stored.width:,}. "
                "Push vectors of another size as a new model's."
            )
