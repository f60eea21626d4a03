"""Ranking by a score that the trainer computed, such as a predicted loss."""

import numpy as np

from shortlist_index.ranking import Ranked, top
from shortlist_server.strategies.base import strategy
from shortlist_server.strategies.needs import PushedScore, ScoreOptions
from shortlist_server.strategies.snapshot import Snapshot


@strategy("score", PushedScore())
def score(snapshot: Snapshot, size: int, rng: np.random.Generator, options: ScoreOptions) -> Ranked:
    """The largest, or the smallest, values of a pushed score."""
    rows, scores = top(snapshot.compute, options.pushed.find(snapshot), snapshot.candidates, size)
    return rows, scores if options.largest else -scores
