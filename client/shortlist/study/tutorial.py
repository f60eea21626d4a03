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
    """The dataset of `run_tutorial`: 400 points in 30 blobs, each blob of one of 3 classes.

    Args:
        seed: Decides the points, 0 by default.

    Returns:
        The points, of shape (400, 2), and their classes, of shape (400,).
    """
    x, centres = make_blobs(400, 2, centers=30, random_state=seed)
    return x, centres % 3


def run_tutorial(out: str | os.PathLike[str], seed: int = 0, **changes: Any) -> Study:
    """Runs the study of scikit-activeml's tutorial "Simple Evaluation Study".

    It compares "least_confidence" and "probabilistic_al" with random selection, under the
    classifiers "parzen" and "gaussian_process". It has 10 repetitions of 5 folds, and 50 rounds of
    one label, which take a minute or two.

    Args:
        out: A folder for the results, as in `run_study`.
        seed: Decides the data and the splits, 0 by default.
        **changes: Other keyword arguments of `run_study`, in place of the tutorial's.

    Returns:
        Every round's accuracy, a summary, and the paths of the plots.

    Raises:
        InvalidInput: As for `run_study`.
    """
    return run_study(*tutorial_data(seed), out, seed=seed, **_PROTOCOL | changes)
