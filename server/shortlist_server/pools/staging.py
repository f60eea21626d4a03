"""The rows of one write on their way into a segment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.errors import InvalidInput
from shortlist_index.arrays import Ints
from shortlist_server.pools.contents import LENGTHS_OF
from shortlist_server.pools.pool import Pool
from shortlist_server.store.segments import Columns, Segment
from shortlist_server.store.stack import Stack


class Staging:
    def __init__(self, pool: Pool) -> None:
        self._writer = pool.new_segment()
        self._dtypes: dict[str, Any] = {}
        self.layout: dict[str, Any] = {}
        """Each matrix's width, and each other column's type."""

    def append(self, columns: Columns) -> None:
        layout = layout_of(columns)
        if not self.layout:
            self.layout = layout
            self._dtypes = {n: v.dtype for n, v in columns.items() if isinstance(v, np.ndarray)}
        if layout != self.layout or any(columns[n].dtype != t for n, t in self._dtypes.items()):
            raise InvalidInput(
                f"a chunk has {describe(layout)}, but the first had {describe(self.layout)}. "
                "Give every chunk the same arrays, of the same types."
            )
        self._writer.append({name: columns[name] for name in self.layout})

    def finish(self, ordinals: Ints) -> Segment:
        return self._writer.finish(ordinals)

    def discard(self) -> None:
        self._writer.discard()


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
