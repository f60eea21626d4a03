"""The default: one rule for whatever the pool has. docs/strategies.md states it for users."""

from dataclasses import replace
from typing import Any

from shortlist_server.acquisition import (
    PROBABILITIES,
    PROXY,
    JobContext,
    ModelView,
    NoOptions,
    Picks,
    PoolView,
    Strategy,
    are_classes,
    strategy,
    with_proxy,
)
from shortlist_server.strategies.auto_coverage import plain_coverage, uncertain_coverage, varies
from shortlist_server.strategies.random import random
from shortlist_server.strategies.uncertainty import margin

_STALE_SHARE = 1 / 3


@strategy("auto")
def auto(job: JobContext, view: PoolView, size: int, options: NoOptions) -> Picks:
    """Covers the samples that the model is unsure of, or the whole pool while there is no model."""
    chosen: Strategy[Any]
    if not view.has_embeddings:
        chosen = margin if view.has_probabilities else random
        job.note(f"auto chose {chosen.name}, since there are no embeddings")
    else:
        view = _with_usable_model(job, view, size)
        if view.has_probabilities:  # they are read here, even if they turn out to be of no use
            view = replace(view, sources=PROBABILITIES.sources(view))
        if view.has_probabilities and varies(job, view):
            chosen = uncertain_coverage
            job.note("auto chose to cover the samples that the model is least sure of")
        else:
            chosen = plain_coverage
            job.note("auto chose to cover the pool, since no model tells its samples apart yet")
    defaults: Any = chosen.parse({})
    picks = chosen.select(job, view, size, defaults)
    if unscored := picks.view.unscored:
        job.note(f"auto could not pick {unscored:,} samples for lack of outputs or embeddings")
    return picks


def _with_usable_model(job: JobContext, view: PoolView, size: int) -> PoolView:
    """The view with a proxy in place of a model that is missing, partial or out of date."""
    view, reason = _without_unusable_model(job, view, size)
    has_proxy = any(model.name == PROXY for model in view.models)
    if view.has_probabilities or has_proxy or not view.embeddings.has(view.labeled).any():
        return view
    if not are_classes(view):
        job.note("auto fitted no proxy, since hardly any two labels are the same")
        return view
    view = with_proxy(job, view)
    job.note(f"auto fitted a proxy on the labels, since {reason or 'no model has probabilities'}")
    return view


def _without_unusable_model(job: JobContext, view: PoolView, size: int) -> tuple[PoolView, str]:
    """Drops what `auto` would not use of the model, and says why.

    A model that the user named is trusted, unless it is named beside the proxy: that is how a
    batch reports a proxy that stood in for it, and naming both must repeat that batch.
    """
    pushed = [model for model in view.models if model.name != PROXY]
    proxy = [model for model in view.models if model.name == PROXY]
    if len(pushed) != 1 or (view.models_were_named and not proxy):
        return view, ""
    model, of_pool = pushed[0], view.pool_embeddings
    embedded = view.embeddings.has(view.candidates)
    known = embedded & model.probabilities.has(view.candidates) if model.probabilities else embedded
    # How many candidates could be picked: without the model, with it, and at best.
    in_pool = int(of_pool.matrix.has(view.candidates).sum()) if of_pool else 0
    count, reachable = int(known.sum()), max(in_pool, int(embedded.sum()))
    learnable = view.embeddings.has(view.labeled).any()

    # `drop_whole` drops its embeddings too, and not only its probabilities.
    if 2 * count < reachable or count < min(size, reachable):
        reason = f"model {model.name!r} has only {count:,} of the {reachable:,} candidates"
        drop_whole = in_pool > count and 2 * in_pool >= reachable
    elif reason := _why_outdated(view, model):
        # A proxy needs labels to learn from, and a trainer may push only the unlabeled samples.
        drop_whole = not learnable and bool(of_pool and of_pool.matrix.has(view.labeled).any())
    else:
        return view, ""
    if drop_whole and not view.models_were_named:
        job.note(f"auto set the model aside, since {reason}")
        return replace(view, models=[]), reason
    if not (proxy or learnable or count < reachable):
        return view, reason
    if proxy and model.probabilities:
        job.note(f"auto left the probabilities to the proxy, since {reason}")
    return replace(view, models=[model.without_predictions(), *proxy]), reason


def _why_outdated(view: PoolView, model: ModelView) -> str:
    if not (labeled := len(view.labeled)):
        return ""
    if not model.probabilities:
        return f"model {model.name!r} has no probabilities"
    if len(model.classes) < 2 and not view.multilabel:
        return f"model {model.name!r} knows one class"
    if (unseen := view.labels.unseen_at(model.pushed_at)) > _STALE_SHARE * labeled:
        return f"{unseen:,} of the {labeled:,} labels came after model {model.name!r}"
    return ""
