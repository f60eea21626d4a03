"""The strategies, one file for each paper. To add one, write its file and list it here."""

from typing import Any

from shortlist.errors import InvalidInput
from shortlist_server.acquisition import Strategy
from shortlist_server.hints import choices
from shortlist_server.strategies import (
    auto,
    badge,
    batch_bald,
    cal,
    cluster_margin,
    committee,
    diverse_kmeans,
    egl,
    herding,
    k_center,
    mal,
    probabilistic_al,
    probcover,
    random,
    score,
    seals,
    suggestive,
    typiclust,
    uncertainty,
)
from shortlist_server.strategies.stream_filters import StreamFilter

_ALL: list[Strategy[Any]] = [
    auto.auto,
    random.random,
    uncertainty.least_confidence,
    uncertainty.margin,
    uncertainty.entropy,
    committee.vote_entropy,
    committee.consensus_entropy,
    committee.bald,
    committee.variation_ratio,
    committee.mean_std,
    batch_bald.batch_bald,
    score.score,
    mal.mal,
    k_center.k_center,
    typiclust.typiclust,
    probcover.probcover,
    herding.herding,
    badge.badge,
    cal.cal,
    egl.egl,
    diverse_kmeans.diverse_kmeans,
    suggestive.suggestive,
    probabilistic_al.probabilistic_al,
    herding.uncertainty_herding,
    cluster_margin.cluster_margin,
    seals.seals,
]
STRATEGIES = {strategy.name: strategy for strategy in _ALL}
ALIASES = {"committee_kl": "bald", "label_dispersion": "variation_ratio"}
STRATEGIES |= {alias: STRATEGIES[name] for alias, name in ALIASES.items()}


def find_strategy(name: str) -> Strategy[Any]:
    if name not in STRATEGIES:
        raise InvalidInput(f"there is no strategy {name!r}. {choices(name, STRATEGIES)}")
    return STRATEGIES[name]
