"""Uncertainty sampling (Lewis and Gale 1994; Settles 2009): one score for each sample.

Cost: one pass over the probabilities for each model, then a partial sort. On a committee these use
the mean. In a multilabel pool each label is a two-class problem, and the score is their mean.
"""

from shortlist_index.sharding import Ranked, Scorer
from shortlist_server.acquisition import (
    PROBABILITIES,
    JobContext,
    PoolView,
    RankOptions,
    entropy_score,
    least_confidence_score,
    margin_score,
    rank,
    strategy,
)


@strategy("least_confidence", PROBABILITIES)
def least_confidence(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The highest 1 - max p."""
    scorer = Scorer(least_confidence_score, view.probabilities)
    return rank(job, view, scorer, size, options)


@strategy("margin", PROBABILITIES)
def margin(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The smallest gap between the two likeliest classes; the score is 1 less that gap."""
    scorer = Scorer(margin_score, view.probabilities)
    return rank(job, view, scorer, size, options)


@strategy("entropy", PROBABILITIES)
def entropy(job: JobContext, view: PoolView, size: int, options: RankOptions) -> Ranked:
    """The highest entropy of the probabilities, in nats."""
    scorer = Scorer(entropy_score, view.probabilities)
    return rank(job, view, scorer, size, options)
