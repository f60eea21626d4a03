"""One simulated run: its split of the dataset, and the loop that selects, labels and refits."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from shortlist import Service
from shortlist.study.classifiers import BY_NAME, Array, fitted

_BAGGED_MEMBERS = 5


@dataclass(frozen=True)
class Split:
    """One division of a dataset into a pool to label and a test set, from `splits`.

    Attributes:
        repeat: The repetition's number, from 0.
        fold: The fold's number within that repetition, from 0.
        pool: The positions of the rows that may be labeled. They are shuffled, since some
            strategies give a tie to the sample that was added first.
        test: The positions of the rows on which accuracy is measured.
        seed: The seed of the classifier, and the source of each round's seed.
    """

    repeat: int
    fold: int
    pool: Array
    test: Array
    seed: int


@dataclass(frozen=True)
class Round:
    """What a strategy that you write as a function is given in each round.

    The function returns the positions in `x` of `size` samples that are not yet labeled.

    Example:
        ```python
        def least_confident(round):
            confidence = round.probabilities.max(1)
            confidence[round.labeled] = 2
            return confidence.argsort()[: round.size]


        run_study(x, y, "study", strategies={"mine": least_confident})
        ```

    Attributes:
        x: (n, dimensions): every sample of this run's pool, labeled or not.
        labeled: The positions in `x` of the samples labeled so far. It is empty in the first round.
        labels: The class of each of those, numbered from 0 in the sorted order of the labels.
        probabilities: (n, classes), from the classifier as fitted on those labels.
        size: How many samples to pick.
        seed: A seed for this round's random choices.
    """

    x: Array
    labeled: Array
    labels: Array
    probabilities: Array
    size: int
    seed: int


Selector = Callable[[Round], Any]
Choice = tuple[str, Mapping[str, Any]] | Selector
"""A strategy's name with its options, or a function that selects."""


def splits(
    y: Array, repeats: int, folds: int, seed: int, stratify: bool = True, test_rows: int = 0
) -> Iterator[Split]:
    """The splits that `run_study` uses, so that you can run another library on the same ones.

    Args:
        y: (n,) labels, with those of any test set last.
        repeats: How many times to shuffle and split.
        folds: How many folds each repetition has.
        seed: The seed that the shuffles and each split's seed derive from.
        stratify: Whether each fold keeps the classes' shares. True by default.
        test_rows: If above 0, that many rows at the end are the test set, and each repetition
            has one split in place of folds.

    Yields:
        Each split, by repetition and then by fold.

    Raises:
        ValueError: There are too few samples for that many folds.

    Example:
        >>> [(len(split.pool), len(split.test)) for split in splits(y, 1, folds=2, seed=0)]
        [(200, 200), (200, 200)]
    """
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        if test_rows:
            parts = [np.split(np.arange(len(y)), [len(y) - test_rows])]
        else:
            kind = StratifiedKFold if stratify else KFold
            parts = kind(folds, shuffle=True, random_state=int(rng.integers(1 << 31))).split(y, y)
        for fold, (pool, test) in enumerate(parts):
            yield Split(repeat, fold, rng.permutation(pool), test, int(rng.integers(1 << 31)))


def simulate(
    service: Service,
    x: Array,
    y: Array,
    split: Split,
    choice: Choice,
    classifier: Any,
    rounds: int,
    size: int,
) -> list[float]:
    """Test accuracy after each round. Classes in `y` are 0, 1, ..."""
    classes, rng = int(y.max()) + 1, np.random.default_rng(split.seed)
    pool_x, pool_y, test_x = x[split.pool], y[split.pool], x[split.test]
    estimator = BY_NAME[classifier](pool_x) if isinstance(classifier, str) else classifier

    def fit(rows: Array) -> Callable[[Array], Array]:
        return fitted(estimator, pool_x[rows], pool_y[rows], classes, split.seed)

    labeled, accuracies = np.zeros(0, np.int64), []
    predict = fit(labeled)
    with _selecting(service, choice, pool_x, pool_y, fit) as select:
        for seed in rng.integers(1 << 31, size=rounds).tolist():
            labeled = np.concatenate([labeled, select(labeled, predict, size, seed)])
            predict = fit(labeled)
            accuracies.append(float((predict(test_x).argmax(1) == y[split.test]).mean()))
    return accuracies


@contextmanager
def _selecting(
    service: Service, choice: Choice, x: Array, y: Array, fit: Callable[[Array], Any]
) -> Iterator[Callable[[Array, Any, int, int], Any]]:
    """Yields `select(labeled, predict, size, seed)`, which returns the next rows to label.

    A named strategy gets a pool on the server, which is deleted afterwards.
    """
    if callable(choice):
        yield lambda rows, predict, size, seed: choice(
            Round(x, rows, y[rows], predict(x), size, seed)
        )
        return
    (name, options), ids = choice, np.arange(len(x))
    described = service.strategies().get(name)  # `select` refuses an unknown one, with advice
    needs = " ".join(described.needs if described else ())
    reads_model = (
        name == "auto" or "probabilities" in needs or "gradient" in needs or "space" in options
    )
    pool = service.create_pool(uuid.uuid4().hex)
    pool.add(ids, None if name == "random" else x)

    def select(labeled: Array, predict: Any, size: int, seed: int) -> Array:
        if "committee" in needs:
            draws = np.random.default_rng(seed).integers(
                max(1, len(labeled)), size=(_BAGGED_MEMBERS, len(labeled))
            )
            bagged = np.stack([fit(labeled[draw])(x) for draw in draws], 1)
            pool.push(ids, "model", bagged, members=_BAGGED_MEMBERS, if_exists="replace")
        elif reads_model and (len(labeled) or name != "auto"):
            pool.push(ids, "model", predict(x), if_exists="replace")
        if (
            not len(labeled)
            and (name == "cal" or options.get("model") == "proxy")
            and name != "auto"
        ):
            batch = pool.select(size, "random", seed=seed)  # these cannot start without labels
        else:
            batch = pool.select(size, name, seed=seed, **options)
        pool.label(batch.ids, y[batch.ids])
        return batch.ids

    try:
        yield select
    finally:
        service.delete_pool(pool.name)
