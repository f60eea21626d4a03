"""Help for someone who has mistyped a name."""

import difflib
from collections.abc import Iterable


def choices(wrong: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    names = list(known)
    if close := difflib.get_close_matches(wrong, names, 1):
        return f"Did you mean {close[0]!r}?"
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return f"Expected one of: {listed}." if names else "There are none."
