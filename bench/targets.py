"""Each job beside careful NumPy, plain FAISS or the machine's floor, with our aim."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import baselines
from measure import header, row, timed
from session import session
from table import Line
from workload import Workload


def _line(job: str, ours: float, baseline: str, theirs: float, aim: float, note: str = "") -> None:
    verdict = "met" if theirs / ours >= aim else "**missed**"
    row(job, ours, baseline, theirs, f"{theirs / ours:.3g}", f"{aim:.3g}", f"{verdict}{note}")


def _median(work: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def _selection(w: Workload, table: dict[str, Line]) -> None:
    with session(w, filled=False) as served:
        # The disk's speed swings widely, so each figure is the median of three, taken in turn.
        writes, uploads, adds = [], [], []
        for _ in range(3):
            writes.append(baselines.write_and_fsync(w.x, served.folder))
            uploads.append(baselines.bare_upload(w.x, served.folder))
            adds.append(served.timed(served.service.create_pool("trial").add, w.ids, w.x).seconds)
            served.service.delete_pool("trial")
        floor, added = float(max(np.median(writes), np.median(uploads))), float(np.median(adds))
        served.add()
        _line("`add`", added, "write and fsync, or a bare upload if slower", floor, 0.8)
        _line(
            "`push`",
            served.timed(served.push).seconds,
            "a tenth of `add`, plus 0.5",
            added / 10 + 0.5,
            1,
        )
        served.label()

        for name, aim in (("badge", 150), ("k_center", 30)):
            (ours,), plain = served.rounds(name, 1), timed(partial(getattr(baselines, name), w))
            same = np.isin(ours.result.ids, plain.result).sum()
            note = "" if name == "badge" else f"; {same:,} picks the same"
            _line(f"`{name}`", ours.seconds, "careful NumPy", plain.seconds, aim, note)
        for name in ("margin", "entropy", "egl"):
            _line(
                f"`{name}`",
                served.rounds(name, 1)[0].seconds,
                "NumPy's k-center",
                plain.seconds,
                300,
            )
        if others := {name: table[name].first for name in served.strategies if name in table}:
            name = max(others, key=others.__getitem__)
            _line(
                f"The slowest strategy, `{name}`",
                others[name],
                "NumPy's k-center",
                plain.seconds,
                3,
            )

        (first, later), bare = served.rounds("cal", 2), timed(partial(baselines.bare_product, w))
        same = np.isin(first.result.ids, baselines.cal(w)).sum()
        _line(
            "`cal`",
            first.seconds,
            "the bare product",
            bare.seconds,
            2,
            f"; {same:,} picks the same",
        )
        _line("`cal`, next round", later.seconds, "the bare product", bare.seconds, 6)

        ours, plain = served.timed(served.pool.clusters, 1000), timed(partial(baselines.kmeans, w))
        inertias = (
            baselines.inertia(w, np.asarray(g)) for g in (ours.result["cluster"], plain.result)
        )
        note = f"; inertia {next(inertias) / next(inertias) - 1:+.1%}"
        _line("`clusters(1000)`", ours.seconds, "`faiss.Kmeans`", plain.seconds, 2, note)

    # The server then has neither bfloat16 nor int8 products.
    with session(w, ONEDNN_MAX_CPU_ISA="AVX512_CORE") as served:
        _line(
            "`cal`, float32 only",
            served.rounds("cal", 1)[0].seconds,
            "the bare product",
            bare.seconds,
            0.8,
        )


def _search(w: Workload) -> None:
    queries, rest = w.x[:1000], w.x[1000:]
    truth = baselines.true_neighbours(rest, queries)
    with session(w, filled=False) as served:
        served.pool.add(np.arange(len(rest)), rest)
        served.pool.search(queries)
        ours = served.timed(served.pool.search, queries)
    recall = baselines.recall(truth, ours.result["id"].to_numpy())
    theirs = baselines.ivf_at_recall(rest, queries, truth, 0.95)
    _line(
        "`search`",
        ours.seconds,
        "`IndexIVFFlat` at recall 0.95",
        theirs,
        1 / 1.2,
        f"; recall {recall:.3f}",
    )


def _small_calls(w: Workload) -> None:
    def started(*words: object) -> float:
        return _median(
            lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True), 9
        )

    with session(w.cut(1000)) as served, baselines.empty_calls(served.folder) as (call, fsync):
        served.push()
        floor, stream = _median(call, 300) + _median(fsync, 300), served.pool.stream("live", 0.05)
        ids, name = iter(range(1000, 2000)), "an empty call plus one fsync"
        _line(
            "One pick of 1,000",
            _median(lambda: served.pool.select(1, "margin"), 300),
            name,
            floor,
            1 / 3,
        )
        offer = _median(lambda: stream.offer([n := next(ids)], w.p[n : n + 1]), 300)
        _line("One `offer`", offer, name, floor, 1 / 3)

        floor, name = started("-c", "import grpc, numpy, pyarrow"), "importing grpc, numpy, pyarrow"
        _line("`shortlist --help`", started("-m", "shortlist", "--help"), name, floor, 0.5)
        address = f"unix:{(served.folder / 'data/address').read_text()}/rpc"
        status = started("-m", "shortlist", "status", "bench", "--server", address)
        _line("`shortlist status`", status, name, floor, 0.5)


def run(w: Workload, table: dict[str, Line]) -> None:
    """`table` has the lines at a million samples, if this run measured them."""
    header("Job", "Seconds", "Baseline", "Seconds", "Speed", "Aim", "")
    _selection(w, table)
    _search(w)
    _small_calls(w)
