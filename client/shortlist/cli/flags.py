"""Ways to declare flags, and the flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

Flag = Callable[[Any], object]
"""Adds one or more arguments to an argparse parser or group."""


def flag(*names: str, help: str, **settings: Any) -> Flag:
    """Takes the arguments of argparse's `add_argument`, of which `help` is required."""
    return lambda parser: parser.add_argument(*names, help=help, **settings)


def switch(name: str, help: str, **settings: Any) -> Flag:
    """A flag that takes no value."""
    return flag(name, help=help, action="store_true", **settings)


def repeated(name: str, metavar: str, help: str, **settings: Any) -> Flag:
    """A flag that may be given several times, and collects its values in a list."""
    return flag(name, metavar=metavar, help=f"{help}; may be repeated", action="append", **settings)


def one_of(*flags: Flag, required: bool = False) -> Flag:
    """Flags that cannot be given together."""
    return lambda parser: _add_all(flags, parser.add_mutually_exclusive_group(required=required))


def section(title: str, *flags: Flag) -> Flag:
    """Flags that the help lists under a title."""
    return lambda parser: _add_all(flags, parser.add_argument_group(title))


def _add_all(flags: tuple[Flag, ...], group: Any) -> object:
    return [add_to(group) for add_to in flags]


POOL = flag("pool", help="the pool's name")
_KINDS = "Parquet, Arrow, .npy, .npz, JSON Lines, CSV or .xlsx; a folder or a pattern"
FILES = flag("files", nargs="+", metavar="FILE", help=_KINDS)
OUT = flag("--out", type=Path, metavar="FILE", help="write .csv, .xlsx, .parquet or .jsonl")
ID_COLUMN = flag("--id-column", default="id", metavar="NAME", help="the file's ids (default: id)")
LABEL_COLUMN = flag("--label-column", metavar="NAME", help="the file's labels (default: label)")
MODELS = repeated(
    "--model", "NAME", "the model to read, or proxy to fit one on the labels (default: the newest)"
)
WHERE = repeated("--where", "CONDITION", 'a filter such as "year >= 2020" or "lang in en,de"')
SCOPE = (WHERE, flag("--among", metavar="FILE", help="only the ids in this file"), ID_COLUMN)
JSON = switch("--json", "print JSON, for scripts")
SERVER = one_of(
    flag("--server", metavar="ADDRESS", help="a running server (default: $SHORTLIST_SERVER)"),
    flag("--data", type=Path, metavar="FOLDER", help="default: $SHORTLIST_DATA or shortlist-data"),
)
ENCRYPTION = section(
    "encryption; each is also a variable, such as SHORTLIST_TLS",
    switch("--tls", "TLS, trusting the public authorities", default=None),
    flag("--ca-cert", metavar="FILE", help="TLS, trusting this authority"),
    flag("--client-cert", metavar="FILE", help="your certificate, for mutual TLS"),
    flag("--client-key", metavar="FILE", help="its private key"),
    switch("--encrypted-link", "send the token without TLS, since a tunnel protects it"),
)
