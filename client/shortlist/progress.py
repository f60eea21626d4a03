"""Progress on standard error, when that is a terminal and the work takes a while."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 0.5


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(what: str, total: int | None, unit: str = "rows") -> Iterator[Callable[[int], object]]:
    """Yields a function to call with each number done."""
    if not _on_terminal():
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=what,
        total=total,
        unit=f" {unit}",
        unit_scale=unit == "rows",
        leave=False,
        miniters=0,  # so that the time moves on even while the count does not
        delay=_DELAY_SECONDS,
    ) as bar:
        yield bar.update
