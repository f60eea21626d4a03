"""Other libraries on the same workload, each job in a process of its own, with limits.

They are handed the same probabilities, so they pay for no inference either.
"""

import inspect
import multiprocessing
import os
import resource
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from shortlist_server.config.tuning import tune_process
from workload import Workload

LIMIT_GB = 16
LEAST_SECONDS = float(os.environ.get("PEER_SECONDS", 5))
"""A peer is stopped after this long, or three times our time if that is longer."""

_MODAL = {
    "least_confidence": "uncertainty_sampling",
    "margin": "margin_sampling",
    "entropy": "entropy_sampling",
    "consensus_entropy": "consensus_entropy_sampling",
    "vote_entropy": "vote_entropy_sampling",
    "bald": "max_disagreement_sampling",
}
_ACTIVEML = {
    "random": ("RandomSampling", {}),
    "least_confidence": ("UncertaintySampling", {"method": "least_confident"}),
    "margin": ("UncertaintySampling", {"method": "margin_sampling"}),
    "entropy": ("UncertaintySampling", {"method": "entropy"}),
    "vote_entropy": ("QueryByCommittee", {"method": "vote_entropy"}),
    "variation_ratio": ("QueryByCommittee", {"method": "variation_ratios"}),
    "bald": ("GreedyBALD", {}),
    "batch_bald": ("BatchBALD", {}),
    "k_center": ("CoreSet", {}),
    "typiclust": ("TypiClust", {}),
    "probcover": ("ProbCover", {}),
    "herding": ("MaxHerding", {}),
    "badge": ("Badge", {}),
    "cal": ("ContrastiveAL", {"nearest_neighbors_dict": {"n_neighbors": 10}}),
    "diverse_kmeans": ("Clue", {}),
    "probabilistic_al": ("ProbabilisticAL", {"metric": "rbf"}),
}


def _modal(job: str, w: Workload) -> Callable[[], object]:
    from modAL import disagreement, uncertainty

    free = np.setdiff1d(w.ids, w.labeled)
    if hasattr(uncertainty, _MODAL[job]):
        p = w.p[free]
        model = SimpleNamespace(predict_proba=lambda _: p)
        return partial(getattr(uncertainty, _MODAL[job]), model, free, w.batch)
    p = w.committee[free]

    class Committee:
        classes_ = np.arange(p.shape[2])

        def __len__(self):
            return p.shape[1]

        def __iter__(self):
            return iter(range(len(self)))

        def predict_proba(self, _):
            return p.mean(1)

        def vote(self, _):
            return p.argmax(2)

        def vote_proba(self, _):
            return p

    return partial(getattr(disagreement, _MODAL[job]), Committee(), free, w.batch)


def _activeml(job: str, w: Workload) -> Callable[[], object]:
    from skactiveml import pool
    from skactiveml.base import SkactivemlClassifier

    y = np.full(len(w.x), np.nan)
    y[w.labeled] = w.labels
    free = np.isnan(y)

    def model(p: np.ndarray) -> Any:
        class Stored(SkactivemlClassifier):
            def fit(self, X, y, sample_weight=None):
                return self

            def predict_proba(self, X):
                return p if len(X) == len(y) else p[free if len(X) == free.sum() else ~free]

            def predict(self, X):
                return self.predict_proba(X).argmax(1)

        stored = Stored(classes=np.arange(p.shape[1]))
        stored.classes_ = stored.classes
        return stored

    name, options = _ACTIVEML[job]
    strategy = getattr(pool, name)(**options)
    takes, arguments = inspect.signature(strategy.query).parameters, {}
    if "ensemble" in takes:
        y %= w.committee.shape[2]
        arguments = {
            "ensemble": list(map(model, w.committee.swapaxes(0, 1))),
            "fit_ensemble": False,
        }
    for word in {"clf", "estimator"} & set(takes):
        arguments = {word: model(w.p), f"fit_{word}": False}
    return partial(strategy.query, w.x, y, batch_size=w.batch, **arguments)


def _semhash(job: str, w: Workload) -> Callable[[], object]:
    from semhash import SemHash

    names = [str(row) for row in range(len(w.x))]
    return lambda: SemHash.from_embeddings(w.x, names, model=None).self_deduplicate(0.95)


def _faiss(job: str, w: Workload) -> Callable[[], object]:
    import baselines

    return partial(baselines.kmeans, w)


_LIBRARIES = {
    "modAL": (_MODAL, _modal),
    "activeml": (_ACTIVEML, _activeml),
    "semhash": (["duplicates"], _semhash),
    "FAISS": (["clusters"], _faiss),
}


@dataclass(frozen=True)
class Timing:
    library: str
    seconds: float
    cut_off: str = ""
    """Which limit it passed, if any."""

    def __str__(self) -> str:
        ends = {"time": f">{self.seconds:.0f}", "memory": f">{LIMIT_GB} GB", "error": "failed"}
        return f"{ends.get(self.cut_off, f'{self.seconds:.2g}')} {self.library}"


class Peers:
    def __init__(self, w: Workload) -> None:
        self._folder, self._batch = tempfile.TemporaryDirectory(), w.batch
        for name in ("x", "p", "labeled", "committee"):
            np.save(Path(self._folder.name, name), getattr(w, name))
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(["peers", "skactiveml.pool", "modAL"])

    def __enter__(self) -> "Peers":
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def fastest(self, job: str, ours: float) -> Timing | None:
        best, limit = None, max(LEAST_SECONDS, 3 * ours)
        for library in (name for name, (jobs, _) in _LIBRARIES.items() if job in jobs):
            found = self._time(library, job, limit)
            if best is None or not found.cut_off:
                best, limit = found, found.seconds
        return best

    def _time(self, library: str, job: str, limit: float) -> Timing:
        answer, theirs = self._processes.Pipe()
        arguments = (theirs, library, job, Path(self._folder.name), self._batch, limit)
        process = self._processes.Process(target=_run, args=arguments)
        process.start()
        process.join()
        if process.exitcode == -signal.SIGALRM:
            return Timing(library, limit, "time")
        if process.exitcode:  # its traceback has been printed
            return Timing(library, limit, "error")
        seconds = answer.recv()
        return Timing(library, seconds or limit, "" if seconds else "memory")


def _run(
    answer: Connection, library: str, job: str, folder: Path, batch: int, limit: float
) -> None:
    warnings.simplefilter("ignore")
    tune_process(None, "auto")
    arrays = {path.stem: np.load(path, "r") for path in folder.glob("*.npy")}
    w = Workload(arrays["x"], arrays["p"], arrays["labeled"], batch)
    w.committee = arrays["committee"]
    work = _LIBRARIES[library][1](job, w)
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_GB * 10**9,) * 2)
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    try:
        work()
        seconds = time.perf_counter() - start
    except MemoryError:
        seconds = 0.0
    signal.setitimer(signal.ITIMER_REAL, 0)
    answer.send(seconds)
