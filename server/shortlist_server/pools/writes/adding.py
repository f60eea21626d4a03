"""`add`: inserts or updates samples by id."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist.wire.columns import element_type
from shortlist_index.backend import Ints, Mask
from shortlist_server.pools.state import Contents, Pool, checks
from shortlist_server.pools.writes.metadata_types import FieldTypes, widened, widening
from shortlist_server.pools.writes.staging import Staging, check_widths, layout_of
from shortlist_server.store import (
    EMBEDDINGS,
    ID,
    LENGTHS_OF,
    METADATA,
    Column,
    Columns,
    Segment,
    Stack,
    by_bytes,
    id_keys,
    in_ordinal_order,
    is_matrix,
    make_durable,
)

_KEPT = "kept."
"""The prefix of a column that marks the rows which leave a field's stored value as it is."""


@dataclass(frozen=True)
class NewSamples:
    ids: pa.Array
    embeddings: NDArray[Any] | None
    metadata: Mapping[str, pa.Array]
    kept: Mapping[str, Ints]
    """For some fields, the rows that leave them out."""


class Addition:
    """The `Draft` of one `add`."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._staging = Staging(pool)
        self._ids: list[pa.Array] = []
        self._kept: list[dict[str, Mask]] = []

    def prepare(self, chunk_rows: NewSamples) -> Columns:
        ids = checks.checked_ids(chunk_rows.ids)
        checks.check_lengths(ids, {**chunk_rows.metadata, EMBEDDINGS: chunk_rows.embeddings})
        if not len(ids):
            return {}
        columns: dict[str, Any] = {ID: ids}
        if chunk_rows.embeddings is not None:
            columns[EMBEDDINGS], columns[LENGTHS_OF + EMBEDDINGS] = checks.checked_vectors(
                chunk_rows.embeddings, ids, EMBEDDINGS, self._pool.cosine
            )
        for name, values in chunk_rows.metadata.items():
            checks.check_text(values, f"metadata {name!r}", limits.TEXT_BYTES)
            blank = values.null_count == len(values)  # pandas calls such a column floats
            columns[METADATA + name] = pa.nulls(len(values)) if blank else values
        if not self._ids:  # so that a large write fails before it is all sent
            _check_layout(layout_of(columns), self._pool.contents().samples)
        for name, rows in chunk_rows.kept.items():
            if rows.max() >= len(ids) or chunk_rows.metadata[name].take(rows).null_count < len(
                rows
            ):
                raise InvalidInput(f"`kept` of metadata {name!r} must list rows that are missing.")
            columns[_KEPT + METADATA + name] = np.bincount(rows, minlength=len(ids)) > 0
        return columns

    def append(self, prepared: Columns) -> None:
        if not prepared:
            return
        columns: dict[str, Any] = {
            n: values for n, values in prepared.items() if not n.startswith(_KEPT)
        }
        kept = {n.removeprefix(_KEPT): mask for n, mask in prepared.items() if n not in columns}
        earlier, given = _fields(self._staging.layout), _fields(layout_of(columns))
        for name, kind in widened(earlier, given, "earlier in this write").items():
            if name in columns:
                with widening(name):
                    columns[name] = columns[name].cast(kind)
            else:
                columns[name] = pa.nulls(len(columns[ID]), kind)
                kept[name] = np.ones(len(columns[ID]), bool)
        self._staging.append(columns)
        self._ids.append(columns[ID])
        self._kept.append(kept)

    def commit(
        self, request_key: str, also: Callable[[Contents, Ints], Contents] | None = None
    ) -> int:
        """`also` writes more in the same transaction, given the contents to come and the rows."""
        if not self._ids:
            return 0
        pool, ids = self._pool, pa.concat_arrays(self._ids)
        keys = id_keys(ids)
        refuse_repeats(ids, keys)
        with pool.adding:
            before = pool.contents()
            _check_layout(self._staging.layout, before.samples)
            rows = before.lookup(ids, keys)
            new = np.flatnonzero(rows < 0)
            rows[new] = len(before.states) + np.arange(len(new))
            segment = self._segment(before, rows)
            _check_integers_survive(segment, before)
            make_durable(segment)
            index = before.index.with_added(keys[new], rows[new], before.deleted)
            with pool.locked() as now:
                states = np.concatenate([now.states, np.zeros(len(new), np.uint8)])
                samples = Stack((*now.samples.segments, segment))
                after = replace(now, states=states, samples=samples, index=index)
                with pool.ledger.transaction():
                    pool.manifest.add_segment(None, segment)
                    pool.manifest.set_ordinals_issued(len(states))
                    pool.ledger.remember(request_key, len(ids))
                    after = also(after, rows) if also else after
                pool.replace(after)
        pool.tidy_later(stale_rows=len(new) < len(ids))
        return len(ids)

    def discard(self) -> None:
        self._staging.discard()
        self._ids, self._kept = [], []

    def _segment(self, before: Contents, rows: Ints) -> Segment:
        """The staged rows as one segment, with the stored value wherever a row keeps it."""
        staged, kept = self._staging.finish(rows), dict[str, list[Ints]]()
        shares = np.split(rows, np.cumsum([len(ids) for ids in self._ids[:-1]], dtype=np.int64))
        for share, masks in zip(shares, self._kept, strict=True):
            for name in masks.keys() & before.samples.columns.keys():
                if len(stored := share[masks[name] & (share < len(before.states))]):
                    kept.setdefault(name, []).append(stored)
        if len(staged) == 1 and not kept:
            return in_ordinal_order(staged, self._pool.new_segment())

        old, ordered = before.samples.columns, np.sort(rows)
        after = Stack((*before.samples.segments, *staged)).columns
        new = [after[name] for name in staged[-1].types]
        keeping = {name: np.isin(ordered, np.concatenate(share)) for name, share in kept.items()}

        def values(column: Column, piece: slice) -> Any:
            if is_matrix(column.type):
                return column.take(ordered[piece])
            with widening(column.name):
                given = column.read(ordered[piece])
                if column.name not in keeping:
                    return given
                stored = old[column.name].read(ordered[piece]).cast(given.type)
            return pc.if_else(keeping[column.name][piece], stored, given)

        def chunks() -> Iterator[Columns]:
            for piece in by_bytes([*new, *(old[name] for name in kept)], ordered):
                yield {column.name: values(column, piece) for column in new}

        return self._pool.new_segment().write(chunks(), ordered)


def refuse_repeats(ids: pa.Array, keys: Ints) -> None:
    if (np.diff(np.sort(keys)) != 0).all():
        return
    counted = pc.value_counts(ids)
    repeated = counted.filter(pc.greater(counted.field("counts"), 1))
    if len(repeated):
        raise InvalidInput(
            f"{len(repeated):,} ids come more than once (first: "
            f"{repeated[0]['values'].as_py()!r}). Give each sample one row."
        )


def _fields(layout: Mapping[str, Any]) -> FieldTypes:
    return {name: kind for name, kind in layout.items() if name.startswith(METADATA)}


def _check_layout(layout: Mapping[str, Any], samples: Stack) -> None:
    check_widths(layout, samples, "the pool")
    stored = {name: column.type for name, column in samples.columns.items()}
    widened(_fields(stored), _fields(layout), "in the pool")


def _check_integers_survive(segment: Segment, before: Contents) -> None:
    """A field that mixes integers and floats is read as floats."""
    numbers = {pa.int64(), pa.float64()}
    for name, given in segment.types.items():
        stored = before.samples.columns.get(name)
        if stored and {element_type(given), element_type(stored.type)} == numbers:
            mixed = Column(name, (*stored.segments, segment))
            integers = segment.runs if mixed.type == stored.type else before.samples
            with widening(name):
                mixed.read(integers.ordinals())
