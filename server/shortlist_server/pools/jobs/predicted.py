"""A model's `predicted` labels as a `Matrix` of votes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortlist.wire.columns import element_type, is_list
from shortlist_index.backend import Ints, Mask, tiles
from shortlist_server.store import Column, Scalar


@dataclass(frozen=True)
class Predicted:
    """Each member's class by its place in `classes`; if multilabel, 0 or 1 for each class."""

    column: Column
    members: int
    multilabel: bool

    @cached_property
    def classes(self) -> tuple[Scalar, ...]:
        rows, seen = self.column.rows_since(frozenset()), set()
        for tile in tiles(len(rows), 8 * self.members):
            seen.update(pc.unique(_flat(self.column.read(rows[tile]))).to_pylist())
        return tuple(sorted(seen))

    @property
    def width(self) -> int:
        return len(self.classes) if self.multilabel else self.members

    @property
    def key(self) -> frozenset[str]:
        return self.column.key

    def has(self, rows: Ints) -> Mask:
        return self.column.has(rows)

    def take(self, rows: Ints) -> NDArray[Any]:
        values = self.column.read(rows)
        names = pa.array(self.classes, element_type(values.type))
        codes = pc.index_in(_flat(values), names).to_numpy().astype(np.int32)
        if not self.multilabel:
            return np.asarray(codes).reshape(len(rows), self.members)
        chosen = np.zeros((len(rows), self.width), np.float32)
        chosen[values.value_parent_indices().to_numpy(), codes] = 1
        return chosen


def _flat(values: pa.Array) -> pa.Array:
    return values.flatten() if is_list(values.type) else values
