"""What models say about samples, as tables: pseudo-labels and forgetting events. Neither writes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from shortlist.errors import InvalidInput
from shortlist_index.backend import tiles
from shortlist_index.sharding import Scorer, scores_below
from shortlist_index.vectors import Probabilities, Votes
from shortlist_server.acquisition import (
    PROBABILITIES,
    VOTES,
    JobContext,
    PoolView,
    entropy_score,
    labeled_with,
)
from shortlist_server.pools.jobs.tables import TableResult
from shortlist_server.pools.state import label_array


def pseudo_labels(
    job: JobContext, view: PoolView, *, delta: float, decay: float, step: int
) -> TableResult:
    """CEAL (Wang et al. 2017): the predictions whose entropy is below delta - decay * step."""
    for name, value in (("delta", delta), ("decay", decay), ("round", step)):
        if not 0 <= value < math.inf:
            raise InvalidInput(f"{name} is {value}; expected 0 or more.")
    view = view.requiring("pseudo-labeling", PROBABILITIES)
    source, classes = view.probabilities, view.classes
    view.require_class_names(view.having("probabilities"))
    _check_like_labels(view, classes)
    # A multilabel sample must be sure of all its labels, so their entropies are summed.
    problems = source.classes if view.multilabel else 1
    scorer, limit = Scorer(entropy_score, source), max(0, delta - decay * step) / problems
    sure, entropies = scores_below(job.compute, scorer, view.candidates, limit)
    labels: list[Any] = []
    for tile in tiles(len(sure), source.width):
        job.compute.progress(tile.start / len(sure))
        p = job.compute.gather(Probabilities.mean, source, sure[tile]).cpu().numpy()
        if view.multilabel:
            labels += [[classes[c] for c in np.flatnonzero(row > 0.5)] for row in p]
        else:
            labels += [classes[c] for c in p.argmax(1).tolist()]
    given = label_array(labels, classes[:1] if view.multilabel else classes[0], view.multilabel)
    columns = {"id": view.samples.ids(sure), "label": given, "entropy": entropies * problems}
    return TableResult.of(job, view, [pa.record_batch(columns)])


def forgetting(job: JobContext, view: PoolView) -> TableResult:
    """Toneva et al. 2019, with the members, in order, as the epochs. The candidates are labeled."""
    in_scope = replace(view, labeled=view.candidates)
    view = view.requiring("counting forgetting events", VOTES)
    votes, place = view.votes, {name: n for n, name in enumerate(view.voted_classes)}
    rows = labeled_with(job, in_scope, "predictions", votes)
    view.require_class_names(model for model in view.voters if not model.predicted)
    labels, example = view.labels.of(rows), _check_like_labels(view, view.voted_classes)
    right = np.empty((len(rows), votes.members), bool)
    for tile in tiles(len(rows), votes.width):
        job.compute.progress(tile.start / len(rows))
        cast = job.compute.gather(Votes.cast, votes, rows[tile]).cpu()
        right[tile] = (cast == _as_votes(labels[tile], place, view.multilabel)[:, :, None]).all(1)
    events, learned = (right[:, :-1] & ~right[:, 1:]).sum(1), right.any(1)
    columns = {
        "id": view.samples.ids(rows),
        "label": label_array(labels, example, view.multilabel),
        "events": events,
        "learned": learned,
        "unforgettable": learned & (events == 0),
    }
    return TableResult.of(
        job, view, [pa.record_batch(columns).take(np.lexsort((-events, learned)))]
    )


def _check_like_labels(view: PoolView, classes: list[int | str]) -> Any:
    """Returns a label of the pool, or None."""
    example = view.labels.example()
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
