"""What a strategy is: a function from a view of a pool to picks, with its needs and options."""

import dataclasses
import math
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from shortlist.errors import InvalidInput, ServerError
from shortlist_index.backend import Floats, Ints
from shortlist_index.sharding import Ranked
from shortlist_server.acquisition.context import JobContext
from shortlist_server.acquisition.view import Need, PoolView
from shortlist_server.hints import choices

Options = TypeVar("Options")


@dataclass(frozen=True)
class Picks:
    rows: Ints
    scores: Floats
    view: PoolView
    """As the strategy narrowed it, which says what the picks were based on."""


Function = Callable[[JobContext, PoolView, int, Options], Ranked | Picks]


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
    """Returns `size` candidates, with scores. There are always that many.

    One that hands over to other strategies, as `auto` does, returns their `Picks`.
    """
    options: type[Options]
    """A dataclass. If it has a method `needs(declared)`, what that returns is required instead."""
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

    def select(self, job: JobContext, view: PoolView, size: int, options: Options) -> Picks:
        """Up to `size` picks, among the candidates that have every array the strategy reads."""
        if size and view.multilabel and not self.multilabel:
            raise InvalidInput(f"{self.name} has no meaning in a multilabel pool. Pick another.")
        resolve = getattr(options, "needs", lambda needs: needs)
        if size and len(view.candidates):
            view = view.requiring(self.name, *resolve(self.needs))
        if not (size := min(size, len(view.candidates))):
            return Picks(view.candidates[:0], np.zeros(0), view)
        picked = self.function(job, view, size, options)
        if isinstance(picked, Picks):
            return picked
        rows, scores = picked
        if len(rows) != size or np.isnan(scores).any():
            raise ServerError(f"{self.name} did not score {size:,} picks, so nothing was charged.")
        return Picks(rows, scores, view)


def strategy(
    name: str, *needs: Need, multilabel: bool = True
) -> Callable[[Function[Options]], Strategy[Options]]:
    """Declares a strategy. Its options are the type of the function's parameter `options`."""

    def declare(function: Function[Options]) -> Strategy[Options]:
        return Strategy(
            name, function, typing.get_type_hints(function)["options"], needs, multilabel
        )

    return declare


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
