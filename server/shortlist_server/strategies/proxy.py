"""Coleman et al. 2020, "Selection via Proxy": a cheap model stands in for the user's.

Here it is logistic regression on the labeled embeddings, centred and scaled so that their units do
not matter. It starts from the weights behind the last recorded batch, so dry runs and restarts do
not change what it picks, and on the same training data it keeps those weights.
"""

from dataclasses import dataclass

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from shortlist.errors import MissingInput
from shortlist_index import linear
from shortlist_index.arrays import spread
from shortlist_index.moments import typical_radius
from shortlist_index.points import Points
from shortlist_server.strategies.snapshot import EXACT_ROWS, PROXY, Model, Snapshot

_FRAME_ROWS = 2000
_FEW_CLASSES = 1000
_FLOATS_PER_FEATURE = 6
_FLOATS_PER_WEIGHT = 32
"""L-BFGS keeps two copies of the weights for each of ten steps, and a few more."""


@dataclass(frozen=True)
class Weights:
    classes: list[int | str]
    values: NDArray[np.float32]
    """(classes, dimensions + 1)"""
    training: str
    """A digest of the features and labels that they were fitted on."""


def are_classes(snapshot: Snapshot) -> bool:
    """False for labels such as transcripts or prices: many, and mostly unlike any other."""
    if len(snapshot.labeled) <= _FEW_CLASSES:
        return True
    labels = snapshot.labels_of(spread(snapshot.labeled, EXACT_ROWS))[1]
    names = [name for label in labels for name in label] if snapshot.multilabel else labels
    return len(set(names)) <= max(_FEW_CLASSES, len(names) // 2)


def fit_proxy(snapshot: Snapshot, last: Weights | None) -> tuple[Model, Weights | None]:
    """The model has no probabilities while there is no label to learn from."""
    if not snapshot.has_embeddings:
        raise MissingInput("the proxy needs embeddings. Pass them to add(ids, embeddings).")
    space, compute = snapshot.embeddings, snapshot.compute
    rows = snapshot.labeled_with("embeddings", space)
    if len(rows) > EXACT_ROWS:
        snapshot.note(f"the proxy was fitted on {EXACT_ROWS:,} of the {len(rows):,} labels")
    rows, labels = snapshot.labels_of(spread(rows, EXACT_ROWS))
    sets = labels if snapshot.multilabel else [[label] for label in labels]
    classes = sorted({name for names in sets for name in names})
    if not classes:
        return Model(PROXY), None

    floats = _FLOATS_PER_WEIGHT * len(classes) + _FLOATS_PER_FEATURE * len(rows)
    compute.check(4 * floats * (space.width + 1))
    points, others = compute.take(space, rows), snapshot.candidates[space.has(snapshot.candidates)]
    frame = Points.join([points, compute.take(space, spread(others, _FRAME_ROWS))])
    origin, scale = frame.vectors.median(0).values, typical_radius(frame)
    if len(classes) == 1 and not snapshot.multilabel:
        snapshot.note("the labels have one class, so the proxy is less sure the farther from them")
        other = classes[0] + 1 if isinstance(classes[0], int) else classes[0] + "?"
        centre = points.vectors.double().mean(0).float().cpu()
        predictions = linear.Predictions(space, centre, scale, None, False)
        return Model(PROXY, (classes[0], other), probabilities=predictions), None

    place = {name: number for number, name in enumerate(classes)}
    pairs = [(row, place[name]) for row, names in enumerate(sets) for name in names]
    targets = np.array(pairs, np.int64)
    start = np.zeros((len(classes), space.width + 1), np.float32)
    if last and last.values.shape[1] == start.shape[1]:
        for name, values in zip(last.classes, last.values, strict=True):
            if name in place:
                start[place[name]] = values
    features = linear.as_features(points.vectors - origin, scale)
    digest = xxhash.xxh3_128(features.cpu().contiguous().numpy().data)
    digest.update(targets.data)
    weights = torch.from_numpy(start)
    if not (last and (last.classes, last.training) == (classes, digest.hexdigest())):
        begin = weights.to(compute.device)
        weights = linear.fit(features, targets, begin, snapshot.multilabel, compute.check).cpu()
    predictions = linear.Predictions(space, origin.cpu(), scale, weights, snapshot.multilabel)
    model = Model(PROXY, tuple(classes), probabilities=predictions)
    return model, Weights(classes, weights.numpy(), digest.hexdigest())
