"""Every strategy on inputs unlike the standard one, as a multiple of its time there."""

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from measure import header, row
from session import session
from workload import Workload, predicted, softmax, some, unit

_LEAST_SECONDS = 0.05
"""Shorter standard times are mostly the call's own overhead, and count as this."""


def _with_width(w: Workload, width: int) -> Workload:
    torch.manual_seed(0)
    return replace(w, x=unit((torch.from_numpy(w.x) @ torch.randn(384, width)).tanh_()))


def _half_duplicates(w: Workload) -> Workload:
    rows = np.arange(len(w.x))
    rows[1::2] = 2 * np.random.default_rng(0).zipf(1.3, len(rows) // 2) % len(rows)
    return replace(w, x=w.x[rows], p=w.p[rows])


def _tight_clusters(w: Workload) -> Workload:
    """200 of them, with a cosine of 0.99 within each."""
    centres = w.x[np.random.default_rng(0).integers(200, size=len(w.x))]
    return replace(w, x=unit(torch.from_numpy(centres).add_(torch.from_numpy(w.x), alpha=0.1)))


SHAPES: dict[str, Callable[[Workload], Workload]] = {
    "32 dimensions": lambda w: _with_width(w, 32),
    "1,536 dimensions": lambda w: _with_width(w, 1536),
    "2 classes": lambda w: replace(w, p=predicted(w.x, 2)),
    "1,000 classes": lambda w: replace(w, p=predicted(w.x, 1000)),
    "no labels": lambda w: replace(w, labeled=w.labeled[:0]),
    "a fifth labeled": lambda w: replace(w, labeled=some(len(w.x), len(w.x) // 5)),
    "a batch of 1": lambda w: replace(w, batch=1),
    "a batch of a tenth": lambda w: replace(w, batch=len(w.x) // 10),
    "float16": lambda w: replace(w, x=w.x.astype("f2"), p=w.p.astype("f2")),
    "string ids": lambda w: replace(
        w, names=np.array([f"images/{n * 7919:012}.jpg" for n in w.ids], object)
    ),
    "a filter of 1%": lambda w: replace(
        w, metadata={"part": w.ids % 100}, scope={"where": [("part", "=", 7)]}
    ),
    "half duplicates": _half_duplicates,
    "tight clusters": _tight_clusters,
    "nearly certain": lambda w: replace(w, p=softmax(20 * np.log(w.p))),
    "10,000 writes": lambda w: replace(w, writes=10_000),
}


def _cost(name: str, w: Workload, standard: Workload) -> float:
    """How many times the standard work the documented cost predicts; never under 1."""
    batch, labeled = w.batch / standard.batch, len(w.labeled) / len(standard.labeled)
    both = (w.batch + len(w.labeled)) / (standard.batch + len(standard.labeled))
    width, classes = (a.shape[1] / b.shape[1] for a, b in ((w.x, standard.x), (w.p, standard.p)))
    if name in ("least_confidence", "margin", "entropy", "egl", "mal"):
        return max(1, classes, batch)
    distances = {
        "k_center": both,
        "cal": labeled,
        "seals": labeled,
        "probabilistic_al": labeled,
        "typiclust": both,
        **dict.fromkeys(("auto", "herding", "uncertainty_herding", "probcover"), both),
    }.get(name, 0)
    return max(1, batch, width * max(1, distances, batch), classes)


def _first_calls(w: Workload, only: list[str]) -> dict[str, tuple[float, float]]:
    with session(w) as served:
        names = [name for name in only or served.strategies if name != "cal" or len(w.labeled)]
        runs = {name: served.rounds(name, 1)[0] for name in names}
    return {name: (run.seconds, run.peak_gb) for name, run in runs.items()}


def run(standard: Workload) -> None:
    """SHAPES and STRATEGIES, separated by semicolons, narrow it."""
    shapes, only = (
        [n for n in os.environ.get(v, "").split(";") if n] for v in ("SHAPES", "STRATEGIES")
    )
    usual = _first_calls(standard, only)
    header("Shape", "All strategies: seconds", "The three worst: multiple (seconds)", "Most GB")
    for shape in shapes or SHAPES:
        w = SHAPES[shape](standard)
        found = _first_calls(w, only)
        multiples = {
            name: seconds / max(_LEAST_SECONDS, usual[name][0]) / _cost(name, w, standard)
            for name, (seconds, _) in found.items()
        }
        worst = sorted(multiples, key=multiples.__getitem__, reverse=True)[:3]
        largest = max(found, key=lambda name: found[name][1])
        row(
            shape,
            sum(seconds for seconds, _ in found.values()),
            ", ".join(f"`{name}` {multiples[name]:.1f} ({found[name][0]:.2g})" for name in worst),
            f"{found[largest][1]:.2f} `{largest}`",
        )
