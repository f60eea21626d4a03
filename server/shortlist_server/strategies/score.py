"""Ranking by a score that the trainer computed, such as a predicted loss."""

from dataclasses import dataclass

import numpy as np

from shortlist_index.ranking import Ranked
from shortlist_server.strategies.base import strategy
from shortlist_server.strategies.needs import PushedScore, ScoreOptions
from shortlist_server.strategies.ranked import RankOptions, rank
from shortlist_server.strategies.snapshot import Snapshot


@dataclass(frozen=True)
class Options(ScoreOptions, RankOptions):
    pass


@strategy("score", PushedScore())
def score(snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options) -> Ranked:
    """The largest, or the smallest, values of a pushed score."""
    rows, scores = rank(snapshot, options.pushed.find(snapshot), size, rng, options)
    return rows, scores if options.largest else -scores
