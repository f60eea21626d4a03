"""The commands of the labeling loop."""

from collections.abc import Callable

import pyarrow as pa

from shortlist import Batch, InvalidInput, Pool, Service
from shortlist.cli.common import (
    COMMANDS,
    ID_COLUMN,
    MODELS,
    OUT,
    POOL,
    SCOPE,
    SEED,
    Arguments,
    Command,
    command,
    done,
    file_ids,
    flag,
    remarks,
    say,
    scope,
    show,
)
from shortlist.cli.loading import FILES, LABEL_COLUMN
from shortlist.files.cells import ids_for, refuse_damaged_ids
from shortlist.files.labels import read_labels, refuse_renumbered_ids
from shortlist.files.sheets import spelling
from shortlist.files.writing import records, write_table
from shortlist.inputs import parse_options


@command(
    POOL,
    flag("--size", type=int, required=True, metavar="N"),
    flag("--strategy", default="auto", metavar="NAME", help="see `shortlist strategies`"),
    flag(
        "--option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a strategy's option; may be repeated",
    ),
    MODELS,
    flag("--embeddings", choices=["pool"], help="read the pool's own, and not the model's"),
    flag("--name", help="the same name gives what is left of the same batch, and charges once"),
    flag("--expires-in", type=float, metavar="SECONDS"),
    flag("--dry-run", action="store_true", help="record and charge nothing"),
    SEED,
    *SCOPE,
    OUT,
)
def select(service: Service, arguments: Arguments) -> None:
    """pick a batch; its file has an empty label column to fill in"""
    pool, options = service.pool(arguments.pool), parse_options(arguments.option)
    given = {
        name: getattr(arguments, name)
        for name in ("model", "embeddings", "name", "expires_in", "dry_run", "seed")
    }
    for name in options.keys() & {*given, "size", "strategy", "where", "among"}:
        raise InvalidInput(
            f"{name} is no strategy's option. Pass it as --{name.replace('_', '-')}."
        )
    _show_batch(
        pool,
        pool.select(
            arguments.size, arguments.strategy, **given, **scope(pool, arguments), **options
        ),
        arguments,
    )


@command(POOL, flag("name", help="the batch's name"), OUT)
def batch(service: Service, arguments: Arguments) -> None:
    """show an earlier batch again"""
    pool = service.pool(arguments.pool)
    _show_batch(pool, pool.batch(arguments.name), arguments)


@command(
    POOL,
    FILES,
    ID_COLUMN,
    LABEL_COLUMN,
    flag("--overwrite", action="store_true", help="replace labels that differ"),
    flag("--import", dest="imported", action="store_true", help="they are not answers to a batch"),
)
def label(service: Service, arguments: Arguments) -> None:
    """store the labels in a file; rows left blank stay as they are"""
    pool = service.pool(arguments.pool)
    columns = arguments.id_column, arguments.label_column or "label"
    file = read_labels(pool, arguments.files, *columns)
    ids, labels = file.ids, file.labels
    refuse_damaged_ids(pool, ids)
    if not arguments.imported:
        for part in file.by_source():
            refuse_renumbered_ids(pool, part)
    changed, blank = pool.label(ids, labels, arguments.overwrite), labels.null_count
    same = len(ids) - changed - blank
    done(
        arguments,
        f"Stored {changed:,} labels; {same:,} were there, {blank:,} rows are blank",
        stored=changed,
        unchanged=same,
        blank=blank,
    )


def _marking(name: str, summary: str, verb: str, pending_only: bool = False) -> None:
    def handler(service: Service, arguments: Arguments) -> None:
        pool = service.pool(arguments.pool)
        if sum(map(bool, (arguments.files, arguments.ids, arguments.batch))) != 1:
            raise InvalidInput("pass one of a file, --ids and --batch.")
        change: Callable[..., int] = getattr(pool, name)
        if arguments.batch and pending_only:
            changed = change(batch=arguments.batch)
        elif arguments.batch:
            changed = change(pool.samples(batch=arguments.batch)["id"])
        elif arguments.ids:
            changed = change(ids_for(pool, arguments.ids))
        else:
            changed = change(file_ids(pool, arguments.files, arguments))
        done(arguments, f"{verb} {changed:,} samples", changed=changed)

    handler.__doc__ = summary
    held = "still has pending" if pending_only else "was the last to hand out"
    sources = (
        flag("files", nargs="*", metavar="FILE", help="with a column of ids"),
        flag("--ids", nargs="+", metavar="ID"),
        flag("--batch", metavar="NAME", help=f"the samples that this batch {held}"),
    )
    COMMANDS[name] = Command(handler, (POOL, *sources, ID_COLUMN), creates=False)


_marking(
    "release",
    "make pending or excluded samples available, and refund the pending ones",
    "Released",
    pending_only=True,
)
_marking("exclude", "have every command pass over some samples", "Excluded", pending_only=True)
_marking("unlabel", "remove labels", "Unlabeled")
_marking("delete", "remove samples and their labels", "Deleted")


def _show_batch(pool: Pool, batch: Batch, arguments: Arguments) -> None:
    table = batch.table
    facts = {name: value for name, value in vars(batch).items() if name != "table"}
    if not arguments.json:
        now = pool.status().budget_left  # an earlier batch's own figure is out of date
        left = "" if now is None else f"; {now:,} left in the budget"
        say(f"{batch.name or 'Dry run'}: {len(batch):,} samples{left}")
        more = remarks(batch.unscored, batch.embedding_source)
        for note in filter(None, [batch.shortfall, *batch.notes, *more]):
            say(f"  {note}")
    if arguments.out:
        names = [
            f"metadata.{n}" if spelling(n) in ("id", "label", "score", "batch") else n
            for n in table.column_names[2:]
        ]
        table = table.rename_columns(["id", "score", *names]).add_column(
            1, "label", pa.nulls(len(table), pa.string())
        )
        if batch.name:  # so that `label` can check the ids that come back
            table = table.append_column("batch", pa.repeat(batch.name, len(table)))
    if not arguments.json:
        show(table, arguments)
        return
    if arguments.out:
        write_table(table, arguments.out)
    done(arguments, "", **facts, ids=batch.ids.tolist(), samples=list(records(batch.table)))
