"""Every strategy and call at three sizes: first call, next round, command line, memory and peer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from measure import Run, header, row
from peers import Peers, Timing
from session import Session, session
from workload import Workload

SIZES = (1000, 100_000, 1_000_000)


@dataclass
class Line:
    first: float
    next: float | None
    command: float | None
    peak_gb: float
    peer: Timing | None = None

    @staticmethod
    def of(first: Run, later: Run | None = None, command: Run | None = None) -> "Line":
        peak = max(run.peak_gb for run in (first, later, command) if run)
        return Line(first.seconds, later and later.seconds, command and command.seconds, peak)


def _write(own: Session, name: str, **columns: np.ndarray) -> str:
    arrays = {
        column: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) if v.ndim > 1 else v
        for column, v in columns.items()
    }
    pq.write_table(pa.table(arrays), own.folder / name, compression=None, use_dictionary=False)
    return name


def _ingest(own: Session) -> Iterator[tuple[str, Line]]:
    w, other = own.w, own.service.create_pool("other")
    file = _write(own, "all.parquet", id=w.ids, embedding=w.x)
    runs = own.timed(own.add), own.timed(other.add, w.ids, w.x), own.command("add", "third", file)
    yield "add", Line.of(*runs)
    for name in ("other", "third"):
        own.service.delete_pool(name)
    file = _write(own, "all.parquet", id=w.ids, probabilities=w.p)
    runs = own.timed(own.push), own.timed(own.push)
    yield (
        "push",
        Line.of(
            *runs, own.command("push", "bench", file, "--model", "model", "--if-exists", "replace")
        ),
    )
    own.label()


def _strategies(own: Session) -> Iterator[tuple[str, Line]]:
    for name in own.strategies:
        runs = own.rounds(name, 2)
        # The command line gets a third round.
        picked = np.concatenate([run.result.ids for run in runs])
        own.learn(picked)
        own.push(name)
        flags = ["--size", own.w.batch, "--strategy", name, "--name", name, "--out", f"{name}.csv"]
        yield name, Line.of(*runs, own.command("select", "bench", *flags))
        own.pool.release(own.pool.batch(name).ids)
        own.pool.unlabel(picked)


def _calls(own: Session) -> Iterator[tuple[str, Line]]:
    w, pool, out = own.w, own.pool, ("--out", "out.parquet")
    k, queries = min(1000, len(w.x) // 100), w.x[:: len(w.x) // 1000]
    own.push("bald")
    yield (
        "forgetting",
        Line.of(own.timed(pool.forgetting), None, own.command("forgetting", "bench", *out)),
    )
    own.push()
    for name, call, flags in (
        (
            "search",
            partial(pool.search, queries),
            ["--vectors", _write(own, "q.parquet", embedding=queries), *out],
        ),
        ("pseudo_labels", pool.pseudo_labels, out),
        ("duplicates", partial(pool.duplicates, 0.95), out),
        ("clusters", partial(pool.clusters, k), ["-k", k, *out]),
        ("curate", partial(pool.curate, len(w.x) // 10), ["--size", len(w.x) // 10, *out]),
        *((name, getattr(pool, name), out) for name in ("samples", "labels", "batches", "models")),
        ("status", pool.status, []),
    ):
        first = own.timed(call)
        later = own.timed(call) if first.seconds < 2 or name == "search" else None
        yield name, Line.of(first, later, own.command(name, "bench", *flags))
    yield (
        "map, report",
        Line.of(own.timed(pool.map), own.timed(pool.map), own.command("report", "bench")),
    )

    stream = pool.stream("live", 0.05)
    yield (
        "offer",
        Line.of(*(own.timed(stream.offer, [len(w.x) + n], w.p[n : n + 1]) for n in (0, 1))),
    )
    groups = np.setdiff1d(w.ids, w.labeled)[: 3 * w.batch].reshape(3, -1)
    file = _write(own, "some.parquet", id=groups[2], label=groups[2] % 2)
    for name in ("label", "unlabel", "exclude", "release", "delete"):
        runs = [
            own.timed(getattr(pool, name), ids, *[ids % 2] * (name == "label"))
            for ids in groups[:2]
        ]
        yield name, Line.of(*runs, own.command(name, "bench", file))
    yield "check", Line.of(own.timed(own.service.check), None, own.command("check"))
    backup = own.timed(own.service.backup, own.folder / "copy")
    yield "backup", Line.of(backup, None, own.command("backup", "second"))


def measure(w: Workload, with_peers: bool) -> dict[str, Line]:
    with session(w, filled=False) as own:
        lines = {name: line for part in (_ingest, _strategies, _calls) for name, line in part(own)}
    if with_peers:
        with Peers(w) as peers:
            for name, line in lines.items():
                line.peer = peers.fastest(name, line.first)
    return lines


def run(w: Workload, with_peers: bool) -> dict[int, dict[str, Line]]:
    found = {size: measure(w.cut(size), with_peers) for size in SIZES}
    titles = ("first", "next", "CLI", "GB", "peer")
    header("", *(f"{size:,}: first" if t == "first" else t for size in SIZES for t in titles))
    for name in found[SIZES[0]]:
        lines = [found[size][name] for size in SIZES]
        cells = (
            (own.first, own.next, own.command, f"{own.peak_gb:.2f}", own.peer) for own in lines
        )
        row(f"`{name}`", *(cell for some in cells for cell in some))
    return found
