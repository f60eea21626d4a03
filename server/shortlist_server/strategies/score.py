"""Ranking by a score that the trainer computed, such as a predicted loss."""

from dataclasses import dataclass

from shortlist_index.sharding import Ranked
from shortlist_server.acquisition import (
    JobContext,
    PoolView,
    PushedScore,
    RankOptions,
    ScoreOptions,
    rank,
    strategy,
)


@dataclass(frozen=True)
class Options(ScoreOptions, RankOptions):
    pass


@strategy("score", PushedScore())
def score(job: JobContext, view: PoolView, size: int, options: Options) -> Ranked:
    """The largest, or the smallest, values of a pushed score."""
    rows, scores = rank(job, view, options.pushed.scorer(view), size, options)
    return rows, scores if options.largest else -scores
