"""The `shortlist` command."""

import argparse
import os
import sys

from shortlist import ShortlistError
from shortlist.program import SERVER_COMMAND


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="shortlist", description="Pick the samples worth labeling, within a budget."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("demo", help="run the whole loop on handwritten digits")
    commands.add_parser("serve", help="run a server", add_help=False)
    arguments, rest = parser.parse_known_args()
    if arguments.command == "serve":
        os.execv(SERVER_COMMAND[0], [*SERVER_COMMAND, *rest])  # it reads its own flags
    parser.parse_args()

    from shortlist.cli.demo import run_demo

    try:
        run_demo()
    except ShortlistError as error:
        sys.exit(f"shortlist: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
