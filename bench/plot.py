"""The picture on the benchmarks page."""

from pathlib import Path

from matplotlib.figure import Figure

from table import Line


def draw(found: dict[int, dict[str, Line]], path: Path) -> None:
    sizes = sorted(found)[-2:]
    largest = found[sizes[-1]]
    names = sorted((n for n in largest if largest[n].peer), key=lambda n: -largest[n].first)
    figure = Figure(figsize=(10, 6), layout="constrained")
    for axes, size in zip(figure.subplots(1, 2, sharex=True, sharey=True), sizes, strict=True):
        lines = [found[size][name] for name in names]
        axes.hlines(
            names, [line.first for line in lines], [line.peer.seconds for line in lines], "0.8"
        )
        axes.plot([line.first for line in lines], names, "o", color="#2a6fbb", label="shortlist")
        for cut_off, marker, label in (
            ("", "o", "the fastest other library"),
            ("time", ">", "stopped at that time"),
            ("memory", "x", "ran out of memory"),
        ):
            peers = {n: line.peer for n, line in zip(names, lines, strict=True)}
            shown = {n: peer.seconds for n, peer in peers.items() if peer.cut_off == cut_off}
            axes.plot(list(shown.values()), list(shown), marker, color="#e07b00", label=label)
        axes.set(xscale="log", xlabel="seconds for the first call", title=f"{size:,} samples")
        axes.grid(axis="x", alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
