"""Reads files of labels, checks them against their batch, and keeps them from being overwritten.

Two kinds of file have a label column. A batch's file is written with that column empty, for people
to fill in. A listing is an export of labels that the pool already has, as from `shortlist labels`.
"""

import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from shortlist import InvalidInput, Pool
from shortlist.files.cells import ids_for, labels_for
from shortlist.files.reading import find_column, paths_of, read_batches, required_column
from shortlist.files.sheets import NoHeader, spelling
from shortlist.files.writing import records
from shortlist.inputs import as_sample_labels

_LISTINGS = ({"batch", "labeled_at"}, {"state", "batch"}, {"events", "unforgettable"})
"""A file with all the columns of one of these sets is a listing."""
_PSEUDO_LABELS = ["id", "label", "entropy"]
_IMPORT = "If the ids are right, pass --import."


@dataclass(frozen=True)
class LabelFile:
    """The rows of one or more files of labels, one file after another."""

    ids: pa.Array
    labels: pa.Array
    batches: list[str | None]
    """The batch that each row says it came from."""
    ends: list[int]
    """Where the rows of each file end."""

    def by_source(self) -> Iterator["LabelFile"]:
        for rows in itertools.starmap(slice, itertools.pairwise([0, *self.ends])):
            ids = self.ids[rows]
            yield LabelFile(ids, self.labels[rows], self.batches[rows], [len(ids)])


def read_labels(
    pool: Pool, sources: list[str], key: str, label: str, blanks: bool = True
) -> LabelFile:
    """Without `blanks`, rows that have no label are left out."""
    ids, cells, batches = list[object](), [], list[object]()
    ends = []
    for path in paths_of(sources):
        for rows in read_batches([str(path)], key, [label, "batch"], first_row=len(ids)):
            given = required_column(rows, key, "--id-column")
            values = required_column(rows, label, "--label-column")
            # A row with no id and no label is someone's remark or a total.
            kept = (blanks & given.is_valid().to_numpy(False)) | values.is_valid().to_numpy(False)
            ids += ids_for(pool, given.filter(kept)).to_pylist()
            if pa.types.is_fixed_size_list(values.type):
                values = as_sample_labels(values, "the label column", pool.task == "multilabel")
            cells += values.filter(kept).to_pylist()
            named = None if _is_listing(rows) else find_column(rows, "batch")
            batches += rows[named].filter(kept).to_pylist() if named else [None] * int(kept.sum())
        ends.append(len(ids))
    if len({type(cell) for cell in cells} - {type(None), list}) > 1:  # the files' types differ
        cells = [cell if cell is None else str(cell) for cell in cells]
    return LabelFile(
        ids_for(pool, ids) if ids else pa.nulls(0),
        labels_for(pool, cells),
        [name if name is None else str(name) for name in batches],
        ends,
    )


def refuse_renumbered_ids(pool: Pool, file: LabelFile) -> None:
    """Raises if a file's ids do not seem to be those that its batch handed out.

    Some labeling tools number their tasks afresh, and those numbers are other samples' ids.
    """
    listed = list(records(pool.batches())) if len(file.ids) else []
    named = set(file.batches) & {batch["name"] for batch in listed}
    for name in named:
        ids = file.ids.filter([batch == name for batch in file.batches])
        try:
            pool.label(ids, pa.nulls(len(ids)), batch=name)  # blank labels: only checks the ids
        except InvalidInput as error:
            raise InvalidInput(f"{str(error).removeprefix('label: ')} {_IMPORT}") from None

    unknown = {name for name in file.batches if name} - named
    # A batch that expired with no labels counts as waiting, since labels often come back late.
    waiting = [
        batch["name"]
        for batch in listed
        if batch["pending"] or (batch["expires_at"] and batch["refunded"] and not batch["labeled"])
    ]
    labeled = file.labels.is_valid().to_numpy(False)
    unnamed = np.array([batch not in named for batch in file.batches], bool)
    unchecked = file.ids.filter(labeled & unnamed)
    if not (len(unchecked) and (unknown or waiting)):
        return
    never_picked = sum(
        sample["batch"] is None and sample["label"] is None
        for sample in records(pool.samples(among=unchecked).select(["batch", "label"]))
    )
    if 2 * never_picked > labeled.sum():
        cause = (
            f"it names the batch {min(unknown)!r}, which this pool lacks. Is it another pool's?"
            if unknown
            else f"the batch {waiting[-1]!r} is waiting for labels. Has a tool renumbered the ids?"
        )
        raise InvalidInput(
            f"{never_picked:,} of the file's {labeled.sum():,} labels are for samples that no "
            f"batch handed out, and {cause} {_IMPORT}"
        )


