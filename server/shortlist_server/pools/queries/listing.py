"""A pool as tables. Long ones come a page at a time, and there is always at least one page."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.wire.columns import TEXT, TIMESTAMP
from shortlist_index.backend import Ints, tiles
from shortlist_index.sharding import Check
from shortlist_server.pools.state import Contents, Pool, Scope, checks, label_array, scalar_array
from shortlist_server.store import LENGTHS_OF, METADATA, Batch, State, by_bytes

Pages = Iterator[pa.RecordBatch]

_LIVE = {state.name.lower(): state for state in State if state is not State.DELETED}
_DETAILED_ROWS = 1 << 12


def list_labels(pool: Pool, check: Check) -> Pages:
    with pool.locked() as contents:
        rows = contents.rows_in(State.LABELED)
        details = _details(pool, rows, check)
    for tile, piece in zip(_tiles(rows), details, strict=True):
        yield piece.add_column(0, "id", contents.ids(rows[tile]))


def list_samples(pool: Pool, state: str, batch: str, scope: Scope, check: Check) -> Pages:
    if state:
        checks.check_choice(state, "state", list(_LIVE))
    earlier = pool.contents()  # a filter may take long, so it runs before the lock
    rows = scope.narrow(earlier, earlier.rows_in(*([_LIVE[state]] if state else _LIVE.values())))
    with pool.locked() as contents:
        states = contents.states[rows]
        rows = rows[states == _LIVE[state].value if state else states != State.DELETED.value]
        if batch:
            marked = pool.marks.last_handed_out_by(pool.batch(batch).id)
            rows = marked = marked[np.isin(marked, rows)]
        else:
            marked = np.sort(pool.marks.with_details())
            marked = marked[np.isin(marked, rows)]
        details = pa.Table.from_batches(_details(pool, marked, check))
    for piece in _pieces(earlier, rows):
        page_rows = rows[piece]
        first, stop = (
            np.searchsorted(marked, [page_rows[0], page_rows[-1] + 1]) if len(page_rows) else (0, 0)
        )
        place = np.full(len(page_rows), -1)
        place[np.searchsorted(page_rows, marked[first:stop])] = np.arange(stop - first)
        given = details[first:stop].take(pa.array(place, mask=place < 0))
        columns = {
            "id": earlier.ids(page_rows),
            "state": pa.array(_LIVE, TEXT).take(contents.states[page_rows]),
            "label": given["label"].combine_chunks(),
            "batch": given["batch"].combine_chunks(),
        }
        yield _with_metadata(columns, earlier, page_rows)


def list_picks(pool: Pool, batch: Batch) -> Pages:
    contents = pool.contents()
    ids = scalar_array(batch.ids) if batch.ids else contents.ids(batch.rows)
    rows = np.where(contents.deleted(batch.rows), -1, batch.rows)
    for piece in _pieces(contents, rows):
        columns = {"id": ids[piece], "score": pa.array(batch.scores[piece])}
        yield _with_metadata(columns, contents, rows[piece])


def list_batches(pool: Pool) -> Pages:
    with pool.locked():
        found = pool.batches.summaries()
    yield pa.record_batch(
        {
            "name": pa.array([batch.name for batch in found], TEXT),
            "strategy": pa.array([batch.report.strategy for batch in found], TEXT),
            "model": pa.array([", ".join(batch.report.models) or None for batch in found], TEXT),
            "seed": pa.array([batch.report.seed for batch in found], pa.int64()),
            "size": pa.array([batch.size for batch in found], pa.int64()),
            "pending": pa.array([batch.pending for batch in found], pa.int64()),
            "labeled": pa.array([batch.labeled for batch in found], pa.int64()),
            "created_at": _times([batch.created_at for batch in found]),
            "expires_at": _times([batch.expires_at for batch in found]),
            "cost": pa.array([batch.size - batch.refunded for batch in found], pa.int64()),
            "refunded": pa.array([batch.refunded for batch in found], pa.int64()),
        }
    )


def list_models(pool: Pool) -> Pages:
    contents = pool.contents()
    found = contents.models.values()
    arrays = [sorted(n for n in m.stack.columns if not n.startswith(LENGTHS_OF)) for m in found]
    sizes = [np.count_nonzero(~contents.deleted(model.stack.ordinals())) for model in found]
    yield pa.record_batch(
        {
            "name": pa.array([model.name for model in found], TEXT),
            "samples": pa.array(sizes, pa.int64()),
            "arrays": pa.array(arrays, pa.large_list(TEXT)),
            "classes": pa.array([len(model.classes) for model in found], pa.int64()),
            "members": pa.array([model.members or 1 for model in found], pa.int64()),
            "pushed_at": _times([model.pushed_at for model in found]),
        }
    )


def _tiles(rows: Ints) -> list[slice]:
    return list(tiles(len(rows), 1, _DETAILED_ROWS)) or [slice(0)]


def _details(pool: Pool, rows: Ints, check: Check) -> list[pa.RecordBatch]:
    """Read a tile at a time, since as Python objects they take several times the room."""
    found: list[pa.RecordBatch] = []
    example = pool.marks.any_label()
    for tile in _tiles(rows):
        if found:  # a short listing passes even while a job fills the memory
            check(2 * found[-1].nbytes)
        details = pool.marks.details(rows[tile])
        columns = {
            "label": label_array(details.labels, example, pool.multilabel),
            "batch": pa.array(details.batches, TEXT),
            "labeled_at": _times(details.labeled_at),
        }
        found.append(pa.record_batch(columns))
    return found


def _pieces(contents: Contents, rows: Ints) -> Iterator[slice]:
    columns = list(contents.samples.named(METADATA).values())
    if not len(rows):
        yield slice(0)
    for tile in tiles(len(rows), 1, 1 << 14):
        for piece in by_bytes(columns, rows[tile]):
            yield slice(tile.start + piece.start, tile.start + piece.stop)


def _with_metadata(
    columns: Mapping[str, pa.Array], contents: Contents, rows: Ints
) -> pa.RecordBatch:
    table, fields = dict(columns), contents.samples.named(METADATA)
    for field, column in fields.items():
        name = field
        while name in table or (name != field and name in fields):
            name = METADATA + name
        table[name] = column.read(rows)
    return pa.record_batch(table)


def _times(seconds: list[Any]) -> pa.Array:
    return pa.array([None if time is None else int(time * 1e6) for time in seconds], TIMESTAMP)
