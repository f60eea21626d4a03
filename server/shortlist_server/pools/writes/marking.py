"""The writes that change samples' states: label, unlabel, exclude, release and delete."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.errors import Conflict, InvalidInput
from shortlist.wire.columns import is_list
from shortlist_index.backend import Ints
from shortlist_server.pools.state import Contents, Pool, checks
from shortlist_server.store import State


@dataclass(frozen=True)
class Targets:
    ids: pa.Array
    labels: pa.Array | None = None


Change = Callable[[Pool, Contents, Ints, list[Any]], tuple[Contents, int]]
"""Writes to the ledger. Returns the contents that follow, and how many samples changed."""


class Marking:
    """The `Draft` of one change of states."""

    def __init__(self, pool: Pool, change: Change) -> None:
        self._pool = pool
        self._change = change
        self._rows = [np.zeros(0, np.int64)]
        self._labels: list[Any] = []

    def prepare(self, chunk_rows: Targets) -> tuple[Ints, list[Any]]:
        ids = checks.checked_ids(chunk_rows.ids)
        checks.check_lengths(ids, {"labels": chunk_rows.labels})
        labels = (
            []
            if chunk_rows.labels is None
            else _checked_labels(chunk_rows.labels, self._pool.multilabel)
        )
        return self._pool.contents().rows_of(ids), labels

    def append(self, prepared: tuple[Ints, list[Any]]) -> None:
        self._rows.append(prepared[0])
        self._labels += prepared[1]

    def commit(self, request_key: str) -> int:
        pool, rows = self._pool, np.concatenate(self._rows)
        with pool.locked() as now:
            if now.deleted(rows).any():
                raise Conflict("some of these samples were deleted meanwhile. Leave them out.")
            with pool.ledger.transaction():
                contents, changed = self._change(pool, now, rows, self._labels)
                pool.ledger.remember(request_key, changed)
            pool.replace(contents)
        if self._change is delete:
            pool.tidy_later(stale_rows=True)
        return changed

    def discard(self) -> None:
        self._rows, self._labels = self._rows[:1], []


def labeling(overwrite: bool, batch: str) -> Change:
    return partial(_label, overwrite=overwrite, batch=batch)


def pending_in(batch: str, change: Change, everything: bool) -> Change:
    """Narrows a change to the samples that a batch has pending: all of them, or those named."""
    if change not in (release, exclude):
        raise InvalidInput("only release and exclude take a batch.")

    def narrowed(pool: Pool, now: Contents, rows: Ints, _: list[Any]) -> tuple[Contents, int]:
        pending = _in_state(now, pool.marks.last_handed_out_by(pool.batch(batch).id), State.PENDING)
        return change(pool, now, pending if everything else np.intersect1d(pending, rows), [])

    return narrowed


def unlabel(pool: Pool, now: Contents, rows: Ints, _: list[Any]) -> tuple[Contents, int]:
    labeled, hidden = _in_state(now, rows, State.LABELED), _excluded_with_label(pool, now, rows)
    pool.marks.drop_labels(labeled, State.AVAILABLE)
    pool.marks.drop_labels(hidden, State.EXCLUDED)
    if len(labeled):
        pool.marks.note_labels_changed()
    return now.with_state(labeled, State.AVAILABLE), len(labeled) + len(hidden)


def exclude(pool: Pool, now: Contents, rows: Ints, _: list[Any]) -> tuple[Contents, int]:
    rows = np.unique(rows[now.states[rows] != State.EXCLUDED.value])
    pool.marks.set_state(rows, State.EXCLUDED)
    return now.with_state(rows, State.EXCLUDED), len(rows)


def release(pool: Pool, now: Contents, rows: Ints, _: list[Any]) -> tuple[Contents, int]:
    pending, excluded = _in_state(now, rows, State.PENDING), _in_state(now, rows, State.EXCLUDED)
    labeled = _excluded_with_label(pool, now, rows)
    pool.marks.refund(pending)
    pool.marks.set_state(excluded, State.AVAILABLE)
    pool.marks.set_state(labeled, State.LABELED)
    freed = np.concatenate([pending, excluded])
    return now.with_state(freed, State.AVAILABLE).with_state(labeled, State.LABELED), len(freed)


def delete(pool: Pool, now: Contents, rows: Ints, _: list[Any]) -> tuple[Contents, int]:
    rows = np.unique(rows)
    pool.marks.drop_labels(rows, State.DELETED)
    return now.with_state(rows, State.DELETED), len(rows)


def _label(
    pool: Pool, now: Contents, rows: Ints, labels: list[Any], overwrite: bool, batch: str
) -> tuple[Contents, int]:
    def id_of(row: int) -> str:
        return repr(now.ids(np.array([row]))[0].as_py())

    if batch and len(rows):
        record = pool.batch(batch)
        handed_out = np.union1d(record.rows, pool.marks.last_handed_out_by(record.id))
        if len(strangers := rows[~np.isin(rows, handed_out)]):
            raise InvalidInput(
                f"the batch {batch!r} did not hand out {len(strangers):,} of these {len(rows):,} "
                f"samples (first: id {id_of(strangers[0])}). Has a tool renumbered the ids?"
            )

    given: dict[int, Any] = {}
    for row, label in zip(rows.tolist(), labels, strict=True):
        if label is not None and given.setdefault(row, label) != label:
            raise InvalidInput(
                f"id {id_of(row)} has two labels, {given[row]!r} and {label!r}. Keep one."
            )
    _check_one_type([pool.marks.any_label(), *given.values()])

    rows = np.fromiter(given, np.int64, len(given))
    marked = rows[now.states[rows] >= State.LABELED.value]
    stored = dict(zip(marked.tolist(), pool.marks.details(marked).labels, strict=True))
    changes = {row: label for row, label in given.items() if label != stored.get(row)}
    clashes = [row for row in changes if stored.get(row) is not None]
    if clashes and not overwrite:
        raise Conflict(
            f"{len(clashes):,} samples already have another label (first: id {id_of(clashes[0])} "
            f"has {stored[clashes[0]]!r}, got {changes[clashes[0]]!r}). Pass overwrite=True to "
            "replace them."
        )
    rows = np.fromiter(changes, np.int64, len(changes))
    if changes:
        pool.marks.set_labels(rows, now.ids(rows).to_pylist(), list(changes.values()))
    return now.with_state(rows[now.states[rows] != State.EXCLUDED.value], State.LABELED), len(rows)


def _checked_labels(labels: pa.Array, multilabel: bool) -> list[Any]:
    """With None for each blank, and a multilabel sample's classes sorted."""
    checks.check_keys(labels, "labels")
    values = [None if isinstance(v, str) and not v.strip() else v for v in labels.to_pylist()]
    if is_list(labels.type) != multilabel and any(value is not None for value in values):
        raise InvalidInput(
            "labels are single values, but a multilabel pool takes a list for each sample."
            if multilabel
            else 'labels are lists, which need a pool with task="multilabel".'
        )
    return [value and sorted(set(value)) for value in values] if multilabel else values


def _check_one_type(labels: list[Any]) -> None:
    examples = {}
    for label in labels:
        one = next(iter(label), None) if isinstance(label, list) else label
        if one is not None and type(one) not in examples:
            examples[type(one)] = one
    if len(examples) > 1:
        first, second = examples.values()
        raise InvalidInput(
            f"got the label {second!r}, but the pool has labels such as {first!r}. They must be "
            "all integers or all strings: convert these."
        )


def _in_state(now: Contents, rows: Ints, state: State) -> Ints:
    return np.unique(rows[now.states[rows] == state.value])


def _excluded_with_label(pool: Pool, now: Contents, rows: Ints) -> Ints:
    excluded = _in_state(now, rows, State.EXCLUDED)
    labels = pool.marks.details(excluded).labels
    return np.compress([label is not None for label in labels], excluded)
