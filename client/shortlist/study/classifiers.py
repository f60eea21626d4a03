"""The classifiers that a study can name, and fitting any on very few labels."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

Array = NDArray[Any]


class ParzenWindow(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier in which labeled samples vote, and nearer ones count for more.

    A labeled sample's weight is `exp(-gamma * distance**2)`, and a class's probability is its share
    of the total weight. This is the classifier "parzen" of a study.

    Args:
        gamma: How fast the weight falls with distance, 1 by default. `for_pool` chooses one.

    Example:
        >>> ParzenWindow.for_pool(x).fit(x[:30], y[:30]).predict_proba(x).shape
        (400, 3)
    """

    def __init__(self, gamma: float = 1.0) -> None:
        self.gamma = gamma
        """How fast a labeled sample's weight falls with distance."""

    @staticmethod
    def for_pool(x: Array) -> "ParzenWindow":
        """Chooses `gamma` from the data's size and total variance, by the "mean criterion".

        Args:
            x: (n, dimensions): all samples, labeled or not.

        Returns:
            A classifier that is not yet fitted.
        """
        rows, variance = len(x), float(x.var(0, dtype=np.float64).sum())
        return ParzenWindow(
            (rows - 1) * math.log((rows - 1) / 2e-12) / (4 * rows * (variance or 1))
        )

    def fit(self, x: Array, y: Array) -> "ParzenWindow":
        """Remembers the labeled samples, and sets `classes_` to their sorted classes.

        Args:
            x: (n, dimensions).
            y: (n,) labels.

        Returns:
            This classifier.
        """
        self.classes_, self._classes = np.unique(y, return_inverse=True)
        self._x = np.asarray(x, np.float64)
        return self

    def predict_proba(self, x: Array) -> Array:
        """Gives each class's probability. Far from every labeled sample, all are equal.

        Args:
            x: (n, dimensions).

        Returns:
            (n, classes), with the columns in the order of `classes_`.
        """
        kernel = rbf_kernel(np.asarray(x, np.float64), self._x, self.gamma)
        mass = kernel @ np.eye(len(self.classes_))[self._classes]
        mass[~mass.any(1)] = 1
        return np.asarray(mass / mass.sum(1, keepdims=True))

    def predict(self, x: Array) -> Array:
        """Gives each sample's likeliest class.

        Args:
            x: (n, dimensions).

        Returns:
            (n,) labels.
        """
        return np.asarray(self.classes_[self.predict_proba(x).argmax(1)])


BY_NAME: dict[str, Callable[[Array], Any]] = {
    "logistic": lambda x: LogisticRegression(C=30, max_iter=300),
    "parzen": ParzenWindow.for_pool,
    "gaussian_process": lambda x: GaussianProcessClassifier(),
}


def fitted(estimator: Any, x: Array, y: Array, classes: int, seed: int) -> Callable[[Array], Array]:
    """Fits a copy of the estimator, and returns a function from rows to all classes' probabilities.

    Early rounds have too few labels to fit on. With none, every class is equally likely. With
    labels of one class, that class is certain.
    """
    seen, model = np.unique(y), clone(estimator)
    if len(seen) > 1:
        unseeded = [
            k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
        ]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.set_params(**dict.fromkeys(unseeded, seed)).fit(x, y)

    def probabilities(rows: Array) -> Array:
        out = np.full((len(rows), classes), 0 if len(seen) else 1 / classes, np.float32)
        out[:, seen] = _probabilities(model, rows) if len(seen) > 1 else 1
        return out

    return probabilities


def _probabilities(model: Any, x: Array) -> Any:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(x)
    if not hasattr(model, "decision_function"):
        return model.predict(x)[:, None] == model.classes_
    logits = model.decision_function(x)
    logits = np.stack([np.zeros_like(logits), logits], 1) if logits.ndim == 1 else logits
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)
