"""How many labels each strategy saves: ten rounds from none, with logistic regression.

Usage: labels.py CORPORA OUT [DATASET ...]. Finished runs in OUT are reused.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize

from measure import header, row
from shortlist.study import Round, run_study
from shortlist.study.plots import plot_curves
from shortlist.study.summary import summarise

OURS = ["auto", "least_confidence", "margin", "entropy", "k_center", "typiclust", "probcover"]
OURS += ["herding", "badge", "cal", "egl", "diverse_kmeans", "suggestive", "probabilistic_al"]
OURS += ["uncertainty_herding", "cluster_margin", "seals"]
SIZES = {"banking77": 100, "wordnet": 200, "fashion": 100}
HELD_OUT = {"digits": 10, "long-tailed": 100, "two classes": 20, "dirty": 100}
LEADERS = ["auto", "margin", "badge"]
# Elsewhere these take too long.
PEERS = {
    "margin": [*SIZES, "digits"],
    "BADGE": ["fashion", "digits"],
    "TypiClust": ["banking77", "fashion", "digits"],
}
PICTURED = ["random", "auto", "margin", "badge", "entropy", "k_center"]


class Peer:
    """One of scikit-activeml's strategies, given the same probabilities as ours."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, round: Round) -> np.ndarray:
        from skactiveml import pool
        from skactiveml.base import SkactivemlClassifier

        y = np.full(len(round.x), np.nan)
        y[round.labeled] = round.labels

        class Stored(SkactivemlClassifier):
            def fit(self, X, y, sample_weight=None):
                return self

            def predict_proba(self, X):
                return round.probabilities[np.isnan(y)]

        model = {"clf": Stored(classes=np.arange(round.probabilities.shape[1])), "fit_clf": False}
        strategy, arguments = {
            "margin": (pool.UncertaintySampling("margin_sampling"), model),
            "BADGE": (pool.Badge(), model),
            "TypiClust": (pool.TypiClust(), {}),
        }[self.name]
        strategy.set_params(random_state=round.seed)
        return strategy.query(round.x, y, batch_size=round.size, **arguments)


def dataset(corpora: Path, name: str) -> list[np.ndarray]:
    """x, y, x_test and y_test."""
    rng = np.random.default_rng(0)
    if name in SIZES:
        return [np.load(corpora / f"{name}.npz")[key] for key in ("x", "y", "x_test", "y_test")]
    if name == "digits":
        x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
        return [x / 16, y, x_test / 16, y_test]
    if name == "long-tailed":  # each class of fashion has 60% of the samples of the last
        x, y, x_test, y_test = dataset(corpora, "fashion")
        kept, tested = (rng.random(len(labels)) < 0.6**labels for labels in (y, y_test))
        return [x[kept], y[kept], x_test[tested], y_test[tested]]
    if name == "two classes":  # whether a definition is of a person: 9% are
        x, y, x_test, y_test = dataset(corpora, "wordnet")
        return [x, y == 18, x_test, y_test == 18]
    # banking77, with 50 rows copied 100 times each, and 500 of noise with arbitrary labels
    x, y, x_test, y_test = dataset(corpora, "banking77")
    copies = np.repeat(rng.choice(len(x), 50), 100)
    noise = normalize(rng.standard_normal((500, x.shape[1]), "f4"))
    return [
        np.vstack([x, x[copies], noise]),
        np.r_[y, y[copies], rng.choice(y, 500)],
        x_test,
        y_test,
    ]


def study(corpora: Path, out: Path, name: str) -> pa.Table:
    x, y, *test = dataset(corpora, name)
    ours = OURS if name in SIZES else LEADERS
    peers = {
        f"scikit-activeml {peer}": Peer(peer) for peer, where in PEERS.items() if name in where
    }
    strategies, size = dict(zip(ours, ours, strict=True)) | peers, (SIZES | HELD_OUT)[name]
    seeds = {"repeats": 10, "random_repeats": 20}
    return run_study(x, y, out / name, test=test, strategies=strategies, size=size, **seeds).results


def cell(result: dict | None) -> str:
    if result is None:
        return ""
    share = "never" if np.isnan(result["labels_saved"]) else f"{1 - result['labels_saved']:.2f}"
    below = " †" if result["worst_round"] < -2 else ""
    reach = result["high"] - result["difference"]
    return f"{share} ({100 * result['difference']:+.1f} ± {100 * reach:.1f}){below}"


def main(corpora: Path, out: Path, names: list[str]) -> None:
    if not (corpora / "banking77.npz").exists():
        print("banking77 has not been built, so it and its dirty form are left out.")
        names = [name for name in names if name not in ("banking77", "dirty")]
    studies = {name: study(corpora, out, name) for name in names}
    for group in ([n for n in names if n in SIZES], [n for n in names if n in HELD_OUT]):
        tables = [
            {r["strategy"]: r for r in summarise(studies[name]).to_pylist()} for name in group
        ]
        if tables:
            header("Strategy", *group)
            row("random: area", *(f"{100 * table.pop('random')['area']:.1f}" for table in tables))
            for strategy in dict.fromkeys(name for table in tables for name in table):
                row(strategy, *(cell(table.get(strategy)) for table in tables))
    if "banking77" in studies:
        plot_curves(studies["banking77"].filter(pc.field("strategy").isin(PICTURED)), out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or [*SIZES, *HELD_OUT])
