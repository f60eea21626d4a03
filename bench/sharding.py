"""`make bench-ray`: shards on Ray beside one process on the same cores, and their traffic."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import shortlist
from measure import header, row
from session import Session, session
from support.ray_cluster import ray_cluster, served_on
from support.servers import Served
from workload import Workload, load

TIMED = ("k_center", "badge", "cal")
SHARDS = (2, 4, 8)
ESTIMATED = ((10**8, 8), (10**9, 64))
"""Samples, and shards."""


@contextmanager
def on_ray(cluster, w: Workload, shards: int) -> Iterator[tuple[Session, Served]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        served_on(cluster, Path(folder, "data"), "--ray-shards", shards, hidden=False) as server,
        shortlist.connect(server.address) as service,
    ):
        yield Session(service, Path(folder), w, server.process.pid), server


def settle(server: Served) -> None:
    """Waits until the shards have what was written."""
    sent = -1
    time.sleep(0.5)
    while sent != (sent := server.metrics().get(("shortlist_shard_bytes_total", "segments"))):
        time.sleep(0.6)


def times(cluster, w: Workload) -> None:
    with session(w, filled=False) as served:
        single = {"add": served.timed(served.add).seconds}
        served.label()
        single |= {name: served.rounds(name, 1)[0].seconds for name in TIMED}
    header("Job", "One process", "Two shards on Ray", "Allowed")
    with on_ray(cluster, w, 2) as (served, server):
        row(
            "`add`, until the shards have it",
            single["add"],
            served.timed(lambda: (served.add(), settle(server))).seconds,
            "",
        )
        served.label()
        for name in TIMED:  # straight after the push, so that sending the model counts
            row(
                f"`{name}`", single[name], served.rounds(name, 1)[0].seconds, 1.5 * single[name] + 1
            )


def traffic(cluster, w: Workload, shards: int) -> dict[str, np.ndarray]:
    """Each strategy's megabytes, and round trips to each shard."""

    def totals() -> np.ndarray:
        counted = server.metrics()
        sent = counted.get(("shortlist_shard_bytes_total", "jobs"), 0)
        return np.array([sent / 1e6, counted["shortlist_shard_calls_total",] / shards])

    found = {}
    with on_ray(cluster, w, shards) as (served, server):
        served.add()
        served.label()
        for group in (
            [s for s in served.strategies if s not in served.committees],
            [s for s in served.strategies if s in served.committees],
        ):
            served.push(group[0] if group[0] in served.committees else "score")
            settle(server)
            for name in group:
                before = totals()
                served.pool.select(w.batch, name, seed=0, dry_run=True)
                found[name] = totals() - before
    return found


def main(corpora: Path) -> None:
    w = load(corpora)
    with ray_cluster(2) as cluster:
        times(cluster, w)
        measured = {shards: traffic(cluster, w, shards) for shards in SHARDS}
    header(
        "Strategy",
        *(f"{n} shards: MB, trips" for n in SHARDS),
        *(f"Estimate, {n:,} on {s}: MB" for n, s in ESTIMATED),
    )
    for name in measured[SHARDS[0]]:
        megabytes, trips = np.array([measured[shards][name] for shards in SHARDS]).T
        # Labels and batch stay the same, and nothing else that is sent grows with the pool.
        slope, base = np.polyfit(SHARDS, megabytes, 1)
        estimates = (
            f"{float(f'{max(megabytes[-1], base + slope * shards):.2g}'):,g}"
            for _, shards in ESTIMATED
        )
        row(
            f"`{name}`",
            *(f"{mb:.3g}, {n:.0f}" for mb, n in zip(megabytes, trips, strict=True)),
            *estimates,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
