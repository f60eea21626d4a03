"""The `shortlist` command. Each subcommand loads its libraries only when it runs."""

import argparse
import os
import sys

from shortlist import ShortlistError
from shortlist.cli import study
from shortlist.program import SERVER_COMMAND


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        os.execv(SERVER_COMMAND[0], [*SERVER_COMMAND, *sys.argv[2:]])  # it reads its own flags
    arguments = _parser().parse_args()
    try:
        arguments.run(arguments)
    except (ShortlistError, OSError) as error:
        sys.exit(f"shortlist: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shortlist", description="Pick the samples worth labeling, within a budget."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help="run the whole loop on handwritten digits").set_defaults(
        run=_demo
    )
    commands.add_parser("serve", help="run a server")
    compare = commands.add_parser("study", help="compare strategies on a labeled dataset")
    compare.set_defaults(run=study.run)
    study.add_arguments(compare)
    return parser


def _demo(arguments: argparse.Namespace) -> None:
    from shortlist.cli.demo import run_demo

    run_demo()
