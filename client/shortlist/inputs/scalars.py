"""Checks on single values: numbers, names, and a strategy's options written as text."""

import functools
import json
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar

from shortlist.errors import InvalidInput

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def user_call(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Starts a public call's `InvalidInput` messages with its name, as for the server's errors."""

    @functools.wraps(call)
    def named(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return call(*args, **kwargs)
        except InvalidInput as error:
            if not str(error).partition(": ")[0].isidentifier():
                error.args = (f"{call.__name__}: {error}",)
            raise

    return named


def as_integer(value: Any, name: str, bits: int = 64) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise InvalidInput(f"{name} is {value!r}; expected a whole number.")
    number: int = int(value)  # type: ignore[call-overload]
    if abs(number) >= 1 << (bits - 1):
        raise InvalidInput(f"{name} is {value!r}; expected less than 2**{bits - 1}.")
    return number


def as_number(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise InvalidInput(f"{name} is {value!r}; expected a number.")
    return float(value)


def as_seconds(value: Any, name: str) -> float | None:
    """None stands for no limit, and so does infinity."""
    if value is not None and not (isinstance(value, numbers.Real) and float(value) > 0):
        raise InvalidInput(f"{name} is {value!r}; expected a number of seconds above 0.")
    return None if value in (None, math.inf) else float(value)


def as_text(value: Any, name: str) -> str:
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{name} is {value!r}; expected a string that is not empty.")
    return value


def as_optional_text(value: Any, name: str) -> str | None:
    return None if value is None else as_text(value, name)


def model_names(model: str | Sequence[str] | None) -> list[str]:
    if model is None:
        return []
    names = list(model) if isinstance(model, list | tuple) and model else [model]
    return [as_text(name, "model") for name in names]


def check_count(value: int, name: str, least: int) -> None:
    if value < least:
        raise InvalidInput(f"{name} is {value}; expected {least} or more.")


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """A strategy's options from text such as "beta=20"."""
    options = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InvalidInput(f"the option {pair!r} has no value; expected NAME=VALUE.")
        options[name] = parse_value(value)
    return options


def parse_value(text: str) -> Any:
    """Reads a number, a boolean or a quoted string as JSON does. Other text stays as it is."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
