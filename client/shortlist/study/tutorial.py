"""The study of scikit-activeml's tutorial "Simple Evaluation Study"."""

import os
from typing import Any

from sklearn.datasets import make_blobs

from shortlist.study.classifiers import Array
from shortlist.study.runner import Study, run_study

_PROTOCOL: dict[str, Any] = {
    "strategies": ["least_confidence", "probabilistic_al"],
    "classifiers": ["parzen", "gaussian_process"],
    "rounds": 50,
    "size": 1,
    "folds": 5,
    "repeats": 10,
}


def tutorial_data(seed: int = 0) -> tuple[Array, Array]:
    x, centres = make_blobs(400, 2, centers=30, random_state=seed)
    return x, centres % 3


def run_tutorial(out: str | os.PathLike[str], seed: int = 0, **changes: Any) -> Study:
    """`changes` are arguments of `run_study`."""
    return run_study(*tutorial_data(seed), out, seed=seed, **_PROTOCOL | changes)
