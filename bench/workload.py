"""The standard workload: text1m, 45 classes, 10,000 random labels, a batch of 1,000."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

BATCH = 1000
LABELED = 10_000


@dataclass
class Workload:
    x: np.ndarray
    p: np.ndarray
    labeled: np.ndarray

    @property
    def ids(self) -> np.ndarray:
        return np.arange(len(self.x))

    @property
    def labels(self) -> np.ndarray:
        return self.p[self.labeled].argmax(1)

    def committee(self, members: int = 10, classes: int = 10) -> np.ndarray:
        """Logits of linear heads that share most of their weights."""
        rng, shape = np.random.default_rng(0), (self.x.shape[1], members, classes)
        weights = 2 * rng.standard_normal((shape[0], 1, classes), "f4") + rng.standard_normal(
            shape, "f4"
        )
        return (self.x @ weights.reshape(shape[0], -1)).reshape(-1, members, classes)

    def gradient_embeddings(self, dimensions: int = 128) -> np.ndarray:
        """A random projection of the last layer's gradients."""
        rng, residuals = np.random.default_rng(0), self.p.copy()
        residuals[self.ids, self.p.argmax(1)] -= 1
        left, right = (
            a @ rng.standard_normal((a.shape[1], dimensions), "f4") for a in (residuals, self.x)
        )
        return left * right / np.float32(np.sqrt(dimensions))


def load(corpora: Path) -> Workload:
    x, cached = np.load(corpora / "text1m.npz")["x"], corpora / "text1m-probabilities.npy"
    if not cached.exists():
        wordnet = np.load(corpora / "wordnet.npz")
        model = LogisticRegression(C=30, max_iter=300).fit(wordnet["x"], wordnet["y"])
        np.save(cached, model.predict_proba(x).astype(np.float32))
    labeled = np.sort(np.random.default_rng(0).choice(len(x), LABELED, replace=False))
    return Workload(x, np.load(cached), labeled)
