"""Coleman et al. 2020, "Selection via Proxy": a cheap model stands in for the user's.

Here it is logistic regression on the labeled embeddings, centred and scaled so that their units do
not matter. It starts from the weights behind the last recorded batch, so dry runs and restarts do
not change what it picks, and on the same training data it keeps those weights.
"""

from dataclasses import replace

import numpy as np
import torch
import xxhash

from shortlist.errors import MissingInput
from shortlist_index.backend import fixed_sample
from shortlist_index.models import LogisticPredictions, as_features, fit_logistic, typical_radius
from shortlist_index.vectors import Points
from shortlist_server.acquisition.context import JobContext
from shortlist_server.acquisition.rows import EXACT_ROWS, labeled_with
from shortlist_server.acquisition.sources import PROXY, ModelView, ProxyWeights
from shortlist_server.acquisition.view import PoolView

_FRAME_ROWS = 2000
_FEW_CLASSES = 1000
_FLOATS_PER_FEATURE = 6
_FLOATS_PER_WEIGHT = 32
"""L-BFGS keeps two copies of the weights for each of ten steps, and a few more."""


def are_classes(view: PoolView) -> bool:
    """False for labels such as transcripts or prices: many, and mostly unlike any other."""
    if len(view.labeled) <= _FEW_CLASSES:
        return True
    labels = view.labels.of(fixed_sample(view.labeled, EXACT_ROWS))
    names = [name for label in labels for name in label] if view.multilabel else labels
    return len(set(names)) <= max(_FEW_CLASSES, len(names) // 2)


def with_proxy(job: JobContext, view: PoolView) -> PoolView:
    """The view with a proxy as its last model, fitted on the view's embeddings."""
    return replace(view, models=[*view.models, _fit(job, view)])


def _fit(job: JobContext, view: PoolView) -> ModelView:
    """The model has no probabilities while there is no label to learn from."""
    if not view.has_embeddings:
        raise MissingInput("the proxy needs embeddings. Pass them to add(ids, embeddings).")
    space, compute = view.embeddings, job.compute
    rows = labeled_with(job, view, "embeddings", space)
    if len(rows) > EXACT_ROWS:
        job.note(f"the proxy was fitted on {EXACT_ROWS:,} of the {len(rows):,} labels")
    rows, last = fixed_sample(rows, EXACT_ROWS), view.last_proxy
    labels = view.labels.of(rows)
    sets = labels if view.multilabel else [[label] for label in labels]
    classes = sorted({name for names in sets for name in names})
    if not classes:
        return ModelView(PROXY)

    floats = _FLOATS_PER_WEIGHT * len(classes) + _FLOATS_PER_FEATURE * len(rows)
    compute.check(4 * floats * (space.width + 1))
    points, others = compute.take(space, rows), view.candidates[space.has(view.candidates)]
    frame = Points.join([points, compute.take(space, fixed_sample(others, _FRAME_ROWS))])
    origin, scale = frame.vectors.median(0).values, typical_radius(frame)
    if len(classes) == 1 and not view.multilabel:
        job.note("the labels have one class, so the proxy is less sure the farther from them")
        other = classes[0] + 1 if isinstance(classes[0], int) else classes[0] + "?"
        centre = points.vectors.double().mean(0).float().cpu()
        predictions = LogisticPredictions(space, centre, scale, None, False)
        return ModelView(PROXY, (classes[0], other), probabilities=predictions)

    place = {name: number for number, name in enumerate(classes)}
    pairs = [(row, place[name]) for row, names in enumerate(sets) for name in names]
    targets = np.array(pairs, np.int64)
    start = np.zeros((len(classes), space.width + 1), np.float32)
    if last and last.values.shape[1] == start.shape[1]:
        for name, values in zip(last.classes, last.values, strict=True):
            if name in place:
                start[place[name]] = values
    features = as_features(points.vectors - origin, scale)
    digest = xxhash.xxh3_128(features.cpu().contiguous().numpy().data)
    digest.update(targets.data)
    weights = torch.from_numpy(start)
    if not (last and (last.classes, last.training) == (classes, digest.hexdigest())):
        begin = weights.to(compute.device)
        weights = fit_logistic(features, targets, begin, view.multilabel, compute.check).cpu()
    predictions = LogisticPredictions(space, origin.cpu(), scale, weights, view.multilabel)
    fitted = ProxyWeights(classes, weights.numpy(), digest.hexdigest())
    return ModelView(PROXY, tuple(classes), probabilities=predictions, fitted=fitted)
