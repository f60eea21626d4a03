"""What the pool commands share: their flags, their server and their output."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

import shortlist
from shortlist import InvalidInput, Pool, Service
from shortlist.files.cells import ids_for, refuse_damaged_ids
from shortlist.files.labels import protect_labels
from shortlist.files.reading import read_batches, required_column
from shortlist.files.writing import as_json, cell_text, check_writable, records, write_table
from shortlist.inputs import parse_value

Arguments = argparse.Namespace
Flag = tuple[tuple[str, ...], dict[str, Any]]
Handler = Callable[[Service, Arguments], None]

_SHOWN_ROWS, _SHOWN_CHARACTERS = 40, 120
_LINK_FLAGS = ("tls", "ca_cert", "client_cert", "client_key", "encrypted_link")


def flag(*names: str, **settings: Any) -> Flag:
    return names, settings


POOL = flag("pool", help="the pool's name")
OUT = flag("--out", type=Path, metavar="FILE", help="write .csv, .xlsx, .parquet or .jsonl")
ID_COLUMN = flag("--id-column", default="id", metavar="NAME")
MODELS = flag(
    "--model",
    action="append",
    metavar="NAME",
    help="default: the newest; repeat it for a committee",
)
EMBEDDINGS_OF = flag(
    "--model", metavar="NAME", help="read this model's embeddings; default: the pool's own"
)
SEED = flag("--seed", type=int, metavar="N")
WHERE = flag(
    "--where",
    action="append",
    metavar="CONDITION",
    help='such as "year >= 2020" or "lang in en,de"; may be repeated',
)
SCOPE = (WHERE, flag("--among", metavar="FILE", help="only the ids in this file"), ID_COLUMN)


@dataclass(frozen=True)
class Command:
    handler: Handler
    flags: tuple[Flag, ...]
    creates: bool
    """Whether it may make a data folder."""

    def __call__(self, arguments: Arguments) -> None:
        out = arguments.out if OUT in self.flags else None
        if out:
            check_writable(out)  # before anything is charged
        with _service(arguments, self.creates) as service:
            if out and out.exists():
                pool = service.pool(arguments.pool) if POOL in self.flags else None
                if copy := protect_labels(pool, out, arguments.command in ("select", "batch")):
                    say(f"{out} listed labels that the pool no longer has. They are kept in {copy}")
            self.handler(service, arguments)


COMMANDS: dict[str, Command] = {}


def command(*flags: Flag, creates: bool = False) -> Callable[[Handler], Handler]:
    """The function's name is the command's, and its docstring the help."""

    def register(handler: Handler) -> Handler:
        COMMANDS[handler.__name__] = Command(handler, flags, creates)
        return handler

    return register


@contextmanager
def _service(arguments: Arguments, creates: bool) -> Iterator[Service]:
    address = arguments.server or (not arguments.data and os.environ.get("SHORTLIST_SERVER"))
    folder = arguments.data or Path(os.environ.get("SHORTLIST_DATA") or "shortlist-data")
    if not address and not creates and not folder.expanduser().is_dir():
        raise InvalidInput(
            f"there is no data folder {folder}. Pass --data FOLDER or --server ADDRESS."
        )
    link = {name: getattr(arguments, name) for name in _LINK_FLAGS}
    with shortlist.connect(address, **link) if address else shortlist.open(folder) as service:
        yield service


def where(arguments: Arguments) -> list[tuple[str, str, Any]] | None:
    conditions = []
    for text in arguments.where or ():
        parts = re.fullmatch(r"\s*(.+?)\s*(<=|>=|!=|==|=|<|>| not in | in )\s*(.*?)\s*", text)
        if not parts:
            raise InvalidInput(f'--where is {text!r}; expected a condition such as "year >= 2020".')
        field, operator, value = parts[1], parts[2].strip(), parts[3]
        listed = [parse_value(own.strip()) for own in value.strip("[]").split(",")]
        conditions.append(
            (field, operator, listed if operator.endswith("in") else parse_value(value))
        )
    return conditions or None


def scope(pool: Pool, arguments: Arguments) -> dict[str, Any]:
    among = file_ids(pool, [arguments.among], arguments) if arguments.among else None
    return {"where": where(arguments), "among": among}


def file_ids(pool: Pool, sources: list[str], arguments: Arguments) -> pa.Array:
    batches = read_batches(sources, arguments.id_column)
    parts = [
        ids_for(pool, required_column(b, arguments.id_column, "--id-column"))
        for b in batches
        if len(b)
    ]
    ids = pa.concat_arrays(parts) if parts else pa.nulls(0)
    refuse_damaged_ids(pool, ids)
    return ids


def in_flags(text: str) -> str:
    """The server's advice names Python's arguments."""
    return text.replace("overwrite=True", "--overwrite").replace(" set_budget", " set-budget")


def say(text: str) -> None:
    print(in_flags(text), file=sys.stderr)


def done(arguments: Arguments, text: str, **facts: Any) -> None:
    print(as_json(facts) if arguments.json else text)


def remarks(unscored: int, embedding_source: str | None) -> Iterator[str]:
    if embedding_source:
        yield f"the embeddings are those of the model {embedding_source!r}"
    if unscored:
        yield f"{unscored:,} samples were left out, since they lack an array that this reads"


def show(table: pa.Table, arguments: Arguments) -> None:
    """To the file of --out, as JSON, or for people."""
    facts = {key.decode(): text.decode() for key, text in (table.schema.metadata or {}).items()}
    for remark in remarks(int(facts.get("unscored", 0)), facts.get("embedding_source")):
        say(f"Note: {remark}")
    if note := facts.get("note"):
        say(f"Note: {note}")
    if getattr(arguments, "out", None):
        write_table(table, arguments.out)
        done(
            arguments,
            f"Wrote {len(table):,} rows to {arguments.out}",
            rows=len(table),
            out=arguments.out,
        )
    elif arguments.json:
        print(
            "[",
            *(("," if n else "") + as_json(r) for n, r in enumerate(records(table))),
            "]",
            sep="\n",
        )
    else:
        shown = table[:_SHOWN_ROWS] if sys.stdout.isatty() else table
        print_rows([{name: name for name in table.column_names}, *records(shown)])
        if len(shown) < len(table):
            say(f"... and {len(table) - len(shown):,} more rows. Use --out or --json for all.")


def print_rows(rows: list[Mapping[str, Any]]) -> None:
    cells = [[_for_people(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _for_people(value: Any) -> str:
    if hasattr(value, "microsecond"):
        value = value.replace(microsecond=0)
    text = f"{value:.4g}" if isinstance(value, float) else cell_text(value)
    text = "".join(
        own if own.isprintable() else " " for own in text[:_SHOWN_CHARACTERS]
    )  # no escape codes
    return text if len(text) <= _SHOWN_CHARACTERS - 1 else f"{text[:-3]}..."
