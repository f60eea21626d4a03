"""scikit-activeml on the same workload, each job in a process of its own with limits."""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from workload import BATCH, load

LIMIT_SECONDS, LIMIT_GB = 300, 20


def run(job: str, corpora: Path) -> str:
    """A cell of the table."""
    command = [sys.executable, __file__, job, str(corpora)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_SECONDS + 10)
    except subprocess.TimeoutExpired:
        return f"over {LIMIT_SECONDS} s"
    if "MemoryError" in done.stderr:
        return f"over {LIMIT_GB} GB"
    done.check_returncode()
    return done.stdout.strip()


def _main(job: str, corpora: Path) -> None:
    from skactiveml import pool
    from skactiveml.base import SkactivemlClassifier

    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_GB * 10**9,) * 2)
    w = load(corpora)
    y = np.full(len(w.x), np.nan)
    y[w.labeled] = w.labels

    class Stored(SkactivemlClassifier):
        """Looks probabilities up, so that the peer pays for no inference either."""

        def fit(self, X, y, sample_weight=None):
            return self

        def predict_proba(self, X):
            free = np.isnan(y)
            return w.p if len(X) == len(y) else w.p[free if len(X) == free.sum() else ~free]

    model = {"clf": Stored(classes=np.arange(w.p.shape[1])), "fit_clf": False}
    strategy, arguments = {
        "k_center": (pool.CoreSet(), {}),
        "badge": (pool.Badge(), model),
        "cal": (pool.ContrastiveAL(nearest_neighbors_dict={"n_neighbors": 10}), model),
        "margin": (pool.UncertaintySampling("margin_sampling"), model),
    }[job]
    start = time.perf_counter()
    strategy.query(w.x, y, batch_size=BATCH, **arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{time.perf_counter() - start:.3g} ({peak:.0f} GB)")


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
