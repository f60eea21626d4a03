"""Kirsch et al. 2019, "BatchBALD: Efficient and Diverse Batch Acquisition".

Greedily maximises the mutual information between the batch's labels and the member. A pick's gain
is the entropy of its label given the picks so far, less its members' mean entropy. The
configurations of the picks' labels are enumerated while they are few, and then sampled, evenly from
each member.

Departure: T members hold at most ln T nats. Once the picks have 99% of that, or number 100, the
rest are drawn in proportion to their BALD scores, passing over copies.

Cost: that of `bald`, and up to candidates x configurations x members x classes for each greedy
pick.
"""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from shortlist_index.backend import Floats, Ints, device_tiles, tiles
from shortlist_index.selection import lazy_greedy
from shortlist_index.sharding import Check, Ranked, Scorer, Ties, power_sample, top_k
from shortlist_index.vectors import Probabilities
from shortlist_server.acquisition import (
    COMMITTEE,
    EXACT_ROWS,
    JobContext,
    PoolView,
    bald_score,
    bounded,
    entropy_of,
    strategy,
)

_SHORTLIST = 20_000
_MOST_GREEDY = 100
_LEADERS = 64
_UNLEARNED_SHARE = 0.01


@dataclass(frozen=True)
class Options:
    configurations: int = bounded(1000, 1, 100_000)


@strategy("batch_bald", COMMITTEE, multilabel=False)
def batch_bald(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The batch whose labels, together, say most about which member is right."""
    source, count = view.probabilities, len(view.candidates)
    if count > EXACT_ROWS:
        job.note(f"greedy picks came from the {_SHORTLIST:,} highest BALD scores")
        count = _SHORTLIST
    scorer = Scorer(bald_score, source)
    rows, scores = top_k(job.compute, scorer, view.candidates, count, Ties.of(job.rng))

    def members(places: Ints) -> Tensor:
        order = np.argsort(rows[places])
        found = job.compute.gather(Probabilities.of_members, source, rows[places[order]])
        return found[np.argsort(order)]

    known = _Configurations(members(np.zeros(1, np.int64))[0], options.configurations, job.rng)
    bounds, fresh = scores.copy(), np.ones(len(rows), bool)

    def refresh(stale: Ints) -> None:
        for tile in tiles(len(stale), source.width):
            bounds[stale[tile]] = known.gains(members(stale[tile]), job.compute.check)
        fresh[stale] = True

    picks, gains, most = [], [], min(size, _MOST_GREEDY)
    greedy = lazy_greedy(
        bounds, fresh, refresh, lambda tries: _LEADERS << tries, lambda: int(bounds.argmax())
    )
    for best, gain in islice(greedy, most):
        picks.append(best)
        gains.append(gain)
        known.observe(members(np.array([best]))[0])
        job.compute.progress(len(picks) / most)
        if known.saturated:
            break

    if len(picks) == size:
        return rows[picks], np.array(gains)
    job.note(f"after {len(picks)} greedy picks the rest were drawn by their BALD scores")
    rest = np.setdiff1d(view.candidates, rows[picks], assume_unique=True)
    drawn, drawn_scores = power_sample(job.compute, scorer, rest, 4 * size, 1.0, job.rng)
    # Copies have the same score.
    first = np.unique(np.concatenate([scores[picks], drawn_scores]), return_index=True)[1]
    is_copy = ~np.isin(np.arange(len(drawn)) + len(picks), first)
    kept = np.argsort(is_copy, kind="stable")[: size - len(picks)]
    return np.concatenate([rows[picks], drawn[kept]]), np.concatenate([gains, drawn_scores[kept]])


class _Configurations:
    """Possible labels of the picks so far: the chance of each, and of each member given it."""

    def __init__(self, like: Tensor, most: int, rng: np.random.Generator) -> None:
        self._members, self._classes = like.shape
        self._most = most
        self._rng = rng
        self._picked: list[Tensor] = []
        self._posterior = like.new_full((1, self._members), 1 / self._members, dtype=torch.float64)
        self._chances = self._posterior.new_ones(1)
        self._sources: Tensor | None = None

    @property
    def saturated(self) -> bool:
        left = self._chances @ entropy_of(self._posterior)
        return bool(left <= _UNLEARNED_SHARE * math.log(self._members))

    def observe(self, p: Tensor) -> None:
        """Adds a pick, given its (members, classes)."""
        self._picked.append(p.double() / p.double().sum(1, keepdim=True))
        if self._sources is None and self._classes ** len(self._picked) <= self._most:
            joint = (self._chances[:, None] * self._posterior)[:, None] * self._picked[-1].T
            joint = joint.flatten(0, 1)[joint.sum(2).flatten() > 0]
            self._chances = joint.sum(1)
            self._posterior = joint / self._chances[:, None]
            return
        unseen = self._picked[-1:]
        if self._sources is None:
            each = -(-self._most // self._members)
            self._sources = torch.arange(self._members, device=p.device).repeat(each)
            self._posterior = self._posterior.new_ones(len(self._sources), self._members)
            self._chances = self._chances.new_full((len(self._sources),), 1 / len(self._sources))
            unseen = self._picked
        for pick in unseen:
            draws = torch.from_numpy(self._rng.random((len(self._sources), 1))).to(p.device)
            labels = (pick.cumsum(1)[self._sources] <= draws).sum(1).clamp_(max=self._classes - 1)
            self._posterior *= pick.T[labels]
            self._posterior /= self._posterior.sum(1, keepdim=True)

    def gains(self, p: Tensor, check: Check) -> Floats:
        # Sampling noise is far above float32's, which is several times faster.
        dtype = torch.float64 if self._sources is None else torch.float32
        posterior, chances = self._posterior.to(dtype), self._chances.to(dtype)
        out = -entropy_of(p.double()).mean(1)
        for tile in device_tiles(p.device, len(p), len(posterior) * self._classes, 1 << 19):
            check()
            predicted = p[tile].to(dtype).transpose(1, 2) @ posterior.T
            logs = predicted.clamp(min=1e-30).log_()
            out[tile] -= (logs.mul_(predicted).sum(1) * chances).sum(1)
        return out.clamp_(min=0).cpu().numpy()
