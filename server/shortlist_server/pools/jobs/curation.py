"""Duplicates, clusters, balanced subsets and a map of a pool. None of them writes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist_index.backend import fixed_sample
from shortlist_index.clustering import approximation, balanced_sample, cluster_all
from shortlist_index.dedup import OrderedRows, find_twins
from shortlist_index.vectors import Directions
from shortlist_server.acquisition import EMBEDDINGS, JobContext, PoolView
from shortlist_server.pools.jobs.tables import TableResult
from shortlist_server.pools.state import checks
from shortlist_server.store import State

_MAPPED_OF_EACH_STATE = 3000


def find_duplicates(
    job: JobContext, view: PoolView, other: PoolView | None = None, *, min_similarity: float
) -> TableResult:
    """With `other`, the samples that have a twin there."""
    view, other = _embedded(view), other and _embedded(other)
    if not 0 < min_similarity <= 1:
        raise InvalidInput(
            f"min_similarity is {min_similarity}; expected a cosine above 0, up to 1."
        )
    if other:
        _check_comparable(job, view, other)
    queries, targets = _by_preference(job, view), _by_preference(job, other) if other else None
    twins = find_twins(queries, targets, min_similarity, job.rng)
    if not twins.exact:
        job.note("only samples in nearby k-means cells were compared, so a few may be missed")
    dropped, kept = queries.rows[twins.dropped], (targets or queries).rows[twins.kept]
    columns = {
        "id": view.samples.ids(dropped),
        "duplicate_of": (other or view).samples.ids(kept),
        "similarity": twins.similarity,
    }
    table = pa.record_batch(columns).take(np.argsort(dropped))
    return TableResult.of(job, view, [table], index="flat" if twins.exact else "cells")


def find_clusters(job: JobContext, view: PoolView, *, k: int) -> TableResult:
    view = _embedded(view)
    rows, space = view.candidates, view.embeddings
    checks.check_range(k, "k", 1, min(limits.CLUSTERS, max(1, len(rows))))
    if k < len(rows) and (how := approximation(len(rows), k, space.width)):
        job.note(how)
    found = cluster_all(job.compute, space, rows, k, job.rng) if len(rows) else rows
    table = pa.record_batch({"id": view.samples.ids(rows), "cluster": found})
    return TableResult.of(job, view, [table])


def curate(job: JobContext, view: PoolView, *, size: int, method: str) -> TableResult:
    view = _embedded(view)
    checks.check_choice(method, "method", ["balanced"])
    if size < 1:
        raise InvalidInput(f"size is {size}; expected 1 or more.")
    kept = balanced_sample(job.compute, view.embeddings, view.candidates, size, job.rng)
    return TableResult.of(job, view, [pa.record_batch({"id": view.samples.ids(kept)})])


def project(job: JobContext, view: PoolView) -> TableResult:
    """Some samples of each state, on the first two principal components."""
    view = _embedded(view)
    rows, states = view.candidates, view.samples.states[view.candidates]
    shown = [fixed_sample(rows[states == one], _MAPPED_OF_EACH_STATE) for one in np.unique(states)]
    rows, places = np.sort(np.concatenate([rows[:0], *shown])), np.zeros((0, 2))
    if len(rows):
        vectors = job.compute.take(view.embeddings, rows).vectors.double()
        vectors = torch.nn.functional.pad(vectors - vectors.mean(0), (0, 1))
        axes = torch.from_numpy(job.rng.standard_normal((vectors.shape[1], 2))).to(vectors.device)
        for _ in range(30):  # power iteration
            axes = torch.linalg.qr(vectors.T @ (vectors @ axes)).Q
        places = (vectors @ axes).cpu().numpy()
    table = pa.record_batch({"id": view.samples.ids(rows), "x": places[:, 0], "y": places[:, 1]})
    return TableResult.of(job, view, [table])


def _embedded(view: PoolView) -> PoolView:
    return view.requiring(f"the pool {view.name!r}", EMBEDDINGS)


def _check_comparable(job: JobContext, view: PoolView, other: PoolView) -> None:
    sources = view.embedding_source, other.embedding_source
    if sources[0] != sources[1]:
        named = [f"model {name!r}" if name else "add" for name in sources]
        raise InvalidInput(
            f"this pool's embeddings would come from {named[0]}, and the other's from {named[1]}. "
            "Add embeddings from one encoder to both, or push one model to both and pass model=."
        )
    if view.embeddings.width != other.embeddings.width:
        raise InvalidInput(
            f"the pools' embeddings have {view.embeddings.width} and {other.embeddings.width} "
            "dimensions. Embed both with one model."
        )
    if other.unscored:
        job.note(f"{other.unscored:,} samples of the other pool lack embeddings")
    if excluded := np.count_nonzero(other.samples.states == State.EXCLUDED.value):
        job.note(f"{excluded:,} excluded samples of the other pool were not compared")


def _by_preference(job: JobContext, view: PoolView) -> OrderedRows:
    """Labeled samples are kept first, then pending ones, then the earliest."""
    rows, states = view.candidates, view.samples.states
    order = np.argsort(-states[rows].astype(np.int8), kind="stable")
    compute = replace(job.compute, ordinals=len(states))  # each pool has its own ranges
    return OrderedRows(compute, Directions(view.embeddings), rows[order])
