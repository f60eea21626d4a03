"""Duplicates, clusters, balanced subsets and a map of a pool. None of them writes."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch

from shortlist.errors import InvalidInput, NotFound
from shortlist.wire import limits
from shortlist_index.arrays import spread
from shortlist_index.balance import balanced
from shortlist_index.clustering import approximation, cluster_all
from shortlist_index.duplicates import Side, find_twins
from shortlist_index.spaces import Directions
from shortlist_server.pools import checks
from shortlist_server.pools.contents import Contents
from shortlist_server.pools.engine import Engine
from shortlist_server.pools.filters import Scope
from shortlist_server.pools.pool import Pool
from shortlist_server.pools.snapshots import facts_of, take_snapshot
from shortlist_server.store.marks import State
from shortlist_server.strategies.base import choices
from shortlist_server.strategies.needs import EMBEDDINGS
from shortlist_server.strategies.snapshot import PROXY, Snapshot

_MAPPED_OF_EACH_STATE = 3000


@dataclass(frozen=True)
class View:
    """The samples in scope that have embeddings and are not excluded."""

    contents: Contents
    snapshot: Snapshot
    rng: np.random.Generator

    @property
    def facts(self) -> dict[str, str]:
        return facts_of(self.snapshot)


Result = tuple[pa.RecordBatch, dict[str, str]]


def view(
    pool: Pool,
    engine: Engine,
    stop: threading.Event,
    report: Callable[[float], None],
    scope: Scope,
    model: str,
    seed: int | None,
) -> View:
    if seed is not None and seed < 0:
        raise InvalidInput(f"seed is {seed}; expected 0 or more.")
    contents = pool.contents()
    rows = scope.narrow(contents, contents.rows_in(State.AVAILABLE, State.PENDING, State.LABELED))
    names = [model] if model else []
    if model not in ("", PROXY, *contents.models):  # with `against`, either pool may lack it
        remedy = choices(model, contents.models)
        raise NotFound(f"the pool {pool.record.name!r} has no model {model!r}. {remedy}")
    snapshot = take_snapshot(pool, contents, engine, stop, rows, names, "pool first")
    snapshot.compute = replace(snapshot.compute, report=report)
    snapshot.require(f"the pool {pool.record.name!r}", [EMBEDDINGS])
    return View(
        contents, snapshot, np.random.default_rng(secrets.randbits(31) if seed is None else seed)
    )


def duplicates(own: View, other: View | None, min_similarity: float) -> Result:
    if not 0 < min_similarity <= 1:
        raise InvalidInput(
            f"min_similarity is {min_similarity}; expected a cosine above 0, up to 1."
        )
    if other:
        _check_same_source(own.snapshot.embedding_source, other.snapshot.embedding_source)
        if unscored := other.snapshot.unscored:
            own.snapshot.note(f"{unscored:,} samples of the other pool lack embeddings")
        if excluded := len(other.contents.rows_in(State.EXCLUDED)):
            own.snapshot.note(f"{excluded:,} excluded samples of the other pool were not compared")
    side, against = _side(own), _side(other) if other else None
    if against and against.space.width != side.space.width:
        raise InvalidInput(
            f"the pools' embeddings have {side.space.width - 1} and {against.space.width - 1} "
            "dimensions. Embed both with one model."
        )
    twins = find_twins(side, against, min_similarity, own.rng)
    if not twins.exact:
        own.snapshot.note(
            "only samples in nearby k-means cells were compared, so a few may be missed"
        )
    table = pa.record_batch(
        {
            "id": own.contents.ids(side.rows[twins.dropped]),
            "duplicate_of": (other or own).contents.ids((against or side).rows[twins.kept]),
            "similarity": twins.similarity,
        }
    )
    return table.take(np.argsort(side.rows[twins.dropped])), own.facts | {
        "index": "flat" if twins.exact else "cells"
    }


def clusters(own: View, k: int) -> Result:
    rows = own.snapshot.candidates
    checks.check_range(k, "k", 1, min(limits.CLUSTERS, max(1, len(rows))))
    if k < len(rows) and (how := approximation(len(rows), k, own.snapshot.embeddings.width)):
        own.snapshot.note(how)
    found = (
        cluster_all(own.snapshot.compute, own.snapshot.embeddings, rows, k, own.rng)
        if len(rows)
        else rows
    )
    return pa.record_batch({"id": own.contents.ids(rows), "cluster": found}), own.facts


def curate(own: View, size: int, method: str) -> Result:
    checks.check_choice(method, "method", ["balanced"])
    if size < 1:
        raise InvalidInput(f"size is {size}; expected 1 or more.")
    snapshot = own.snapshot
    kept = balanced(snapshot.compute, snapshot.embeddings, snapshot.candidates, size, own.rng)
    return pa.record_batch({"id": own.contents.ids(kept)}), own.facts


def projection(own: View) -> Result:
    """Some samples of each state, on the first two principal components."""
    rows, states = own.snapshot.candidates, own.contents.states[own.snapshot.candidates]
    shown = [spread(rows[states == state], _MAPPED_OF_EACH_STATE) for state in np.unique(states)]
    rows, places = np.sort(np.concatenate([rows[:0], *shown])), np.zeros((0, 2))
    if len(rows):
        vectors = own.snapshot.compute.take(own.snapshot.embeddings, rows).vectors.double()
        vectors = torch.nn.functional.pad(vectors - vectors.mean(0), (0, 1))
        axes = torch.from_numpy(own.rng.standard_normal((vectors.shape[1], 2))).to(vectors.device)
        for _ in range(30):
            axes = torch.linalg.qr(vectors.T @ (vectors @ axes)).Q
        places = (vectors @ axes).cpu().numpy()
    return pa.record_batch(
        {"id": own.contents.ids(rows), "x": places[:, 0], "y": places[:, 1]}
    ), own.facts


def _check_same_source(own: str, other: str) -> None:
    if own != other:
        named = [f"model {name!r}" if name else "add" for name in (own, other)]
        raise InvalidInput(
            f"this pool's embeddings would come from {named[0]}, and the other's from {named[1]}. "
            "Add embeddings from one encoder to both, or push one model to both and pass model=."
        )


def _side(own: View) -> Side:
    """Labeled samples are kept first, then pending ones, then the earliest."""
    rows = own.snapshot.candidates
    order = np.argsort(-own.contents.states[rows].astype(np.int8), kind="stable")
    return Side(own.snapshot.compute, Directions(own.snapshot.embeddings), rows[order])
