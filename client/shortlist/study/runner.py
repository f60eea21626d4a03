"""Runs a study on all cores, and saves each run as it ends so that the study can resume."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import loky
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import shortlist
from shortlist import InvalidInput
from shortlist.inputs import as_array, as_integer, as_labels, check_count, parse_options, user_call
from shortlist.progress import progress
from shortlist.study.classifiers import BY_NAME, Array
from shortlist.study.plots import plot_curves
from shortlist.study.protocol import Choice, Selector, Split, simulate, splits
from shortlist.study.summary import BASELINE, as_markdown, summarise

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


@dataclass(frozen=True)
class Study:
    """The outcome of `run_study`. Printing it gives the summary as a Markdown table.

    Attributes:
        results: A row for each round of each run. - `classifier`, `strategy`, `repeat`, `fold`:
            which run it is - `labels`: how many samples are labeled after the round - `accuracy`:
            on the test rows, from 0 to 1
        summary: A row for each classifier and strategy, with each classifier's best strategy first.
            - `classifier`, `strategy` - `runs`: how many runs it had - `area`: the mean accuracy
            over all rounds and runs - `difference`: that area less random selection's on the same
            splits - `low`, `high`: a 95% interval for the difference, or NaN with only one run -
            `labels_saved`: the share of the labels that is still unspent when the mean accuracy
            first reaches random selection's final one, or NaN if it never does - `worst_round`: the
            lowest difference from random selection in any round, in standard errors
        plots: A PNG file of learning curves for each classifier.
    """

    results: pa.Table
    summary: pa.Table
    plots: list[Path]

    def __str__(self) -> str:
        return as_markdown(self.summary)


@user_call
def run_study(
    x: Any,
    y: Any,
    out: str | os.PathLike[str],
    *,
    strategies: Sequence[str] | Mapping[str, str | Selector] = ("auto", "margin"),
    classifiers: Sequence[Any] | Mapping[str, Any] = ("logistic",),
    rounds: int = 10,
    size: int = 20,
    test: tuple[Any, Any] | None = None,
    folds: int = 5,
    repeats: int = 2,
    random_repeats: int = 0,
    stratify: bool = True,
    seed: int = 0,
    workers: int | None = None,
) -> Study:
    """Simulates labeling with each strategy, and compares each with random selection.

    Every strategy and classifier gets the same splits of the data, so their differences are paired.

    Args:
        x: (n, dimensions), the samples' embeddings.
        y: (n,) labels, all integers or all strings, of two or more classes.
        out: A folder for `results.parquet`, `summary.md` and the plots. Each run is saved there
            as it ends, and a later study reuses the runs that it has in common with this one.
        strategies: Names, each with any options after a colon, as in "cal:neighbours=5". Or a
            mapping from titles of your choice to such names, or to functions of a `Round`. The
            default is "auto" and "margin", and "random" is always added.
        classifiers: Any of "logistic" (the default), "parzen", "gaussian_process" and
            scikit-learn estimators. A mapping gives them titles of your choice.
        rounds: How many rounds a run has, 10 by default.
        size: How many samples a round labels, 20 by default.
        test: `(x, y)` of a test set. By default accuracy is measured by k-fold.
        folds: How many folds, if there is no test set. The default is 5.
        repeats: How often to repeat everything with another seed, 2 by default.
        random_repeats: How often to repeat random selection, if that is more than `repeats`.
        stratify: Whether each fold keeps the classes' shares. True by default.
        seed: The seed that all others derive from, 0 by default.
        workers: How many processes to use, by default one for each core. The results do not
            depend on it.

    Returns:
        Every round's accuracy, a summary, and the paths of the plots.

    Raises:
        InvalidInput: The data is malformed or too small for these rounds or folds, or there is
            no such strategy or classifier.

    Example:
        >>> study = run_study(x, y, "study", strategies=["margin"], rounds=2, folds=2, repeats=1)
        >>> sorted(study.summary["strategy"].to_pylist())
        ['margin', 'random']
    """
    for name, value, least in (
        ("rounds", rounds, 1),
        ("size", size, 1),
        ("folds", folds, 2),
        ("repeats", repeats, 1),
        ("seed", seed, 0),
        ("workers", workers or 1, 1),
    ):
        as_integer(value, name)
        check_count(value, name, least)
    x, y, test_rows = _dataset(x, y, test)
    given = {name: _choice(strategy) for name, strategy in _named(strategies).items()}
    choices = {BASELINE: _choice(BASELINE)} | given
    estimators = _estimators(classifiers)
    try:
        every_split = list(
            splits(y, max(repeats, random_repeats), folds, seed, stratify, test_rows)
        )
    except ValueError as error:
        raise InvalidInput(
            f"cannot make {folds} folds: {error} Use fewer, or no stratification."
        ) from None
    if rounds * size > (smallest := min(len(split.pool) for split in every_split)):
        raise InvalidInput(
            f"{rounds} rounds of {size} need more than the pool's {smallest:,} samples."
        )

    folder, data = Path(out), joblib.hash((x, y))
    runs = {
        (classifier, strategy, split.repeat, split.fold): (split, choice, estimator, rounds, size)
        for classifier, estimator in estimators.items()
        for split in every_split
        for strategy, choice in choices.items()
        if split.repeat < repeats or strategy == BASELINE
    }
    files = {key: folder / "runs" / f"{_digest(data, *run)}.json" for key, run in runs.items()}
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    _run_all(x, y, {file: runs[key] for key, file in files.items() if not file.exists()}, workers)

    results = pa.Table.from_pylist(
        [
            dict(zip(("classifier", "strategy", "repeat", "fold"), key, strict=True))
            | {"labels": step * size, "accuracy": accuracy}
            for key, file in files.items()
            for step, accuracy in enumerate(json.loads(file.read_text()), 1)
        ]
    )
    study = Study(results, summarise(results), plot_curves(results, folder))
    pq.write_table(results, folder / "results.parquet")
    (folder / "summary.md").write_text(f"{study}\n", encoding="utf-8")
    return study


def _dataset(x: Any, y: Any, test: tuple[Any, Any] | None) -> tuple[Array, Array, int]:
    """Joins the samples and any test set, in that order, and numbers the classes from 0.

    The third result is the number of test rows.
    """
    parts = [
        (as_array(a, "x"), as_labels(b, "y")) for a, b in ([(x, y), test] if test else [(x, y)])
    ]
    for vectors, labels in parts:
        if (
            vectors.ndim != 2
            or vectors.shape != (len(labels), parts[0][0].shape[-1])
            or not len(labels)
        ):
            raise InvalidInput(
                f"x has shape {vectors.shape} and y {len(labels):,} labels; "
                "expected one row for each label, of one size throughout."
            )
        if labels.null_count or labels.type != parts[0][1].type or pa.types.is_nested(labels.type):
            raise InvalidInput("y must have one label for every row, all integers or all strings.")
        if not np.isfinite(vectors).all():
            raise InvalidInput(
                f"x has NaN or infinity in row {np.isfinite(vectors).all(1).argmin():,}."
            )
    classes, codes = np.unique(
        np.concatenate([b.to_numpy(False) for _, b in parts]), return_inverse=True
    )
    if len(classes) < 2:
        raise InvalidInput("y has one class; expected two or more.")
    return np.concatenate([a for a, _ in parts]), codes, len(parts[1][0]) if test else 0


def _named(values: Sequence[Any] | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(values, Mapping):
        return values
    listed = values if isinstance(values, list | tuple) else [values]
    return {" ".join(str(value).split()): value for value in listed}


def _estimators(classifiers: Sequence[Any] | Mapping[str, Any]) -> Mapping[str, Any]:
    for choice in _named(classifiers).values() or [None]:
        if not (choice in BY_NAME if isinstance(choice, str) else hasattr(choice, "get_params")):
            raise InvalidInput(
                f"classifier is {choice!r}; expected an estimator or one of {', '.join(BY_NAME)}."
            )
    return _named(classifiers)


def _choice(strategy: str | Selector) -> Choice:
    if callable(strategy):
        return strategy
    name, _, listed = strategy.partition(":")
    return name, parse_options(listed.split(",") if listed else [])


def _digest(data: str, split: Split, choice: Choice, *rest: Any) -> str:
    """A hash of all that a run depends on, so that a changed study reuses only runs still valid."""
    code = cloudpickle.dumps(choice) if callable(choice) else choice
    return str(joblib.hash((data, split, code, rest, version("shortlist"))))


def _run_all(x: Array, y: Array, runs: Mapping[Path, tuple[Any, ...]], workers: int | None) -> None:
    if not runs:
        return
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        progress("study", len(runs), "runs") as advance,
    ):
        np.save(Path(scratch) / "x.npy", x)
        executor = loky.ProcessPoolExecutor(
            min(len(runs), workers or loky.cpu_count()), env=_ONE_THREAD
        )
        try:
            futures = {executor.submit(_run, scratch, y, *run): file for file, run in runs.items()}
            for future in as_completed(futures):
                draft = futures[future].with_suffix(".new")
                draft.write_text(json.dumps(future.result()))
                draft.replace(futures[future])
                advance(1)
        finally:
            executor.shutdown(kill_workers=True)


@cache
def _worker_service(scratch: str) -> shortlist.Service:
    """Each worker process has its own server with one thread, which ends when the worker does."""
    return shortlist.open(Path(scratch) / str(os.getpid()))


def _run(scratch: str, y: Array, *run: Any) -> list[float]:
    x = np.load(Path(scratch) / "x.npy", mmap_mode="r")
    return simulate(_worker_service(scratch), x, y, *run)
