"""The tutorial's study through shortlist, beside scikit-activeml's strategies and classifiers.

Usage: tutorial.py OUT. Both sides get the same folds, and one process for each core.
"""

import sys
import time
import warnings
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from skactiveml import pool
from skactiveml.classifier import ParzenWindowClassifier, SklearnClassifier
from sklearn.gaussian_process import GaussianProcessClassifier

from measure import header, row
from shortlist.study import Split, run_tutorial, splits, tutorial_data
from shortlist.study.summary import curves_of

CLASSIFIERS, STRATEGIES = (
    ("parzen", "gaussian_process"),
    ("random", "least_confidence", "probabilistic_al"),
)


def peer_area(classifier: str, strategy: str, split: Split) -> float:
    warnings.simplefilter("ignore")
    x, y = tutorial_data()
    seeded, mean = {"random_state": split.seed}, {"metric_dict": {"gamma": "mean"}}
    if classifier == "parzen":
        model = ParzenWindowClassifier(classes=[0, 1, 2], **mean, **seeded)
    else:
        model = SklearnClassifier(GaussianProcessClassifier(**seeded), classes=[0, 1, 2], **seeded)
    selector = {
        "random": pool.RandomSampling(**seeded),
        "least_confidence": pool.UncertaintySampling("least_confident", **seeded),
        "probabilistic_al": pool.ProbabilisticAL(metric="rbf", **mean, **seeded),
    }[strategy]
    known, accuracies = np.full(len(split.pool), np.nan), []
    model.fit(x[split.pool], known)
    for _ in range(50):
        given = {} if strategy == "random" else {"clf": model, "fit_clf": False}
        asked = selector.query(x[split.pool], known, **given)
        known[asked] = y[split.pool[asked]]
        accuracies.append(model.fit(x[split.pool], known).score(x[split.test], y[split.test]))
    return float(np.mean(accuracies))


def main(out: str) -> None:
    start = time.perf_counter()
    ours = dict(curves_of(run_tutorial(out).results))
    print(f"shortlist: {time.perf_counter() - start:.0f} s")
    folds, start = (
        list(splits(tutorial_data()[1], repeats=10, folds=5, seed=0)),
        time.perf_counter(),
    )
    header("Classifier", "Strategy", "shortlist", "scikit-activeml", "Difference ± standard error")
    for classifier, strategy in product(CLASSIFIERS, STRATEGIES):
        theirs = np.array(Parallel(-1)(delayed(peer_area)(classifier, strategy, f) for f in folds))
        areas = ours[classifier][strategy].accuracy.mean(1)
        gaps = areas - theirs
        difference = f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.3f}"
        row(classifier, strategy, f"{areas.mean():.3f}", f"{theirs.mean():.3f}", difference)
    print(f"\nscikit-activeml: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main(sys.argv[1])
