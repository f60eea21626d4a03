"""The rows that a strategy looks at, with a note on any that it leaves out."""

from typing import Any

import numpy as np

from shortlist.errors import MissingInput
from shortlist_index.backend import Ints
from shortlist_index.clustering import cluster, needs_regions
from shortlist_index.vectors import Points, Space, Stored
from shortlist_server.acquisition.context import JobContext
from shortlist_server.acquisition.view import PoolView

EXACT_ROWS = 100_000
"""Up to this many rows, no strategy of quadratic cost samples or shortlists them."""


def sample_of(job: JobContext, view: PoolView, count: int) -> Ints:
    """The candidates, or `count` random ones if there are more."""
    rows = view.candidates
    if len(rows) <= count:
        return rows
    job.note(f"a random {count:,} of the {len(rows):,} candidates stood for them all")
    return np.sort(job.rng.choice(rows, count, replace=False))


def rows_with(job: JobContext, rows: Ints, state: str, what: str, *arrays: Any) -> Ints:
    """Those of `rows` that have all the arrays. `state` and `what` name both in the note."""
    has = np.all([array.has(rows) for array in arrays], axis=0)
    if not has.all():
        job.note(f"{(~has).sum():,} {state} samples have no {what} and were not counted")
    return np.asarray(rows[has])


def labeled_with(job: JobContext, view: PoolView, what: str, *arrays: Stored) -> Ints:
    """The labeled rows that have these arrays. Refuses if there are labels but none has."""
    rows = rows_with(job, view.labeled, "labeled", what, *arrays)
    if len(view.labeled) and not len(rows):
        raise MissingInput(
            f"none of the {len(view.labeled):,} labeled samples has {what}, which this "
            'strategy reads. Include them when you add or push (if_exists="append" extends a '
            "model)."
        )
    return rows


def pending_with(job: JobContext, view: PoolView, space: Space) -> Ints:
    return rows_with(job, view.pending, "pending", "vectors", space)


def covered_points(
    job: JobContext, view: PoolView, space: Space, what: str = "embeddings"
) -> Points:
    """The labeled and the pending samples, which a new batch should not resemble."""
    rows = [labeled_with(job, view, what, space), pending_with(job, view, space)]
    return job.compute.take(space, np.concatenate(rows))


def clusters_of(job: JobContext, view: PoolView, rows: Ints, count: int) -> Ints:
    """The k-means cluster of each of `rows`."""
    if count < len(rows) and needs_regions(count, len(rows), view.embeddings.width):
        job.note(f"the {count:,} clusters were found one region at a time")
    return cluster(job.compute, view.embeddings, rows, count, job.rng)
