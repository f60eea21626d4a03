"""Learning curves as pictures."""

import re
from pathlib import Path

import pyarrow as pa
from matplotlib.figure import Figure

from shortlist.study.summary import BASELINE, curves_of


def plot_curves(results: pa.Table, folder: Path) -> list[Path]:
    """Draws a PNG for each classifier: mean accuracy, with a band of one standard deviation."""
    paths: list[Path] = []
    for classifier, curves in curves_of(results):
        figure = Figure((7, 4.2), layout="constrained")
        axes = figure.subplots()
        ranked = sorted(curves, key=lambda name: -curves[name].accuracy.mean())
        others = [name for name in curves if name != BASELINE]
        for strategy in ranked:
            labels, accuracy = curves[strategy].labels, curves[strategy].accuracy
            mean, spread = accuracy.mean(0), accuracy.std(0)
            colour, line = "black", ":"
            if strategy != BASELINE:
                number = others.index(strategy)
                colour, line = f"C{number % 10}", "-" if number < 10 else "--"
            axes.plot(labels, mean, line, color=colour, label=f"{strategy} ({mean.mean():.3f})")
            axes.fill_between(labels, mean - spread, mean + spread, color=colour, alpha=0.12, lw=0)
        axes.set(xlabel="Labels", ylabel="Test accuracy", title=classifier.replace("_", " ")[:80])
        axes.legend(
            title="Strategy (area under the curve)",
            loc="lower right",
            fontsize="small",
            ncols=1 + len(curves) // 9,
        )
        axes.grid(alpha=0.3)
        path = folder / f"{re.sub(r'[^A-Za-z0-9_]+', '-', classifier).strip('-')[:60]}.png"
        paths.append(path.with_stem(f"{path.stem}-{len(paths)}") if path in paths else path)
        figure.savefig(paths[-1], dpi=110)
    return paths
