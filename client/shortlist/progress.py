"""Progress on standard error, when that is a terminal and the work takes a while."""

import sys
import threading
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
        delay=_DELAY_SECONDS,
    ) as bar:
        yield bar.update


@contextmanager
def stopwatch(what: str) -> Iterator[None]:
    """Shows the time that has passed, for work whose length is unknown."""
    if not _on_terminal():
        yield
        return
    from tqdm import tqdm

    done = threading.Event()

    def tick() -> None:
        if not done.wait(_DELAY_SECONDS):
            with tqdm(desc=what, bar_format="{desc}: {elapsed}", leave=False) as bar:
                while not done.wait(_DELAY_SECONDS):
                    bar.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
