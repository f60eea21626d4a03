"""Keeps an argument from being ignored when a client and its server differ in version.

A late field is one that was added to a request after the first release. A server of that release
ignores such fields silently, so a client checks the server before it sends one.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

FIRST_LATE_FIELD = 16
"""Every late field has this number or a higher one."""


def nested(message: Any) -> Iterator[Any]:
    """A message, and every message of this protocol within it."""
    yield message
    for name, holds in _inner(message.DESCRIPTOR):
        if holds == "one":
            if message.HasField(name):
                yield from nested(getattr(message, name))
        else:
            entries = getattr(message, name)
            for entry in entries.values() if holds == "map" else entries:
                yield from nested(entry)


def late_fields(request: Any) -> Iterator[str]:
    """The names of the late fields that a request sets."""
    for message in nested(request):
        yield from (name for name in _late(message.DESCRIPTOR) if getattr(message, name))


@cache
def _inner(described: Any) -> list[tuple[str, str]]:
    """The fields that hold messages, each with whether it holds "one", a "list" or a "map"."""
    found = []
    for field in described.fields:
        if field.message_type and field.message_type.file is described.file:
            many = "map" if field.message_type.GetOptions().map_entry else "list"
            found.append((field.name, "one" if field.has_presence else many))
    return found


@cache
def _late(described: Any) -> list[str]:
    return [field.name for field in described.fields if field.number >= FIRST_LATE_FIELD]
