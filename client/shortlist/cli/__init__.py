"""The `shortlist` command. Each subcommand loads its libraries only when it runs."""

import argparse
import io
import os
import sys
import warnings
from pathlib import Path

from shortlist import ShortlistError
from shortlist.cli import curation, inventory, labeling, loading, study, upkeep
from shortlist.cli.common import COMMANDS, Command, in_flags, say
from shortlist.program import SERVER_COMMAND, require_unix


def main() -> None:
    # A command may also be spelled as its Python call is.
    words = [*(name.replace("_", "-") for name in sys.argv[1:2]), *sys.argv[2:]]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if words[:1] == ["serve"]:
            require_unix()
            os.execv(SERVER_COMMAND[0], [*SERVER_COMMAND, *words[1:]])  # it reads its own flags
        arguments = _parser().parse_args(words)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            arguments.run(arguments)
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (ShortlistError, OSError) as error:
        sys.exit(in_flags(f"shortlist: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shortlist", description="Pick the samples worth labeling, within a budget."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    commands.add_parser("demo", help="run the whole loop on handwritten digits").set_defaults(
        run=_demo
    )
    commands.add_parser("serve", help="run a server")
    compare = commands.add_parser("study", help="compare strategies on a labeled dataset")
    compare.set_defaults(run=study.run)
    study.add_arguments(compare)
    for name, command in sorted(COMMANDS.items(), key=lambda item: _place(item[1])):
        summary, spelled = command.handler.__doc__, name.replace("_", "-")
        own = commands.add_parser(spelled, help=summary, description=summary)
        own.set_defaults(run=command)
        for names, settings in command.flags:
            own.add_argument(*names, **settings)
        own.add_argument("--json", action="store_true", help="print JSON, for scripts")
        server = own.add_mutually_exclusive_group()
        server.add_argument("--server", metavar="ADDRESS", help="default: $SHORTLIST_SERVER")
        server.add_argument(
            "--data",
            type=Path,
            metavar="FOLDER",
            help="default: $SHORTLIST_DATA, or ./shortlist-data",
        )
        link = own.add_argument_group("encryption; each is also a variable, such as SHORTLIST_TLS")
        link.add_argument(
            "--tls", action="store_true", default=None, help="trust public authorities"
        )
        link.add_argument("--ca-cert", metavar="FILE", help="TLS, trusting this authority")
        link.add_argument("--client-cert", metavar="FILE", help="for mutual TLS")
        link.add_argument("--client-key", metavar="FILE", help="for mutual TLS")
        link.add_argument(
            "--encrypted-link", action="store_true", help="a tunnel protects the token"
        )
    return parser


def _place(command: Command) -> int:
    """The help lists commands in the order that a newcomer needs them."""
    return [m.__name__ for m in (loading, labeling, inventory, curation, upkeep)].index(
        command.handler.__module__
    )


def _demo(arguments: argparse.Namespace) -> None:
    from shortlist.cli.demo import run_demo

    run_demo()
