"""Time, memory, and the table that they go in."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass
class Run:
    seconds: float
    peak_gb: float
    result: Any


def anonymous_gb(pid: int) -> float:
    """A process's own memory, without the files that it maps."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e9


def server_pid() -> int:
    return next(p.pid for p in psutil.Process().children() if "shortlist_server" in p.cmdline())


def timed(work: Callable[[], Any], pid: int | None = None) -> Run:
    """With `pid`, also that process's peak memory, sampled every 10 ms."""
    done, peaks = threading.Event(), [anonymous_gb(pid) if pid else 0.0]

    def watch() -> None:
        while pid and not done.wait(0.01):
            peaks.append(anonymous_gb(pid))

    time.sleep(0.1)  # BLAS threads spin for a while after their last job
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return Run(seconds, max(peaks), result)


def header(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: Any) -> None:
    texts = (f"{c:.3g}" if isinstance(c, float) else "" if c is None else str(c) for c in cells)
    print("|", " | ".join(texts), "|", flush=True)
