"""The arguments of `select`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from shortlist.errors import InvalidInput
from shortlist.wire import limits
from shortlist_server.pools.state import Scope, checks

_LONGEST_EXPIRY = 1e10


@dataclass(frozen=True)
class Selection:
    size: int
    strategy: str
    models: Sequence[str]
    scope: Scope
    seed: int | None
    name: str
    expires_in: float | None
    dry_run: bool
    options: Mapping[str, Any]
    embeddings: str

    def check(self) -> None:
        checks.check_range(self.size, "size", 1, limits.BATCH_SIZE)
        checks.check_name(self.name, "the batch's name")
        if self.embeddings:
            checks.check_choice(self.embeddings, "embeddings", ["pool"])
        if self.expires_in is not None and not 0 < self.expires_in < _LONGEST_EXPIRY:
            raise InvalidInput(
                f"expires_in is {self.expires_in}; expected seconds, above 0 and below 1e10."
            )

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """What a batch records. Lists are sorted, since a set's order differs between processes."""
        return self.arguments_by(partial(sorted, key=repr))

    def arguments_by(self, order: Callable[[list[Any]], list[Any]]) -> dict[str, Any]:
        """What a repeat of the name must match, with each list of values in that order."""
        where = [
            [(c.field, c.operator, order(c.value.to_pylist())) for c in clause]
            for clause in self.scope.where
        ]
        among = self.scope.among
        return {
            "size": self.size,
            "strategy": self.strategy,
            "model": list(self.models),
            "where": _digest(where) if any(where) else None,
            "among": None if among is None else _digest(order(among.to_pylist())),
            "seed": self.seed,
            "expires_in": self.expires_in,
            "options": dict(self.options),
            "embeddings": self.embeddings or None,
        }


def _digest(values: list[Any]) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
