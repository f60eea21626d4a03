"""One self-contained HTML page about a pool, for whoever pays for the labels."""

import base64
import contextlib
import hashlib
from collections import Counter
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from shortlist import MissingInput, Pool
from shortlist.files import cell_text, records

__all__ = ["render_report"]

_COLOURS = [
    "#2a6fbb",
    "#e07b00",
    "#2e9e5b",
    "#c93a3a",
    "#8456b8",
    "#8a5a44",
    "#d6619e",
    "#8f9410",
    "#159aa8",
]
_OTHER_COLOUR = "#555c66"
_WIDTH, _HEIGHT, _MARGIN = 900, 560, 12
_FIELD_CHARACTERS, _FIELDS = 300, 12


def render_report(pool: Pool) -> str:
    """The page as HTML: the budget, the batches, each round's classes and a map of the samples."""
    labels, batches = list(records(pool.labels())), list(records(pool.batches()))
    totals = Counter(name for row in labels for name in _classes(row["label"]))
    colours = {
        name: colour for (name, _), colour in zip(totals.most_common(), _COLOURS, strict=False)
    }
    script = files(__name__).joinpath("hover.js").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        files(__name__).joinpath("page.html").read_text("utf-8")
    )
    return template.render(
        name=pool.name,
        status=pool.status(),
        batches=batches,
        classes=[(name, colour, totals[name]) for name, colour in colours.items()],
        other_classes=len(totals) - len(colours),
        other_colour=_OTHER_COLOUR,
        rounds=_rounds(labels, [batch["name"] for batch in batches], colours),
        points=_points(pool, colours),
        width=_WIDTH,
        height=_HEIGHT,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _classes(label: Any) -> list[Any]:
    return label if isinstance(label, list) else [label]


def _rounds(labels: list[dict[str, Any]], batches: list[str], colours: dict[Any, str]) -> list[Any]:
    """For each batch that has labels: its name, and each class's name, colour and count."""
    counts: dict[str | None, Counter[Any]] = {name: Counter() for name in (None, *batches)}
    for row in labels:
        counts.setdefault(row["batch"], Counter()).update(_classes(row["label"]))
    rounds = []
    for batch, tally in counts.items():
        bars = [(name, colour, tally[name]) for name, colour in colours.items() if tally[name]]
        bars += [(name, _OTHER_COLOUR, n) for name, n in tally.most_common() if name not in colours]
        if bars:
            rounds.append((batch or "(not from a batch)", bars))
    return rounds


def _points(pool: Pool, colours: dict[Any, str]) -> list[dict[str, Any]]:
    """The points of the map. Available samples come first, so that the others are drawn on top."""
    mapped = None
    with contextlib.suppress(MissingInput):
        mapped = pool.map()
    if not mapped:
        return []
    x, y = (
        _scaled(mapped[axis].to_numpy(), size) for axis, size in (("x", _WIDTH), ("y", _HEIGHT))
    )
    places = dict(zip(mapped["id"].to_pylist(), zip(x, y, strict=True), strict=True))
    points = [
        {
            "at": places[sample["id"]],
            "state": sample["state"],
            "colour": colours.get(next(iter(_classes(sample["label"])), None), _OTHER_COLOUR),
            "text": "\n".join(
                f"{name}: {cell_text(value)[:_FIELD_CHARACTERS]}"
                for name, value in list(sample.items())[:_FIELDS]
                if value is not None
            ),
        }
        for sample in records(pool.samples(among=mapped["id"]))
    ]
    return sorted(points, key=lambda point: point["state"])


def _scaled(values: Any, size: int) -> list[float]:
    """Positions along one axis. Outliers go on the edge, so that they do not squeeze the rest."""
    low, high = np.quantile(values, [0.002, 0.998])
    share = (
        np.clip((values - low) / (high - low), 0, 1) if high > low else np.full(len(values), 0.5)
    )
    return [round(place, 1) for place in (_MARGIN + share * (size - 2 * _MARGIN)).tolist()]
