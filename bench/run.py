"""`make bench`: the million-sample workload through the client, beside its baselines.

Usage: run.py CORPORA [PART ...], where the parts are select, baselines, peers and search.
"""

import os
import platform
import sys
import tempfile
from functools import partial
from pathlib import Path

import faiss
import numpy as np

import baselines
import peers
import shortlist
from measure import header, row, server_pid, timed
from workload import BATCH, Workload, load

ALIASES = ("committee_kl", "label_dispersion")
WITH_BASELINE = ("k_center", "badge", "cal", "margin")


def ingest(pool: shortlist.Pool, w: Workload, folder: Path) -> None:
    header("Call", "Seconds", "Server GB", "Write and fsync", "Bare upload", "Speed vs the slower")
    for call, data, work in (
        ("add", w.x, lambda: pool.add(w.ids, w.x)),
        ("push", w.p, lambda: pool.push(w.ids, "model", w.p)),
    ):
        floors = baselines.write_and_fsync(data, folder), baselines.bare_upload(data, folder)
        ours = timed(work, server_pid())
        row(f"`{call}`", ours.seconds, ours.peak_gb, *floors, f"{max(floors) / ours.seconds:.2f}x")
    pool.label(w.labeled, w.labels)


def first_call(pool: shortlist.Pool, w: Workload, strategy: str, **options: object):
    """Pushes again first, so that nothing about the model is cached."""
    pool.push(w.ids, "model", w.p, scores={"sure": w.p.max(1)}, if_exists="replace")
    ours = timed(lambda: pool.select(BATCH, strategy, seed=0, **options), server_pid())
    pool.release(ours.result.ids)
    return ours


def select(
    pool: shortlist.Pool, w: Workload, names: list[str], corpora: Path, parts: list[str]
) -> None:
    header("Strategy", "Seconds", "Server GB", "NumPy", "Faster", "Same picks", "scikit-activeml")
    times = {}
    for name in dict.fromkeys([*WITH_BASELINE, *names]):
        ours, cells = first_call(pool, w, name), [""] * 4
        if name in WITH_BASELINE and "baselines" in parts:
            plain = timed(partial(getattr(baselines, name), w))
            same = "" if name == "badge" else len(np.intersect1d(plain.result, ours.result.ids))
            cells[:3] = plain.seconds, f"{plain.seconds / ours.seconds:.1f}x", same
        if name in WITH_BASELINE and "peers" in parts:
            cells[3] = peers.run(name, corpora)
        times[name] = ours.seconds
        row(f"`{name}`", ours.seconds, ours.peak_gb, *cells)
    for name in ("k_center", "cal"):
        ours = first_call(pool, w, name, backend="faiss")
        row(f'`{name}`, `backend="faiss"`', ours.seconds, ours.peak_gb, *[""] * 4)

    ours = first_call(pool, w, "margin", model="proxy")
    row('`margin`, `model="proxy"`', ours.seconds, ours.peak_gb, *[""] * 4)

    more = np.setdiff1d(w.ids, w.labeled)[::990]
    pool.label(more, w.p[more].argmax(1))
    later = first_call(pool, w, "cal")
    pool.unlabel(more)
    row("`cal`, 1,000 labels later", later.seconds, later.peak_gb, *[""] * 4)
    if "baselines" in parts:
        bare = timed(lambda: baselines.bare_product(w)).seconds
        print(
            f"\nThe bare product takes {bare:.3g} s: `cal` is {bare / times['cal']:.2f} times as "
            f"fast, and {bare / later.seconds:.2f} times in the next round."
        )


def committees(pool: shortlist.Pool, w: Workload, names: list[str]) -> None:
    header("10 members x 10 classes", "Seconds", "Server GB")
    logits = w.committee()
    for name in names:
        pool.push(w.ids, "committee", logits=logits, members=10, if_exists="replace")
        ours = timed(partial(pool.select, BATCH, name, seed=0), server_pid())
        pool.release(ours.result.ids)
        row(f"`{name}`", ours.seconds, ours.peak_gb)


def search(service: shortlist.Service, w: Workload) -> None:
    """Queries are 1,000 rows that are never added. The last 50,000 rows come after the index."""
    header("Space", "Case", "Index", "Seconds", "Server GB", "Recall@10")
    for space, vectors in (("embeddings", w.x), ("gradients", w.gradient_embeddings())):
        pool, queries, ids = service.create_pool(space), vectors[:1000], w.ids[1000:]
        topic = w.p.argmax(1)

        def write(rows, pool=pool, space=space, vectors=vectors, topic=topic):
            own = vectors[rows] if space == "embeddings" else None
            pool.add(rows, own, {"tenth": rows % 10, "topic": topic[rows]})
            if own is None:
                pool.push(rows, "model", gradient_embeddings=vectors[rows], if_exists="append")

        early = ids[:-50_000]
        write(early)
        for case, rows, where in (
            ("first call, with the build", early, None),
            ("next call", early, None),
            ("filter: a random tenth", early[early % 10 == 3], [("tenth", "=", 3)]),
            (
                "filter: 15 of 45 topics",
                early[topic[early] % 3 == 0],
                [("topic", "in", range(0, 45, 3))],
            ),
            ("after 50,000 more", ids, None),
        ):
            if rows is ids:
                write(ids[-50_000:])
            ours = timed(partial(pool.search, queries, space=space, where=where), server_pid())
            truth = rows[faiss.knn(queries, vectors[rows], 10)[1]]
            found = ours.result["id"].to_numpy().reshape(-1, 10)
            recall = (truth[:, :, None] == found[:, None, :]).any(2).mean()
            index = ours.result.schema.metadata[b"index"].decode()
            row(space, case, index, ours.seconds, ours.peak_gb, float(recall))
        service.delete_pool(space)


def main(corpora: Path, parts: list[str]) -> None:
    cpu = Path("/proc/cpuinfo").read_text()
    flags = [flag for flag in ("avx512_bf16", "amx_bf16", "avx512_vnni") if flag in cpu]
    name = cpu.partition("model name")[2].partition("\n")[0].strip("\t :")
    print(f"{name}, {os.cpu_count()} cores, {flags}, Python {platform.python_version()}")
    print("OPENBLAS_CORETYPE:", os.environ.get("OPENBLAS_CORETYPE", "unset"))
    w = load(corpora)
    with tempfile.TemporaryDirectory() as folder:
        if "select" in parts:
            with shortlist.open(Path(folder) / "select") as service:
                pool = service.create_pool("text1m")
                ingest(pool, w, Path(folder))
                strategies = [s for s in service.strategies().values() if s.name not in ALIASES]
                several = [s.name for s in strategies if "committee" in str(s.needs)]
                select(
                    pool, w, [s.name for s in strategies if s.name not in several], corpora, parts
                )
                committees(pool, w, [*several, "suggestive"])
        if "search" in parts:
            with shortlist.open(Path(folder) / "search") as service:
                search(service, w)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["select", "baselines", "peers", "search"])
