"""How a command is declared, and what it is given when it runs.

A command is a function. Its name is the command's, and its docstring is the help: a summary of one
line, any further text, and then a section "Example:".
"""

import functools
import os
import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

import shortlist
from shortlist import InvalidInput, Pool, Service, files
from shortlist.cli import output
from shortlist.cli.flags import ENCRYPTION, JSON, OUT, POOL, SERVER, Flag
from shortlist.inputs import parse_value

_LINK_FLAGS = ("tls", "ca_cert", "client_cert", "client_key", "encrypted_link")


@dataclass
class Context:
    """The open server and the parsed flags of one run of a command."""

    service: Service
    args: Namespace

    @functools.cached_property
    def pool(self) -> Pool:
        """The pool that the command line names."""
        return self.service.pool(self.args.pool)

    def given(self, *names: str) -> dict[str, Any]:
        """These flags, as keyword arguments for a call."""
        return {name: getattr(self.args, name) for name in names}

    def where(self) -> list[tuple[str, str, Any]] | None:
        return [_condition(text) for text in self.args.where or ()] or None

    def scope(self) -> dict[str, Any]:
        """--where and --among, as keyword arguments for a call."""
        among = self.ids_in_files([self.args.among]) if self.args.among else None
        return {"where": self.where(), "among": among}

    def ids_in(self, rows: pa.RecordBatch) -> pa.Array:
        column = files.required_column(rows, self.args.id_column, "--id-column")
        return files.ids_for(self.pool, column)

    def ids_in_files(self, sources: list[str]) -> pa.Array:
        batches = files.read_batches(sources, self.args.id_column)
        parts = [self.ids_in(rows) for rows in batches if len(rows)]
        ids = pa.concat_arrays(parts) if parts else pa.nulls(0)
        files.refuse_damaged_ids(self.pool, ids)
        return ids

    def done(self, text: str, **facts: Any) -> None:
        """Prints the outcome: `text` for people, or with --json the `facts`."""
        print(files.as_json(facts) if self.args.json else text)

    def show(self, table: pa.Table) -> None:
        """Prints a table's notes. Then writes the table to --out, or else prints it."""
        facts = {key.decode(): text.decode() for key, text in (table.schema.metadata or {}).items()}
        remarks = output.remarks(int(facts.get("unscored", 0)), facts.get("embedding_source"))
        for note in filter(None, [*remarks, facts.get("note")]):
            output.say(f"Note: {note}")
        if out := getattr(self.args, "out", None):
            files.write_table(table, out)
            self.done(f"Wrote {len(table):,} rows to {out}", rows=len(table), out=out)
        elif self.args.json:
            output.print_json(table)
        else:
            output.print_table(table)


@dataclass(frozen=True)
class Command:
    run: Callable[[Namespace], None]
    flags: tuple[Flag, ...]


def standalone(*flags: Flag) -> Callable[[Callable[[Namespace], None]], Command]:
    """Declares a command that calls no server. It is given only its parsed flags."""
    return lambda run: Command(run, flags)


def command(*flags: Flag, creates: bool = False) -> Callable[[Callable[[Context], None]], Command]:
    """Declares a command that calls a server. If `creates`, it may make the data folder."""

    def declare(handler: Callable[[Context], None]) -> Command:
        @functools.wraps(handler)
        def run(args: Namespace) -> None:
            if out := args.out if OUT in flags else None:
                files.check_writable(out)  # before anything is charged
            with _reach_server(args, creates) as service:
                if out and out.exists():
                    _protect_labels(service.pool(args.pool) if POOL in flags else None, args)
                handler(Context(service, args))

        return Command(run, (*flags, JSON, SERVER, ENCRYPTION))

    return declare


def _reach_server(args: Namespace, creates: bool) -> Service:
    if address := args.server or (not args.data and os.environ.get("SHORTLIST_SERVER")):
        return shortlist.connect(address, **{name: getattr(args, name) for name in _LINK_FLAGS})
    folder = args.data or Path(os.environ.get("SHORTLIST_DATA") or "shortlist-data")
    if not creates and not folder.expanduser().is_dir():
        advice = "Pass --data FOLDER or --server ADDRESS."
        raise InvalidInput(f"there is no data folder {folder}. {advice}")
    return shortlist.open(folder)


def _protect_labels(pool: Pool | None, args: Namespace) -> None:
    if copy := files.protect_labels(pool, args.out, strict=args.command in ("select", "batch")):
        output.say(f"{args.out} listed labels that the pool no longer has. They are kept in {copy}")


def _condition(text: str) -> tuple[str, str, Any]:
    parts = re.fullmatch(r"\s*(.+?)\s*(<=|>=|!=|==|=|<|>| not in | in )\s*(.*?)\s*", text)
    if not parts:
        raise InvalidInput(f'--where is {text!r}; expected a condition such as "year >= 2020".')
    field, operator, value = parts[1], parts[2].strip(), parts[3]
    listed = [parse_value(item.strip()) for item in value.strip("[]").split(",")]
    return field, operator, listed if operator.endswith("in") else parse_value(value)
