"""The standard workload: text1m, 45 classes, 10,000 random labels, a batch of 1,000."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

ROWS = 1_000_000
MEMBERS = 10


@dataclass
class Workload:
    x: np.ndarray
    p: np.ndarray
    labeled: np.ndarray
    batch: int = 1000
    names: np.ndarray | None = None
    """String ids, in place of positions."""
    metadata: dict[str, np.ndarray] | None = None
    scope: dict[str, Any] = field(default_factory=dict)
    writes: int = 1

    @property
    def ids(self) -> np.ndarray:
        return np.arange(len(self.x)) if self.names is None else self.names

    @property
    def labels(self) -> np.ndarray:
        return self.p[self.labeled].argmax(1)

    def cut(self, rows: int) -> "Workload":
        """A random part, with 1% labeled. Of a mere thousand, 50 are labeled and 10 picked."""
        if rows == len(self.x):
            return self
        kept = some(len(self.x), rows)
        labeled, batch = some(rows, max(50, rows // 100)), min(self.batch, rows // 100)
        return replace(self, x=self.x[kept], p=self.p[kept], labeled=labeled, batch=batch)

    @cached_property
    def committee(self) -> np.ndarray:
        """Linear heads over 10 classes, which share most of their weights."""
        rng, shape = np.random.default_rng(0), (self.x.shape[1], MEMBERS, 10)
        shared = rng.standard_normal((shape[0], 1, 10), "f4")
        weights = 2 * shared + rng.standard_normal(shape, "f4")
        return softmax(
            (self.x.astype("f4", copy=False) @ weights.reshape(shape[0], -1)).reshape(
                -1, *shape[1:]
            )
        )

    def gradient_embeddings(self, dimensions: int = 128) -> np.ndarray:
        """A random projection of the last layer's gradients."""
        rng, residuals = np.random.default_rng(0), self.p.copy()
        residuals[self.ids, self.p.argmax(1)] -= 1
        left, right = (
            a @ rng.standard_normal((a.shape[1], dimensions), "f4") for a in (residuals, self.x)
        )
        return left * right / np.float32(np.sqrt(dimensions))


def some(rows: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def softmax(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits).softmax(-1).numpy()


def unit(x: torch.Tensor) -> np.ndarray:
    return x.div_(x.norm(dim=1, keepdim=True)).numpy()


def predicted(x: np.ndarray, classes: int) -> np.ndarray:
    """By a random linear head."""
    return softmax(
        x @ (2.5 * np.random.default_rng(0).standard_normal((x.shape[1], classes), "f4"))
    )


def load(corpora: Path) -> Workload:
    x, cached = np.load(corpora / "text1m.npz")["x"], corpora / "text1m-probabilities.npy"
    if not cached.exists():
        from sklearn.linear_model import LogisticRegression

        wordnet = np.load(corpora / "wordnet.npz")
        model = LogisticRegression(C=30, max_iter=300).fit(wordnet["x"], wordnet["y"])
        np.save(cached, model.predict_proba(x).astype(np.float32))
    return Workload(x, np.load(cached), some(len(x), len(x) // 100))


def generated() -> Workload:
    """Of the same size, for a machine without the corpora: 2,000 loose clusters on the sphere."""
    torch.manual_seed(0)
    x = torch.randn(ROWS, 384).add_(torch.randn(2000, 384)[torch.randint(2000, (ROWS,))])
    x = unit(x.mul_(torch.arange(1, 385) ** -0.35))
    return Workload(x, predicted(x, 45), some(ROWS, ROWS // 100))
