"""The commands, grouped by task, and the parser that gives their help and completion."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from inspect import getdoc

from shortlist.cli.curation import clusters, curate, duplicates, forgetting, pseudo_labels, search
from shortlist.cli.labeling import batch, exclude, label, release, select, set_budget, unlabel
from shortlist.cli.listing import (
    batches,
    labels,
    models,
    pools,
    report,
    samples,
    status,
    strategies,
)
from shortlist.cli.loading import add, create_pool, push
from shortlist.cli.running import demo, serve, study
from shortlist.cli.upkeep import backup, check, delete, delete_model, delete_pool

GROUPS = {
    "Bring data in": (add, push, create_pool),
    "Label": (select, batch, label, release, exclude, unlabel, set_budget),
    "Look": (status, pools, samples, labels, batches, models, strategies, report),
    "Curate": (duplicates, clusters, curate, search, pseudo_labels, forgetting),
    "Remove": (delete, delete_model, delete_pool),
    "Protect": (backup, check),
    "Run": (serve, demo, study),
}


def parse(words: list[str]) -> Namespace:
    """The flags of a command line. Its `run` is the function to call with them."""
    if words[:1] == ["serve"]:  # the server parses its flags itself
        return Namespace(run=serve.run, words=words[1:])
    parser = _build()
    if "_ARGCOMPLETE" in os.environ:  # a shell is asking for completions
        import argcomplete

        argcomplete.autocomplete(parser)
    return parser.parse_args(words)


def _build() -> ArgumentParser:
    parser = ArgumentParser("shortlist", "shortlist [-h] COMMAND ...")
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "`shortlist COMMAND --help` gives a command's flags and an example."
    # argparse cannot group subcommands, so its list is hidden and the description has ours.
    subparsers = parser.add_subparsers(
        prog="shortlist", required=True, metavar="COMMAND", dest="command", help=SUPPRESS
    )
    lines = ["Pick the samples worth labeling, within a budget."]
    for task, commands in GROUPS.items():
        lines.append(f"\n{task}:")
        for command in commands:
            name = command.run.__name__.replace("_", "-")
            about, _, example = (getdoc(command.run) or "").partition("\n\nExample:\n")
            summary = about.partition("\n")[0]
            lines.append(f"  {name:<15}{summary}")
            subparser = subparsers.add_parser(name, help=summary, description=about)
            subparser.formatter_class = RawDescriptionHelpFormatter
            subparser.epilog = f"example:\n{example}"
            subparser.set_defaults(run=command.run)
            for add_to in command.flags:
                add_to(subparser)
    parser.description = "\n".join(lines)
    return parser
