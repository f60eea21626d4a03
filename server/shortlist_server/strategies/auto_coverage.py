"""`auto`'s two rules. Both are greedy coverage with the kernel exp(-distance^2), without copies.

With a model: temper it to a fixed confidence, keep the 60 x batch samples of highest margin score,
weight each by that score to the fourth power, and cover them. Samples are near if their
half-whitened embeddings and their probabilities both are. Without a model: cover a random part of
the pool. Labeled and pending samples count as covering. The constants were tuned on seeds that no
reported figure uses.

Cost: one pass over the probabilities, and (60 x batch)^2 similarities; a large batch goes by
regions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Floats, Ints, fixed_sample
from shortlist_index.dedup import first_copies
from shortlist_index.distance import gaussian
from shortlist_index.models import Whitening
from shortlist_index.sharding import Ranked, Scorer, Ties, top_k
from shortlist_index.vectors import Derived, Points, Probabilities, Space
from shortlist_server.acquisition import (
    EMBEDDINGS,
    PROBABILITIES,
    JobContext,
    NoOptions,
    PoolView,
    as_problems,
    as_weights,
    cover_rows,
    margin_of,
    rows_with,
    strategy,
)

_SHORTLIST_PER_PICK, _LEAST_SHORTLIST = 60, 300
_SAMPLE_PER_PICK, _LEAST_SAMPLE = 10, 10_000
_MEDIAN_GAP = 1.0
"""Between the logits of the two likeliest classes, after tempering."""
_WEIGHT_POWER = 4
_PROBABILITY_LENGTH = 0.7
_FITTING_ROWS = 10_000
_MOST_COVERING = 50_000
_ONE_REGION = 16_000


@strategy("auto", EMBEDDINGS, PROBABILITIES)
def uncertain_coverage(job: JobContext, view: PoolView, size: int, options: NoOptions) -> Ranked:
    tempered = _Tempered(view.probabilities, _sharpness(job, view))
    scorer = Scorer(_tempered_margin, tempered)
    wanted = max(_LEAST_SHORTLIST, _SHORTLIST_PER_PICK * size)
    leading = partial(top_k, job.compute, scorer, view.candidates, ties=Ties.of(job.rng))
    rows, scores = _distinct(job, view, leading, wanted, size)
    return _cover(job, view, rows, as_weights(scores) ** _WEIGHT_POWER, tempered, size)


@strategy("auto", EMBEDDINGS)
def plain_coverage(job: JobContext, view: PoolView, size: int, options: NoOptions) -> Ranked:
    shuffled, wanted = (
        job.rng.permutation(view.candidates),
        max(_LEAST_SAMPLE, _SAMPLE_PER_PICK * size),
    )
    if wanted < len(shuffled):
        job.note(f"a random {wanted:,} of the {len(shuffled):,} candidates stood for them all")
    rows, weights = _distinct(
        job, view, lambda n: (shuffled[:n], np.ones(min(n, len(shuffled)))), wanted, size
    )
    return _cover(job, view, rows, weights, None, size)


def varies(job: JobContext, view: PoolView) -> bool:
    """Whether the model is surer of some samples than of others."""
    p = _some_probabilities(job, view).sort(1).values
    return len(p) == 1 or bool((p != p[:1]).any())


def _distinct(
    job: JobContext, view: PoolView, leading: Callable[[int], Ranked], wanted: int, size: int
) -> Ranked:
    """About `wanted` of the leading rows, ascending. Copies are there only if `size` needs them."""
    count = wanted
    while True:
        rows, scores = leading(count)
        kept = first_copies(job.compute, view.embeddings, rows, view.candidates)[:wanted]
        if len(kept) >= 0.9 * wanted or len(rows) < count:
            break
        count *= 4
    if len(kept) < size:
        kept = np.concatenate([kept, np.setdiff1d(np.arange(len(rows)), kept)[: size - len(kept)]])
    kept = kept[np.argsort(rows[kept])]
    return rows[kept], scores[kept]


def _cover(
    job: JobContext,
    view: PoolView,
    rows: Ints,
    weights: Floats,
    tempered: "_Tempered | None",
    size: int,
) -> Ranked:
    compute, space = job.compute, view.embeddings
    whitening = Whitening.of(compute.take(space, fixed_sample(rows, _FITTING_ROWS)))
    features = _Features(space, whitening, tempered)
    what = "embeddings or probabilities"
    labeled = rows_with(job, view.labeled, "labeled", what, features)
    if len(labeled) > _MOST_COVERING:
        job.note(f"{_MOST_COVERING:,} of the {len(labeled):,} labeled samples stood for them all")
        labeled = fixed_sample(labeled, _MOST_COVERING)
    pending = rows_with(job, view.pending, "pending", what, features)
    covering = compute.take(features, np.union1d(labeled, pending))
    weighted = rows, weights
    return cover_rows(job, features, weighted, weighted, covering, gaussian(1), size, _ONE_REGION)


@dataclass(frozen=True)
class _Tempered(Derived):
    """Probabilities whose logits are multiplied by `sharpness`."""

    probabilities: Probabilities
    sharpness: float

    def of(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, problems, outcomes)"""
        logits = _logits(self.probabilities.mean(rows, device), self.probabilities.multilabel)
        return logits.mul_(self.sharpness).softmax(2)


@dataclass(frozen=True)
class _Features(Derived):
    """The vectors that are covered: whitened embeddings, then the roots of the probabilities."""

    space: Space
    whitening: Whitening
    tempered: _Tempered | None

    @property
    def width(self) -> int:
        return self.space.width + (self.tempered.width if self.tempered else 0)

    def points(self, rows: Ints, device: torch.device) -> Points:
        vectors = self.whitening(self.space.points(rows, device).vectors)
        if not self.tempered:
            return Points(vectors)
        roots = self.tempered.of(rows, device).flatten(1).sqrt_()
        return Points(torch.cat([vectors, _PROBABILITY_LENGTH * roots], 1))


def _tempered_margin(source: _Tempered, rows: Ints, device: torch.device) -> Tensor:
    """In a multilabel pool, that of the least sure label."""
    p = source.of(rows, device)
    return margin_of(p.flatten(0, 1), multilabel=False).view(p.shape[:2]).amax(1)


def _sharpness(job: JobContext, view: PoolView) -> float:
    logits = _logits(_some_probabilities(job, view), view.multilabel)
    if logits.shape[2] < 2:
        return 1.0
    gaps = (-logits.topk(2, 2).values.diff()).flatten(1).amin(1)
    return _MEDIAN_GAP / float(gaps[gaps > 0].median()) if gaps.any() else 1.0


def _some_probabilities(job: JobContext, view: PoolView) -> Tensor:
    source = view.probabilities
    rows = fixed_sample(view.candidates[source.has(view.candidates)], 2000)
    return job.compute.gather(Probabilities.mean, source, rows)


def _logits(p: Tensor, multilabel: bool) -> Tensor:
    return as_problems(p, multilabel).clamp(min=torch.finfo(p.dtype).tiny).log_()
