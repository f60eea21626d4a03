"""What models say about samples, as tables: pseudo-labels and forgetting events. Neither writes."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from shortlist.errors import InvalidInput
from shortlist_index.arrays import Ints, tiles
from shortlist_index.ranking import Scorer, below
from shortlist_index.spaces import Probabilities
from shortlist_index.votes import Votes
from shortlist_server.pools.engine import Engine
from shortlist_server.pools.filters import Scope
from shortlist_server.pools.listing import label_array
from shortlist_server.pools.pool import Pool
from shortlist_server.pools.snapshots import facts_of, take_snapshot
from shortlist_server.store.marks import State
from shortlist_server.strategies.needs import PROBABILITIES, VOTES
from shortlist_server.strategies.uncertainty import entropy_score


def pseudo_labels(
    pool: Pool,
    engine: Engine,
    models: Sequence[str],
    scope: Scope,
    threshold: tuple[float, float, int],
    stop: threading.Event,
) -> tuple[pa.RecordBatch, dict[str, str]]:
    """CEAL (Wang et al. 2017). `threshold` is (delta, decay, round)."""
    for name, value in zip(("delta", "decay", "round"), threshold, strict=True):
        if not 0 <= value < math.inf:
            raise InvalidInput(f"{name} is {value}; expected 0 or more.")
    delta, decay, step = threshold
    contents = pool.contents()
    rows = scope.narrow(contents, contents.rows_in(State.AVAILABLE))
    snapshot = take_snapshot(pool, contents, engine, stop, rows, models)
    snapshot.require("pseudo-labeling", [PROBABILITIES])
    source, classes = snapshot.probabilities, snapshot.classes
    snapshot.require_class_names(model for model in snapshot.models if model.probabilities)
    _check_like_labels(pool, classes)
    # A multilabel sample must be sure of all its labels, so their entropies are summed.
    problems = source.classes if pool.multilabel else 1

    def run() -> tuple[Ints, Any, list[Any]]:
        scorer, limit = Scorer(entropy_score, source), max(0, delta - decay * step) / problems
        sure, entropies = below(snapshot.compute, scorer, snapshot.candidates, limit)
        labels: list[Any] = []
        for tile in tiles(len(sure), source.width):
            p = snapshot.compute.gather(Probabilities.mean, source, sure[tile]).cpu().numpy()
            if pool.multilabel:
                labels += [[classes[c] for c in np.flatnonzero(row > 0.5)] for row in p]
            else:
                labels += [classes[c] for c in p.argmax(1).tolist()]
        return sure, entropies * problems, labels

    sure, entropies, labels = engine.run(run)
    given = label_array(labels, classes[:1] if pool.multilabel else classes[0], pool.multilabel)
    table = pa.record_batch({"id": contents.ids(sure), "label": given, "entropy": entropies})
    return table, facts_of(snapshot)


def forgetting(
    pool: Pool, engine: Engine, models: Sequence[str], scope: Scope, stop: threading.Event
) -> tuple[pa.RecordBatch, dict[str, str]]:
    """Toneva et al. 2019, with the members, in order, as the epochs."""
    contents = pool.contents()
    rows = scope.narrow(contents, contents.rows_in(State.LABELED))
    snapshot = take_snapshot(pool, contents, engine, stop, rows, models)
    snapshot.require("counting forgetting events", [VOTES])
    votes, place = snapshot.votes, {name: n for n, name in enumerate(snapshot.voted_classes)}
    snapshot.labeled = rows
    rows, labels = snapshot.labels_of(snapshot.labeled_with("predictions", votes))
    snapshot.require_class_names(model for model in snapshot.voters if not model.predicted)
    example = _check_like_labels(pool, snapshot.voted_classes)

    def run() -> np.ndarray[Any, Any]:
        right = np.empty((len(rows), votes.members), bool)
        for tile in tiles(len(rows), votes.width):
            cast = snapshot.compute.gather(Votes.cast, votes, rows[tile]).cpu()
            truth = _as_votes(labels[tile], place, pool.multilabel)
            right[tile] = (cast == truth[:, :, None]).all(1)
        return right

    right = engine.run(run)
    events, learned = (right[:, :-1] & ~right[:, 1:]).sum(1), right.any(1)
    order = np.lexsort((-events, learned))
    table = pa.record_batch(
        {
            "id": contents.ids(rows),
            "label": label_array(labels, example, pool.multilabel),
            "events": events,
            "learned": learned,
            "unforgettable": learned & (events == 0),
        }
    )
    return table.take(order), facts_of(snapshot)


def _check_like_labels(pool: Pool, classes: list[int | str]) -> Any:
    """Returns a label of the pool, or None."""
    example = pool.marks.any_label()
    label = example[0] if isinstance(example, list) else example
    if label is not None and classes and type(label) is not type(classes[0]):
        raise InvalidInput(
            f"the labels are like {label!r}, but the models' classes are like {classes[0]!r}. "
            "Push them with classes= that name the labels."
        )
    return example


def _as_votes(labels: list[Any], place: dict[Any, int], multilabel: bool) -> Tensor:
    """A class that no model knows becomes -1, which no vote equals."""
    if not multilabel:
        return torch.tensor([[place.get(label, -1)] for label in labels])
    truth = torch.zeros(len(labels), len(place), dtype=torch.int64)
    for row, names in enumerate(labels):
        if all(name in place for name in names):
            truth[row, [place[name] for name in names]] = 1
        else:
            truth[row] = -1
    return truth
