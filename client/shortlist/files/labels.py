"""Files of labels: reading them, checking them against their batch, and never replacing one."""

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
"""Columns that tell a listing of stored labels from a file that someone is filling in."""
_PSEUDO_LABELS = ["id", "label", "entropy"]
_IMPORT = "If the ids are right, pass --import."


@dataclass(frozen=True)
class LabelFile:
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


def read_labels(pool: Pool, sources: list[str], key: str, label: str) -> LabelFile:
    ids, cells, batches = list[object](), [], list[object]()
    ends = []
    for path in paths_of(sources):
        for rows in read_batches([str(path)], key, [label, "batch"], first_row=len(ids)):
            given = required_column(rows, key, "--id-column")
            values = required_column(rows, label, "--label-column")
            # A row with neither is a remark or a total.
            kept = given.is_valid().to_numpy(False) | values.is_valid().to_numpy(False)
            ids += ids_for(pool, given.filter(kept)).to_pylist()
            if pa.types.is_fixed_size_list(values.type):
                values = as_sample_labels(values, "the label column", pool.task == "multilabel")
            cells += values.filter(kept).to_pylist()
            named = None if _is_listing(rows) else find_column(rows, "batch")
            batches += rows[named].filter(kept).to_pylist() if named else [None] * int(kept.sum())
        ends.append(len(ids))
    if len({type(cell) for cell in cells} - {type(None), list}) > 1:  # the files differ
        cells = [cell if cell is None else str(cell) for cell in cells]
    return LabelFile(
        ids_for(pool, ids) if ids else pa.nulls(0),
        labels_for(pool, cells),
        [name if name is None else str(name) for name in batches],
        ends,
    )


def refuse_renumbered_ids(pool: Pool, file: LabelFile) -> None:
    """Some labeling tools number their tasks afresh, and those numbers are other samples' ids."""
    listed = list(records(pool.batches())) if len(file.ids) else []
    named = set(file.batches) & {batch["name"] for batch in listed}
    for name in named:
        ids = file.ids.filter([own == name for own in file.batches])
        try:
            pool.label(ids, pa.nulls(len(ids)), batch=name)  # blanks store nothing
        except InvalidInput as error:
            raise InvalidInput(f"{str(error).removeprefix('label: ')} {_IMPORT}") from None

    unknown = {name for name in file.batches if name} - named
    # Labels often come back after their batch has expired.
    waiting = [
        batch["name"]
        for batch in listed
        if batch["pending"] or (batch["expires_at"] and batch["refunded"] and not batch["labeled"])
    ]
    labeled = file.labels.is_valid().to_numpy(False)
    unchecked = file.ids.filter(
        labeled & np.array([own not in named for own in file.batches], bool)
    )
    if not (len(unchecked) and (unknown or waiting)):
        return
    strangers = sum(
        sample["batch"] is None and sample["label"] is None
        for sample in records(pool.samples(among=unchecked).select(["batch", "label"]))
    )
    if 2 * strangers > labeled.sum():
        cause = (
            f"it names the batch {min(unknown)!r}, which this pool lacks. Is it another pool's?"
            if unknown
            else f"the batch {waiting[-1]!r} is waiting for labels. Has a tool renumbered the ids?"
        )
        raise InvalidInput(
            f"{strangers:,} of the file's {labeled.sum():,} labels are for samples that no batch "
            f"handed out, and {cause} {_IMPORT}"
        )


def protect_labels(pool: Pool | None, path: Path, strict: bool) -> Path | None:
    """Call before replacing a file. If `strict`, only a file of stored labels may be replaced.

    Refuses if someone has entered labels that the pool lacks. A listing of labels that the pool
    has since lost, as in a restore, is copied instead, and the copy is returned.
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
        file = read_labels(pool, [str(path)], "id", "label")
        _refuse_added_columns(pool, path)
    except InvalidInput as error:
        raise InvalidInput(
            f"{path} exists, and may hold labels ({error}) Remove it, or name another."
        ) from None

    stored = itertools.chain(records(pool.labels()), records(pool.samples("excluded")))
    by_id, saved_at, lost = {row["id"]: row for row in stored}, path.stat().st_mtime, False
    for key, label, was_stored in zip(
        file.ids.to_pylist(), file.labels.to_pylist(), _were_stored(path), strict=False
    ):
        own = by_id.get(key, {})
        if (sorted(set(label)) if isinstance(label, list) else label) in (None, own.get("label")):
            continue
        # A listing's label is out of date, and no correction, if the pool's has changed since.
        changed = "labeled_at" not in own or own["labeled_at"].timestamp() > saved_at
        if not (was_stored and changed):
            raise InvalidInput(
                f"{path} holds labels that the pool lacks (first: id {key!r}). Store them with "
                "`label`, or name another file."
            )
        lost = lost or own.get("label") is None
    if not lost:
        return None
    copy = path.with_stem(f"{path.stem}.{datetime.fromtimestamp(saved_at):%Y-%m-%d-%H%M%S}")
    return Path(shutil.copy2(path, copy))


def _refuse_added_columns(pool: Pool, path: Path) -> None:
    """People sometimes answer in a column of their own, beside a batch's empty one."""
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
    for key in ("label", "id"):
        try:
            return next(read_batches([str(path)], key), None)
        except NoHeader:
            continue
    return None


def _may_hold_labels(rows: pa.RecordBatch | None) -> bool:
    """A batch's file may have had its label column renamed."""
    return rows is not None and bool(
        find_column(rows, "label") or (find_column(rows, "id") and find_column(rows, "score"))
    )


def _is_listing(rows: pa.RecordBatch) -> bool:
    names = set(rows.schema.names)
    of_a_batch = rows.schema.names[:3] == ["id", "label", "score"]
    return not of_a_batch and any(columns <= names for columns in _LISTINGS)


def _were_stored(path: Path) -> Iterator[bool]:
    """For each row, whether the file is a listing that shows it as labeled when it was written."""
    for rows in read_batches([str(path)], "id"):
        listing = _is_listing(rows)
        for row in rows.select([n for n in ("id", "state") if n in rows.schema.names]).to_pylist():
            if row.get("id", "") is not None:
                yield listing and row.get("state") not in ("available", "pending")
