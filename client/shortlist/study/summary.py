"""Summarises learning curves. `Study.summary` defines the columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.stats import t as student

from shortlist.study.classifiers import Array

BASELINE = "random"


@dataclass(frozen=True)
class Curves:
    """The learning curves of one strategy with one classifier."""

    labels: Array
    """(rounds,): how many labels there are after each round."""
    accuracy: Array
    """(runs, rounds), by repeat and then fold."""
    folds: int


def curves_of(results: pa.Table) -> Iterator[tuple[str, dict[str, Curves]]]:
    """For each classifier, each strategy's curves."""
    columns = {name: results[name].to_numpy() for name in results.column_names}
    for classifier in dict.fromkeys(columns["classifier"]):
        found = {}
        for strategy in dict.fromkeys(columns["strategy"]):
            rows = (columns["classifier"] == classifier) & (columns["strategy"] == strategy)
            labels, fold, repeat, accuracy = (
                columns[n][rows] for n in ("labels", "fold", "repeat", "accuracy")
            )
            steps = np.unique(labels)
            ordered = accuracy[np.lexsort((labels, fold, repeat))].reshape(-1, len(steps))
            found[strategy] = Curves(steps, ordered, len(np.unique(fold)))
        yield classifier, found


def summarise(results: pa.Table) -> pa.Table:
    rows = []
    for classifier, curves in curves_of(results):
        baseline = curves[BASELINE]
        for strategy, runs in sorted(curves.items(), key=lambda item: -item[1].accuracy.mean()):
            gaps = runs.accuracy - baseline.accuracy[: len(runs.accuracy)]
            areas, errors = gaps.mean(1), _standard_error(gaps, runs.folds)
            half_width = student.ppf(0.975, len(gaps) - 1) * _standard_error(areas, runs.folds)
            share = _label_share(runs, float(baseline.accuracy[:, -1].mean()))
            rows.append(
                {
                    "classifier": classifier,
                    "strategy": strategy,
                    "runs": len(gaps),
                    "area": runs.accuracy.mean(),
                    "difference": areas.mean(),
                    "low": areas.mean() - half_width,
                    "high": areas.mean() + half_width,
                    "labels_saved": 0.0 if strategy == BASELINE else 1 - share,
                    "worst_round": (gaps.mean(0) / np.maximum(errors, 1e-12)).min(),
                }
            )
    return pa.Table.from_pylist(rows)


def as_markdown(summary: pa.Table) -> str:
    lines = [("Classifier", "Strategy", "Area", "Against random (95% interval)", "Labels saved")]
    for row in summary.to_pylist():
        interval = "" if np.isnan(row["low"]) else f" ({row['low']:+.3f} to {row['high']:+.3f})"
        saved = (
            "never catches up" if np.isnan(row["labels_saved"]) else f"{row['labels_saved']:.0%}"
        )
        compared = (
            ("", "")
            if row["strategy"] == BASELINE
            else (f"{row['difference']:+.3f}{interval}", saved)
        )
        lines.append((row["classifier"], row["strategy"], f"{row['area']:.3f}", *compared))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    cells = [list(map(str.ljust, line, widths)) for line in lines]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _standard_error(values: Array, folds: int) -> Array:
    """Of the mean over runs, with Nadeau and Bengio's correction for folds that share rows."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    overlap = 1 / (folds - 1) if folds > 1 else 0
    return np.asarray(np.sqrt(values.var(0, ddof=1) * (1 / len(values) + overlap)))


def _label_share(curves: Curves, goal: float) -> float:
    """The share of all labels at which the mean curve first reaches `goal`, or NaN."""
    mean, labels = curves.accuracy.mean(0), curves.labels
    if not (mean >= goal).any():
        return np.nan
    first = int((mean >= goal).argmax())
    crossing = slice(max(0, first - 1), first + 1)
    return float(np.interp(goal, mean[crossing], labels[crossing]) / labels[-1])
