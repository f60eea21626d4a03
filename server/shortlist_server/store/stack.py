"""Segments as one table, in which the newest version of each value wins."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortlist_index.backend import Ints, Mask, positions_by_value
from shortlist_server.store.segments import Columns, Segment, SegmentWriter, is_matrix

_CHUNK_BYTES = 4 << 20
_MANY_ROWS, _FEW_SEGMENTS = 1000, 3


@dataclass(frozen=True)
class Stack:
    segments: tuple[Segment, ...] = ()
    """Oldest first."""

    @cached_property
    def columns(self) -> dict[str, "Column"]:
        holders: dict[str, list[Segment]] = {}
        for segment in self.segments:
            for name in segment.types:
                holders.setdefault(name, []).append(segment)
        return {name: Column(name, tuple(segments)) for name, segments in holders.items()}

    @property
    def bytes(self) -> int:
        return sum(segment.bytes for segment in self.segments)

    def named(self, prefix: str) -> dict[str, "Column"]:
        """The columns whose names start with `prefix`, by the rest of their names."""
        found = sorted(name for name in self.columns if name.startswith(prefix))
        return {name.removeprefix(prefix): self.columns[name] for name in found}

    def ordinals(self) -> Ints:
        return _ordinals(self.segments)

    def holds(self, rows: Ints) -> Mask:
        """Whether some segment has each of these ordinals. No file is read."""
        found = np.zeros(len(rows), bool)
        for segment in self.segments:
            found |= segment.runs.find(rows)[0]
        return found

    def retire(self, is_ours: Callable[[], bool]) -> None:
        for segment in self.segments:
            segment.retire(is_ours)

    def chunks(self, names: Iterable[str], ordinals: Ints) -> Iterator[Columns]:
        """The current values of these columns, for ascending `ordinals`."""
        columns = [self.columns[name] for name in names]
        for rows in (ordinals[piece] for piece in by_bytes(columns, ordinals)):
            yield {c.name: c.take(rows) if is_matrix(c.type) else c.read(rows) for c in columns}

    def rewrite(self, writer: SegmentWriter, names: Iterable[str], ordinals: Ints) -> Segment:
        return writer.write(self.chunks(names, ordinals), ordinals)


@dataclass(frozen=True)
class Column:
    """One column of a stack, by ordinal. A matrix column is a `shortlist_index` Matrix."""

    name: str
    segments: tuple[Segment, ...]

    @staticmethod
    def of_type(name: str, segments: tuple[Segment, ...], kind: pa.DataType) -> "Column":
        """Part of a column, perhaps empty, with the type of the whole."""
        column = Column(name, segments)
        vars(column)["type"] = kind
        return column

    @cached_property
    def type(self) -> pa.DataType:
        """The widest of the segments' types."""
        kinds = {segment.types[self.name] for segment in self.segments}
        schemas = [pa.schema([(self.name, kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]

    @property
    def width(self) -> int:
        return int(self.type.list_size)

    @cached_property
    def key(self) -> frozenset[str]:
        return frozenset(self._keys)

    def rows_since(self, key: frozenset[str]) -> Ints:
        return _ordinals(
            s for s, name in zip(self.segments, self._keys, strict=True) if name not in key
        )

    def block(self, start: int, stop: int) -> tuple[frozenset[str], int]:
        inside = {
            key: segment.runs.stop
            for segment, key in zip(self.segments, self._keys, strict=True)
            if segment.runs.starts[0] < stop and segment.runs.stop > start
        }
        return frozenset(inside), min(stop, max(inside.values())) - start

    def has(self, rows: Ints) -> Mask:
        if self._stretch is not None:
            return rows < self._stretch
        found = np.zeros(len(rows), bool)
        for _, where, _ in self.locate(rows):
            found[where] = True
        return found

    def take(self, rows: Ints) -> NDArray[Any]:
        """Rows of a matrix column, all of which it must have, as a fresh array."""
        out: NDArray[Any] = np.empty((0, self.width), f"f{self.type.value_type.byte_width}")
        for segment, where, positions in self.locate(rows):
            piece = segment.matrix_rows(self.name, positions)
            if len(piece) == len(rows):
                return piece.astype(out.dtype, copy=False)
            if not len(out):
                out = np.empty((len(rows), self.width), out.dtype)
            out[where] = piece
        return out

    def read(self, rows: Ints) -> pa.Array:
        """Values of any other column, null where it has none."""
        pieces, source, count = [pa.nulls(0, self.type)], np.full(len(rows), -1), 0
        for segment, where, positions in self.locate(rows):
            if isinstance(where, slice) and (positions[1:] >= positions[:-1]).all():
                values = segment.values(self.name, positions)
                return values if values.type == self.type else values.cast(self.type)
            order = np.argsort(positions, kind="stable")
            pieces.append(segment.values(self.name, positions[order]).cast(self.type))
            source[np.arange(len(rows))[where][order]] = count + np.arange(len(order))
            count += len(order)
        return pa.concat_arrays(pieces).take(pa.array(source, mask=source < 0))

    def locate(self, rows: Ints) -> Iterator[tuple[Segment, Ints | slice, Ints]]:
        """Each segment that holds the newest value of some rows: which of them, and where."""
        if len(rows) < _MANY_ROWS or len(self.segments) <= _FEW_SEGMENTS:
            yield from self._locate_in_turn(rows)
            return
        cuts, owners, shifts = self._stretches
        stretch = np.searchsorted(cuts, rows, "right") - 1
        for places in positions_by_value(owners[stretch]):
            if (owner := owners[stretch[places[0]]]) >= 0:
                yield self.segments[owner], places, rows[places] + shifts[stretch[places]]

    @cached_property
    def _stretches(self) -> tuple[Ints, NDArray[Any], Ints]:
        """For each run of ordinals: its first ordinal, its segment, and its offset in that."""
        ends = [[s.runs.starts, s.runs.starts + s.runs.lengths] for s in self.segments]
        cuts = np.unique(np.concatenate([[-1], *itertools.chain(*ends)]))
        owners = np.full(len(cuts), -1, np.min_scalar_type(-len(self.segments)))
        shifts = np.zeros(len(cuts), np.int64)
        for segment, where, positions in self._locate_in_turn(cuts):
            owners[where], shifts[where] = self.segments.index(segment), positions - cuts[where]
        return cuts, owners, shifts

    def _locate_in_turn(self, rows: Ints) -> Iterator[tuple[Segment, Ints | slice, Ints]]:
        if not len(rows):
            return
        low, high = rows.min(), rows.max()
        open_places: Ints | None = None
        for segment in reversed(self.segments):
            if high < segment.runs.starts[0] or low >= segment.runs.stop:
                continue
            here, positions = segment.runs.find(rows if open_places is None else rows[open_places])
            if here.all():
                yield segment, slice(None) if open_places is None else open_places, positions
                return
            if here.any():
                places = np.arange(len(rows)) if open_places is None else open_places
                yield segment, places[here], positions[here]
                open_places = places[~here]

    @cached_property
    def _keys(self) -> list[str]:
        return [f"{segment.path.name}/{self.name}" for segment in self.segments]

    @cached_property
    def _stretch(self) -> int | None:
        """n if the column holds just the ordinals below n, as it usually does."""
        stop = 0
        for runs in sorted((s.runs for s in self.segments), key=lambda runs: runs.starts[0]):
            if runs.starts[0] > stop or (runs.stop > stop and len(runs.starts) > 1):
                return None
            stop = max(stop, runs.stop)
        return stop


def by_bytes(columns: Iterable[Column], rows: Ints) -> Iterator[slice]:
    """Cuts `rows` so that each piece of these columns takes a few MB, however long the values."""
    sizes, fixed = np.zeros(len(rows), np.int32), 1
    for column in columns:
        if is_matrix(column.type):
            fixed += column.width * column.type.value_type.byte_width
        elif pa.types.is_primitive(column.type):
            fixed += 8
        else:
            for segment, where, positions in column.locate(rows):
                sizes[where] += segment.value_bytes(column.name, positions)

    def cut(start: int, stop: int) -> Iterator[slice]:
        # Pieces of equal length are read back fastest, so only oversized ones are cut again.
        step = max(1, int(_CHUNK_BYTES / (fixed + sizes[start:stop].mean())))
        for first in range(start, stop, step):
            last = min(stop, first + step)
            if step > 1 and sizes[first:last].sum() > 2 * _CHUNK_BYTES:
                yield from cut(first, last)
            else:
                yield slice(first, last)

    return cut(0, len(rows)) if len(rows) else iter(())


def _ordinals(segments: Iterable[Segment]) -> Ints:
    all_runs = [segment.runs for segment in segments]
    present = np.zeros(max((runs.stop for runs in all_runs), default=0), bool)
    for runs in all_runs:
        present[runs.ordinals()] = True
    return np.flatnonzero(present)


def in_ordinal_order(staged: list[Segment], writer: SegmentWriter) -> Segment:
    """One segment in ordinal order, from staged ones of equal columns. A row's first copy wins."""
    first = staged[0]
    if len(staged) == 1 and first.runs.in_order and len(first.runs) == first.rows:
        return first
    stack = Stack(tuple(reversed(staged)))
    return stack.rewrite(writer, first.types, stack.ordinals())
