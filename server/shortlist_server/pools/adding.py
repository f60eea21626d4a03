"""`add`: inserts or updates samples by id."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist.wire.columns import element_type, is_list
from shortlist_index.arrays import Ints
from shortlist_server.pools import checks
from shortlist_server.pools.contents import EMBEDDINGS, ID, LENGTHS_OF, METADATA, Contents
from shortlist_server.pools.pool import Pool
from shortlist_server.pools.staging import Staging, check_widths, layout_of
from shortlist_server.store.ids import id_keys
from shortlist_server.store.segments import Columns, Segment, make_durable
from shortlist_server.store.stack import Column, Stack, in_ordinal_order


@dataclass(frozen=True)
class Samples:
    ids: pa.Array
    embeddings: NDArray[Any] | None
    metadata: Mapping[str, pa.Array]


class Addition:
    """A `Draft`."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._staging = Staging(pool)
        self._ids: list[pa.Array] = []

    def prepare(self, piece: Samples) -> Columns:
        ids = checks.checked_ids(piece.ids)
        checks.check_lengths(ids, {**piece.metadata, EMBEDDINGS: piece.embeddings})
        if not len(ids):
            return {}
        columns: dict[str, Any] = {ID: ids}
        if piece.embeddings is not None:
            columns[EMBEDDINGS], columns[LENGTHS_OF + EMBEDDINGS] = checks.checked_vectors(
                piece.embeddings, ids, EMBEDDINGS, self._pool.cosine
            )
        for name, values in piece.metadata.items():
            checks.check_text(values, f"metadata {name!r}", limits.TEXT_BYTES)
            columns[METADATA + name] = values
        if not self._ids:  # so that a large write fails before it is all sent
            _check_layout(layout_of(columns), self._pool.contents().samples)
        return columns

    def append(self, prepared: Columns) -> None:
        if prepared:
            self._staging.append(prepared)
            self._ids.append(prepared[ID])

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
            segment = in_ordinal_order([self._staging.finish(rows)], pool.new_segment())
            _check_integers_survive(segment, before)
            make_durable(segment)
            index = before.index.with_added(keys[new], rows[new])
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
        self._ids = []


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


def _check_layout(layout: Mapping[str, Any], samples: Stack) -> None:
    check_widths(layout, samples, "the pool")
    fields = {name for name in (*layout, *samples.columns) if name.startswith(METADATA)}
    checks.check_range(len(fields), "the pool's number of metadata fields", 0, limits.FIELDS)
    for name in fields & layout.keys() & samples.columns.keys():
        given, stored = layout[name], samples.columns[name].type
        elements = {element_type(given), element_type(stored)} - {pa.null()}
        alike = len(elements) < 2 or elements == {pa.int64(), pa.float64()}
        if pa.null() not in (given, stored) and not (alike and is_list(given) == is_list(stored)):
            raise InvalidInput(
                f"metadata {name.removeprefix(METADATA)!r} holds {checks.key_kind(given)}, but in "
                f"the pool it holds {checks.key_kind(stored)}. Convert it, or use another name."
            )


def _check_integers_survive(segment: Segment, before: Contents) -> None:
    """A field that mixes integers and floats is read as floats."""
    for name, given in segment.types.items():
        stored = before.samples.columns.get(name)
        if stored and {element_type(given), element_type(stored.type)} == {
            pa.int64(),
            pa.float64(),
        }:
            mixed = Column(name, (*stored.segments, segment))
            try:
                mixed.read(
                    segment.runs.ordinals()
                    if mixed.type == stored.type
                    else before.samples.ordinals()
                )
            except pa.ArrowInvalid as error:
                raise InvalidInput(
                    f"metadata {name.removeprefix(METADATA)!r} would mix floats with integers too "
                    f"large for them ({error}). Pass it as integers throughout."
                ) from None
