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


def _write(served: Session, name: str, **columns: np.ndarray) -> str:
    arrays = {
        column: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) if v.ndim > 1 else v
        for column, v in columns.items()
    }
    pq.write_table(pa.table(arrays), served.folder / name, compression=None, use_dictionary=False)
    return name


def _ingest(served: Session) -> Iterator[tuple[str, Line]]:
    w, other = served.w, served.service.create_pool("other")
    file = _write(served, "all.parquet", id=w.ids, embedding=w.x)
    runs = (
        served.timed(served.add),
        served.timed(other.add, w.ids, w.x),
        served.command("add", "third", file),
    )
    yield "add", Line.of(*runs)
    for name in ("other", "third"):
        served.service.delete_pool(name)
    file = _write(served, "all.parquet", id=w.ids, probabilities=w.p)
    runs = served.timed(served.push), served.timed(served.push)
    yield (
        "push",
        Line.of(
            *runs,
            served.command("push", "bench", file, "--model", "model", "--if-exists", "replace"),
        ),
    )
    served.label()


def _strategies(served: Session) -> Iterator[tuple[str, Line]]:
    for name in served.strategies:
        runs = served.rounds(name, 2)
        # The command line gets a third round.
        picked = np.concatenate([run.result.ids for run in runs])
        served.learn(picked)
        served.push(name)
        flags = [
            "--size",
            served.w.batch,
            "--strategy",
            name,
            "--name",
            name,
            "--out",
            f"{name}.csv",
        ]
        yield name, Line.of(*runs, served.command("select", "bench", *flags))
        served.pool.release(served.pool.batch(name).ids)
        served.pool.unlabel(picked)


def _calls(served: Session) -> Iterator[tuple[str, Line]]:
    w, pool, out = served.w, served.pool, ("--out", "out.parquet")
    k, queries = min(1000, len(w.x) // 100), w.x[:: len(w.x) // 1000]
    served.push("bald")
    yield (
        "forgetting",
        Line.of(served.timed(pool.forgetting), None, served.command("forgetting", "bench", *out)),
    )
    served.push()
    for name, call, flags in (
        (
            "search",
            partial(pool.search, queries),
            ["--vectors", _write(served, "q.parquet", embedding=queries), *out],
        ),
        ("pseudo_labels", pool.pseudo_labels, out),
        ("duplicates", partial(pool.duplicates, 0.95), out),
        ("clusters", partial(pool.clusters, k), ["-k", k, *out]),
        ("curate", partial(pool.curate, len(w.x) // 10), ["--size", len(w.x) // 10, *out]),
        *((name, getattr(pool, name), out) for name in ("samples", "labels", "batches", "models")),
        ("status", pool.status, []),
    ):
        first = served.timed(call)
        later = served.timed(call) if first.seconds < 2 or name == "search" else None
        yield name, Line.of(first, later, served.command(name, "bench", *flags))
    yield (
        "map, report",
        Line.of(served.timed(pool.map), served.timed(pool.map), served.command("report", "bench")),
    )

    stream = pool.stream("live", 0.05)
    yield (
        "offer",
        Line.of(*(served.timed(stream.offer, [len(w.x) + n], w.p[n : n + 1]) for n in (0, 1))),
    )
    groups = np.setdiff1d(w.ids, w.labeled)[: 3 * w.batch].reshape(3, -1)
    file = _write(served, "some.parquet", id=groups[2], label=groups[2] % 2)
    for name in ("label", "unlabel", "exclude", "release", "delete"):
        runs = [
            served.timed(getattr(pool, name), ids, *[ids % 2] * (name == "label"))
            for ids in groups[:2]
        ]
        yield name, Line.of(*runs, served.command(name, "bench", file))
    yield "check", Line.of(served.timed(served.service.check), None, served.command("check"))
    backup = served.timed(served.service.backup, served.folder / "copy")
    yield "backup", Line.of(backup, None, served.command("backup", "second"))


def measure(w: Workload, with_peers: bool) -> dict[str, Line]:
    with session(w, filled=False) as served:
        lines = {
            name: line for part in (_ingest, _strategies, _calls) for name, line in part(served)
        }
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
            (line.first, line.next, line.command, f"{line.peak_gb:.2f}", line.peer)
            for line in lines
        )
        row(f"`{name}`", *(cell for some in cells for cell in some))
    return found
