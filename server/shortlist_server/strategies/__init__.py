"""The strategies, one file for each paper. To add one, write its file and list it here."""

from typing import Any

from shortlist.errors import InvalidInput
from shortlist_server.strategies import (
    auto,
    badge,
    cal,
    diverse_kmeans,
    k_center,
    random,
    score,
    uncertainty,
)
from shortlist_server.strategies.base import Strategy, choices

_ALL: list[Strategy[Any]] = [
    auto.auto,
    random.random,
    uncertainty.least_confidence,
    uncertainty.margin,
    uncertainty.entropy,
    score.score,
    k_center.k_center,
    badge.badge,
    cal.cal,
    diverse_kmeans.diverse_kmeans,
]
STRATEGIES = {strategy.name: strategy for strategy in _ALL}


def find_strategy(name: str) -> Strategy[Any]:
    if name not in STRATEGIES:
        raise InvalidInput(f"there is no strategy {name!r}. {choices(name, STRATEGIES)}")
    return STRATEGIES[name]