def protect_labels(pool: Pool | None, path: Path, strict: bool) -> Path | None:
    """Call this before replacing a file. It raises if the file has labels that the pool lacks.

    There is one exception: a listing whose labels the pool has since lost, as after a restore. That
    is copied to a dated name, and the copy's path is returned.

    If `strict`, it also raises for a file that has no label column.
    """
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        first = _first_rows(path)
        names = [] if first is None else first.schema.names
        if not strict and (names == _PSEUDO_LABELS or not _may_hold_labels(first)):
            return None
        if pool is None:
            raise InvalidInput("it has a label column.")
        file = read_labels(pool, [str(path)], "id", "label", blanks=False)
        _refuse_added_columns(pool, path)
    except InvalidInput as error:
        raise InvalidInput(
            f"{path} exists, and may hold labels ({error}) Remove it, or name another."
        ) from None

    stored = itertools.chain(records(pool.labels()), records(pool.samples("excluded")))
    by_id, saved_at, lost = {row["id"]: row for row in stored}, path.stat().st_mtime, False
    for key, label, was_stored in zip(
        file.ids.to_pylist(), file.labels.to_pylist(), _were_stored(path), strict=True
    ):
        sample = by_id.get(key, {})
        in_file = sorted(set(label)) if isinstance(label, list) else label
        if in_file in (None, sample.get("label")):
            continue
        # If the pool's label changed after a listing was saved, the listing is merely out of date.
        # Otherwise someone has corrected the label in the file.
        changed = "labeled_at" not in sample or sample["labeled_at"].timestamp() > saved_at
        if not (was_stored and changed):
            raise InvalidInput(
                f"{path} holds labels that the pool lacks (first: id {key!r}). Store them with "
                "`label`, or name another file."
            )
        lost = lost or sample.get("label") is None
    if not lost:
        return None
    copy = path.with_stem(f"{path.stem}.{datetime.fromtimestamp(saved_at):%Y-%m-%d-%H%M%S}")
    return Path(shutil.copy2(path, copy))


def _refuse_added_columns(pool: Pool, path: Path) -> None:
    """Raises if a batch's file has a new column with values: people may have answered there."""
    fields = [name.removeprefix("metadata.") for name in pool.samples(among=[]).column_names]
    known = {spelling(name) for name in (*fields, "score")}
    for rows in read_batches([str(path)], "id"):
        if _is_listing(rows) or not find_column(rows, "score"):
            return
        unanswered = rows.filter(required_column(rows, "label", "that name").is_null())
        for name, values in zip(rows.schema.names, unanswered.columns, strict=True):
            if spelling(name.removeprefix("metadata.")) not in known and len(values.drop_null()):
                raise InvalidInput(f"someone has added the column {name!r}.")


def _first_rows(path: Path) -> pa.RecordBatch | None:
    """The file's first rows, or None if it has none, or is a sheet with no label or id column."""
    for key in ("label", "id"):
        try:
            return next(read_batches([str(path)], key), None)
        except NoHeader:
            continue
    return None


def _may_hold_labels(rows: pa.RecordBatch | None) -> bool:
    """Whether it has a label column, or looks like a batch's file with that column renamed."""
    return rows is not None and bool(
        find_column(rows, "label") or (find_column(rows, "id") and find_column(rows, "score"))
    )


def _is_listing(rows: pa.RecordBatch) -> bool:
    names = set(rows.schema.names)
    of_a_batch = rows.schema.names[:3] == ["id", "label", "score"]
    return not of_a_batch and any(columns <= names for columns in _LISTINGS)


def _were_stored(path: Path) -> Iterator[bool]:
    """For each row with a label, whether the file is a listing that shows it as stored."""
    for rows in read_batches([str(path)], "id", ["label", "batch"]):
        listing = _is_listing(rows)
        labeled = rows.filter(required_column(rows, "label", "--label-column").is_valid())
        for row in labeled.select(
            [n for n in ("id", "state") if n in rows.schema.names]
        ).to_pylist():
            yield listing and row.get("state") not in ("available", "pending")
