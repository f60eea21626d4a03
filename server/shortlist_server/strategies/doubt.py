"""`auto`'s two rules, both greedy coverage with the kernel exp(-distance^2) and with copies left
out.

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

from shortlist_index.arrays import Floats, Ints, Mask, spread
from shortlist_index.copies import first_copies
from shortlist_index.kernels import gaussian
from shortlist_index.points import Points
from shortlist_index.ranking import Ranked, Scorer, Ties, top
from shortlist_index.spaces import Probabilities, Space
from shortlist_index.whitening import Whitening
from shortlist_server.strategies.base import NoOptions, strategy
from shortlist_server.strategies.covering import cover_rows
from shortlist_server.strategies.needs import EMBEDDINGS, PROBABILITIES
from shortlist_server.strategies.snapshot import Snapshot
from shortlist_server.strategies.uncertainty import as_problems, as_weights, margin_of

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
def doubt_coverage(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions
) -> Ranked:
    tempered = _Tempered(snapshot.probabilities, _sharpness(snapshot))
    scorer = Scorer(_tempered_margin, tempered)
    wanted = max(_LEAST_SHORTLIST, _SHORTLIST_PER_PICK * size)
    leading = partial(top, snapshot.compute, scorer, snapshot.candidates, ties=Ties.of(rng))
    rows, scores = _distinct(snapshot, leading, wanted, size)
    return _cover(snapshot, rows, as_weights(scores) ** _WEIGHT_POWER, tempered, size, rng)


@strategy("auto", EMBEDDINGS)
def plain_coverage(
    snapshot: Snapshot, size: int, rng: np.random.Generator, options: NoOptions
) -> Ranked:
    shuffled, wanted = (
        rng.permutation(snapshot.candidates),
        max(_LEAST_SAMPLE, _SAMPLE_PER_PICK * size),
    )
    if wanted < len(shuffled):
        snapshot.note(f"a random {wanted:,} of the {len(shuffled):,} candidates stood for them all")
    rows, weights = _distinct(
        snapshot, lambda n: (shuffled[:n], np.ones(min(n, len(shuffled)))), wanted, size
    )
    return _cover(snapshot, rows, weights, None, size, rng)


def varies(snapshot: Snapshot) -> bool:
    """Whether the model is surer of some samples than of others."""
    p = _some_probabilities(snapshot).sort(1).values
    return len(p) == 1 or bool((p != p[:1]).any())


def _distinct(
    snapshot: Snapshot, leading: Callable[[int], Ranked], wanted: int, size: int
) -> Ranked:
    """About `wanted` of the leading rows, ascending. Copies are there only if `size` needs them."""
    count = wanted
    while True:
        rows, scores = leading(count)
        kept = first_copies(snapshot.compute, snapshot.embeddings, rows, snapshot.candidates)[
            :wanted
        ]
        if len(kept) >= 0.9 * wanted or len(rows) < count:
            break
        count *= 4
    if len(kept) < size:
        kept = np.concatenate([kept, np.setdiff1d(np.arange(len(rows)), kept)[: size - len(kept)]])
    kept = kept[np.argsort(rows[kept])]
    return rows[kept], scores[kept]


def _cover(
    snapshot: Snapshot,
    rows: Ints,
    weights: Floats,
    tempered: "_Tempered | None",
    size: int,
    rng: np.random.Generator,
) -> Ranked:
    compute, space = snapshot.compute, snapshot.embeddings
    whitening = Whitening.of(compute.take(space, spread(rows, _FITTING_ROWS)))
    features = _Features(space, whitening, tempered)
    labeled = snapshot.having(
        snapshot.labeled, "labeled", "embeddings or probabilities", [features]
    )
    if len(labeled) > _MOST_COVERING:
        snapshot.note(
            f"{_MOST_COVERING:,} of the {len(labeled):,} labeled samples stood for them all"
        )
        labeled = spread(labeled, _MOST_COVERING)
    pending = snapshot.having(
        snapshot.pending, "pending", "embeddings or probabilities", [features]
    )
    covering = compute.take(features, np.union1d(labeled, pending))
    return cover_rows(
        snapshot,
        features,
        (rows, weights),
        (rows, weights),
        covering,
        gaussian(1),
        size,
        rng,
        _ONE_REGION,
    )


@dataclass(frozen=True)
class _Tempered:
    probabilities: Probabilities
    sharpness: float

    @property
    def width(self) -> int:
        return self.probabilities.width

    @property
    def key(self) -> object:
        return self.probabilities.key, self.sharpness

    def has(self, rows: Ints) -> Mask:
        return self.probabilities.has(rows)

    def of(self, rows: Ints, device: torch.device) -> Tensor:
        """(rows, problems, outcomes)"""
        logits = _logits(self.probabilities.mean(rows, device), self.probabilities.multilabel)
        return logits.mul_(self.sharpness).softmax(2)


@dataclass(frozen=True)
class _Features:
    space: Space
    whitening: Whitening
    tempered: _Tempered | None

    @property
    def width(self) -> int:
        return self.space.width + (self.tempered.width if self.tempered else 0)

    def has(self, rows: Ints) -> Mask:
        return self.space.has(rows) & (self.tempered.has(rows) if self.tempered else True)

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


def _sharpness(snapshot: Snapshot) -> float:
    logits = _logits(_some_probabilities(snapshot), snapshot.multilabel)
    if logits.shape[2] < 2:
        return 1.0
    gaps = (-logits.topk(2, 2).values.diff()).flatten(1).amin(1)
    return _MEDIAN_GAP / float(gaps[gaps > 0].median()) if gaps.any() else 1.0


def _some_probabilities(snapshot: Snapshot) -> Tensor:
    source = snapshot.probabilities
    rows = spread(snapshot.candidates[source.has(snapshot.candidates)], 2000)
    return snapshot.compute.gather(Probabilities.mean, source, rows)


def _logits(p: Tensor, multilabel: bool) -> Tensor:
    return as_problems(p, multilabel).clamp(min=torch.finfo(p.dtype).tiny).log_()
