"""The commands that remove data, and those that protect it."""

import sys
from pathlib import Path

from shortlist import InvalidInput
from shortlist.cli.context import Context, command
from shortlist.cli.flags import POOL, flag, switch
from shortlist.cli.labeling import change_samples, sample_flags


@command(*sample_flags("was the last to hand out"))
def delete(context: Context) -> None:
    """remove samples and their labels

    Example:
      shortlist delete tickets --ids 17 42
    """
    change_samples(context, context.pool.delete, "Deleted")


@command(POOL, flag("model", help="the model's name"))
def delete_model(context: Context) -> None:
    """remove a model

    Example:
      shortlist delete-model tickets round-1
    """
    context.pool.delete_model(context.args.model)
    context.done(f"Deleted the model {context.args.model}", deleted=context.args.model)


@command(POOL, switch("--yes", "go on even if it has labeled or excluded samples"))
def delete_pool(context: Context) -> None:
    """remove a pool with its samples and labels

    Example:
      shortlist delete-pool tickets
    """
    counts = context.pool.status()
    if (counts.labeled or counts.excluded) and not context.args.yes:
        raise InvalidInput("the pool may hold labels, which would be lost. Pass --yes to go on.")
    context.service.delete_pool(context.args.pool)
    context.done(f"Deleted the pool {context.args.pool}", deleted=context.args.pool)


@command(flag("folder", type=Path, help="a new folder on this machine"))
def backup(context: Context) -> None:
    """copy a live server's data into a new data folder

    To restore, serve that folder.

    Example:
      shortlist backup backups/monday --server localhost:50051
    """
    folder = context.args.folder
    size = context.service.backup(folder)
    text = f"Wrote {size / 1e6:,.1f} MB to {folder}. To restore, serve that folder."
    context.done(text, bytes=size, folder=folder)


@command()
def check(context: Context) -> None:
    """look for damage in the stored data

    It verifies every data file's checksum, and the sums in the ledger of labels
    and batches. It exits with 1 if it finds a problem.

    Example:
      shortlist check --data backups/monday
    """
    problems = context.service.check()
    if len(problems) or context.args.json:
        context.show(problems)
    else:
        print(f"The ledger and {int(problems.schema.metadata[b'segments']):,} segments are sound.")
    if len(problems):
        sys.exit(1)
