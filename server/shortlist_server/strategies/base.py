"""What a strategy is: a function from a snapshot to picks, with its needs and options."""

import dataclasses
import difflib
import math
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from shortlist.errors import InvalidInput
from shortlist_index.ranking import Ranked
from shortlist_server.strategies.snapshot import Need, Snapshot

Options = TypeVar("Options")
Function = Callable[[Snapshot, int, np.random.Generator, Options], Ranked]


@dataclass(frozen=True)
class NoOptions:
    pass


def bounded(default: Any, low: float, high: float = math.inf) -> Any:
    """A numeric option's default and range."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Strategy(Generic[Options]):
    name: str
    function: Function[Options]
    """Returns `size` rows of the snapshot's candidates, of which there are at least that many."""
    options: type[Options]
    """A dataclass. If it has a method `needs`, that may change them."""
    needs: tuple[Need, ...]
    multilabel: bool

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").partition("\n")[0]

    @property
    def defaults(self) -> dict[str, Any]:
        return vars(self.options())

    def parse(self, given: Mapping[str, Any]) -> Options:
        kinds = typing.get_type_hints(self.options)
        ranges = {f.name: f.metadata.get("range") for f in dataclasses.fields(self.options)}  # type: ignore[arg-type]
        for name in given.keys() - kinds.keys():
            raise InvalidInput(f"{self.name} has no option {name!r}. {choices(name, kinds)}")
        return self.options(**{n: _parse(n, v, kinds[n], ranges[n]) for n, v in given.items()})

    def select(
        self, snapshot: Snapshot, size: int, rng: np.random.Generator, options: Options
    ) -> Ranked:
        """Up to `size` picks, among the candidates that have every array the strategy reads."""
        if snapshot.multilabel and not self.multilabel:
            raise InvalidInput(f"{self.name} has no meaning in a multilabel pool. Pick another.")
        resolve = getattr(options, "needs", lambda needs: needs)
        if len(snapshot.candidates):
            snapshot.require(self.name, resolve(self.needs))
        size = min(size, len(snapshot.candidates))
        if not size:
            return snapshot.candidates[:0], np.zeros(0)
        return self.function(snapshot, size, rng, options)


def strategy(
    name: str, *needs: Need, multilabel: bool = True
) -> Callable[[Function[Options]], Strategy[Options]]:
    """Declares a strategy. Its options are the type of the function's last parameter."""

    def declare(function: Function[Options]) -> Strategy[Options]:
        return Strategy(
            name, function, typing.get_type_hints(function)["options"], needs, multilabel
        )

    return declare


def choices(wrong: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    names = list(known)
    if close := difflib.get_close_matches(wrong, names, 1):
        return f"Did you mean {close[0]!r}?"
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return f"Expected one of: {listed}." if names else "There are none."


def _parse(name: str, value: Any, kind: Any, limits: tuple[float, float] | None) -> Any:
    kinds = typing.get_args(kind) or (kind,)
    if typing.get_origin(kind) is Literal:
        valid, expected = value in kinds, " or ".join(map(repr, kinds))
    elif value is None and type(None) in kinds:
        return None
    elif limits or kinds[0] in (int, float):
        limits = limits or (-math.inf, math.inf)
        number = type(value) in (int, float) and math.isfinite(value)
        valid = number and limits[0] <= value <= limits[1] and (float in kinds or value % 1 == 0)
        expected = f"a {'' if float in kinds else 'whole '}number"
        if limits[0] > -math.inf:
            expected += f" from {limits[0]:g} "
            expected += f"to {limits[1]:g}" if limits[1] < math.inf else "up"
        value = kinds[0](value) if valid else value
    else:
        valid = isinstance(value, kinds[0])
        expected = {bool: "True or False", str: "a string"}[kinds[0]]
    if not valid:
        raise InvalidInput(f"{name} is {value!r}; expected {expected}.")
    return value
