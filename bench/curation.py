"""How well curation works, on text1m through the client, beside semhash.

Usage: curation.py CORPORA [SEMHASH_SECONDS]. semhash runs in SEMHASH_PYTHON, or else this Python.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import entropy

import shortlist
from measure import header, row, server_pid, timed
from shortlist_server.config.tuning import tune_process

THRESHOLD, CHECKED = 0.95, 10_000


def twins_left(x: np.ndarray, dropped: np.ndarray) -> str:
    """Of a sample's rows that had a twin, how many are kept with a kept twin. By brute force."""
    kept = np.ones(len(x), bool)
    kept[dropped] = False
    asked = np.random.default_rng(0).choice(len(x), CHECKED, replace=False)
    twins, kept_twins, queries = np.full(CHECKED, -1), np.full(CHECKED, -1), x[asked]
    for start in range(0, len(x), 8192):
        near = queries @ x[start : start + 8192].T >= THRESHOLD
        query, other = np.divmod(np.flatnonzero(near), near.shape[1])
        twins += np.bincount(query, minlength=CHECKED)
        kept_twins += np.bincount(query[kept[start + other]], minlength=CHECKED)
    return f"{((kept_twins > 0) & kept[asked]).sum()} of {(twins > 0).sum()}"


def semhash(x: np.ndarray, folder: Path, limit: float) -> list[object]:
    np.save(folder / "x.npy", x)
    python = os.environ.get("SEMHASH_PYTHON", sys.executable)
    command = [python, Path(__file__).with_name("semhash_peer.py"), folder, str(THRESHOLD)]
    try:
        seconds = float(subprocess.check_output(command, timeout=limit))
    except subprocess.TimeoutExpired:
        return [f"over {limit:g}", "", "", ""]
    dropped = np.load(folder / "dropped.npy")
    return [seconds, "", len(dropped), twins_left(x, dropped)]


def duplicates(service: shortlist.Service, x: np.ndarray, folder: Path, limit: float) -> None:
    header("`duplicates(0.95)`", "Seconds", "Server GB", "Dropped", "Twins left")
    for rows in (x[:100_000], x):
        pool = service.create_pool(str(len(rows)))
        added = timed(lambda pool=pool, rows=rows: pool.add(np.arange(len(rows)), rows))
        ours = timed(lambda pool=pool: pool.duplicates(THRESHOLD), server_pid())
        dropped, kept = (ours.result[name].to_numpy() for name in ("id", "duplicate_of"))
        assert not np.isin(kept, dropped).any()
        assert np.einsum("ij,ij->i", x[dropped], x[kept]).min() >= THRESHOLD - 1e-6
        seconds = f"{ours.seconds:.3g} + {added.seconds:.2g} to add"
        row(
            f"shortlist, {len(rows):,}",
            seconds,
            ours.peak_gb,
            len(dropped),
            twins_left(rows, dropped),
        )
        row(f"semhash, {len(rows):,}", *semhash(rows, folder, limit))


def balance(service: shortlist.Service, corpora: Path) -> None:
    """Each class of fashion keeps 60% as many samples as the last."""
    fashion, rng = np.load(corpora / "fashion.npz"), np.random.default_rng(0)
    rows = np.flatnonzero(rng.random(len(fashion["y"])) < 0.6 ** fashion["y"])
    pool = service.create_pool("long-tailed")
    pool.add(rows, fashion["x"][rows])
    header(f"500 of {len(rows):,}", "Samples of each class", "Entropy, of at most 2.30")
    for name, kept in (
        ("`curate`", pool.curate(500)["id"].to_numpy()),
        ("random", rng.choice(rows, 500, False)),
    ):
        counts = np.bincount(fashion["y"][kept], minlength=10)
        row(name, ", ".join(map(str, counts)), float(entropy(counts)))


def main(corpora: Path, limit: float) -> None:
    tune_process(None, "auto")  # semhash inherits the server's settings
    print("OPENBLAS_CORETYPE:", os.environ.get("OPENBLAS_CORETYPE", "unset"))
    x = np.load(corpora / "text1m.npz")["x"]
    with tempfile.TemporaryDirectory() as folder, shortlist.open(folder) as service:
        balance(service, corpora)
        duplicates(service, x, Path(folder), limit)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 1800)
