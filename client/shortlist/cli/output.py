"""What commands print: results on standard output, and notes on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from shortlist.files import as_json, cell_text, records

_SHOWN_ROWS, _SHOWN_CHARACTERS = 40, 120


def in_flags(text: str) -> str:
    """Rewrites advice that names Python's arguments so that it names flags and commands."""
    return text.replace("overwrite=True", "--overwrite").replace(" set_budget", " set-budget")


def say(text: str) -> None:
    print(in_flags(text), file=sys.stderr)


def remarks(unscored: int, embedding_source: str | None) -> Iterator[str]:
    if embedding_source:
        yield f"the embeddings are those of the model {embedding_source!r}"
    if unscored:
        yield f"{unscored:,} samples were left out, since they lack an array that this reads"


def print_json(table: pa.Table) -> None:
    lines = (("," if number else "") + as_json(row) for number, row in enumerate(records(table)))
    print("[", *lines, "]", sep="\n")


def print_table(table: pa.Table) -> None:
    """A terminal gets only the first rows."""
    shown = table[:_SHOWN_ROWS] if sys.stdout.isatty() else table
    print_aligned([table.column_names, *(row.values() for row in records(shown))])
    if len(shown) < len(table):
        say(f"... and {len(table) - len(shown):,} more rows. Use --out or --json for all.")


def print_aligned(rows: Iterable[Iterable[Any]]) -> None:
    cells = [[_for_people(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _for_people(value: Any) -> str:
    if hasattr(value, "microsecond"):
        value = value.replace(microsecond=0)
    text = f"{value:.4g}" if isinstance(value, float) else cell_text(value)
    # Metadata could hold escape codes, which a terminal would obey.
    text = "".join(char if char.isprintable() else " " for char in text[:_SHOWN_CHARACTERS])
    return text if len(text) < _SHOWN_CHARACTERS else f"{text[:-3]}..."
