"""The commands of the labeling loop."""

from collections.abc import Callable

import pyarrow as pa

from shortlist import Batch, InvalidInput, files
from shortlist.cli import flags
from shortlist.cli.context import Context, command
from shortlist.cli.flags import ID_COLUMN, OUT, POOL, Flag, flag, repeated, switch
from shortlist.cli.listing import show_status
from shortlist.cli.output import remarks, say
from shortlist.inputs import parse_options, parse_value


@command(
    POOL,
    flag("--size", type=int, required=True, metavar="N", help="how many samples to pick"),
    flag("--strategy", default="auto", metavar="NAME", help="see `strategies` (default: auto)"),
    repeated("--option", "NAME=VALUE", "a strategy's option", default=[]),
    flags.MODELS,
    flag("--embeddings", choices=["pool"], help="read the pool's embeddings, not the model's"),
    flag("--name", help="the same name gives what is left of the same batch, and charges once"),
    flag("--expires-in", type=float, metavar="SECONDS", help="then release what is still pending"),
    switch("--dry-run", "record and charge nothing"),
    flag("--seed", type=int, metavar="N", help="makes the picks repeatable (default: a new one)"),
    *flags.SCOPE,
    OUT,
)
def select(context: Context) -> None:
    """pick a batch; its file has an empty label column to fill in

    The picks become pending, and each costs 1 from the budget. Several models
    act as a committee.

    Example:
      shortlist select tickets --size 100 --where "lang = en" --out batch-1.xlsx
    """
    pool, args, options = context.pool, context.args, parse_options(context.args.option)
    given = context.given("model", "embeddings", "name", "expires_in", "dry_run", "seed")
    for name in options.keys() & {*given, "size", "strategy", "where", "among"}:
        spelled = name.replace("_", "-")
        raise InvalidInput(f"{name} is no strategy's option. Pass it as --{spelled}.")
    picked = pool.select(args.size, args.strategy, **given, **context.scope(), **options)
    _show_batch(context, picked)


@command(POOL, flag("name", help="the batch's name"), OUT)
def batch(context: Context) -> None:
    """show an earlier batch again

    Example:
      shortlist batch tickets round-1 --out batch-1.xlsx
    """
    _show_batch(context, context.pool.batch(context.args.name))


@command(
    POOL,
    flags.FILES,
    ID_COLUMN,
    flags.LABEL_COLUMN,
    switch("--overwrite", "replace labels that differ"),
    switch("--import", "the labels come from elsewhere, not from a batch", dest="imported"),
)
def label(context: Context) -> None:
    """store the labels in a file; rows left blank stay as they are

    Example:
      shortlist label tickets batch-1.xlsx
    """
    pool, args = context.pool, context.args
    file = files.read_labels(pool, args.files, args.id_column, args.label_column or "label")
    files.refuse_damaged_ids(pool, file.ids)
    if not args.imported:
        for part in file.by_source():
            files.refuse_renumbered_ids(pool, part)
    changed, blank = pool.label(file.ids, file.labels, args.overwrite), file.labels.null_count
    same = len(file.ids) - changed - blank
    text = f"Stored {changed:,} labels; {same:,} were there, {blank:,} rows are blank"
    context.done(text, stored=changed, unchanged=same, blank=blank)


def sample_flags(of_batch: str) -> tuple[Flag, ...]:
    """The flags that `change_samples` reads. `of_batch` ends the help of --batch."""
    file = flag("files", nargs="*", metavar="FILE", help="a file with a column of ids")
    ids = flag("--ids", nargs="+", metavar="ID", help="or these ids")
    name = flag("--batch", metavar="NAME", help=f"or the samples that this batch {of_batch}")
    return POOL, file, ids, name, ID_COLUMN


def change_samples(
    context: Context, change: Callable[..., int], verb: str, pending_only: bool = False
) -> None:
    """Calls `change` on the samples that a file, --ids or --batch names, and prints the count."""
    pool, args = context.pool, context.args
    if sum(map(bool, (args.files, args.ids, args.batch))) != 1:
        raise InvalidInput("pass one of a file, --ids and --batch.")
    if args.batch and pending_only:
        changed = change(batch=args.batch)
    elif args.batch:
        changed = change(pool.samples(batch=args.batch)["id"])
    elif args.ids:
        changed = change(files.ids_for(pool, args.ids))
    else:
        changed = change(context.ids_in_files(args.files))
    context.done(f"{verb} {changed:,} samples", changed=changed)


@command(*sample_flags("still has pending"))
def release(context: Context) -> None:
    """make pending or excluded samples available again

    Pending samples are refunded to the budget.

    Example:
      shortlist release tickets --batch round-1
    """
    change_samples(context, context.pool.release, "Released", pending_only=True)


@command(*sample_flags("still has pending"))
def exclude(context: Context) -> None:
    """set samples aside, so that they are not picked or found

    They keep their labels, and nothing is refunded. `release` brings them back.

    Example:
      shortlist exclude tickets duplicates.csv
    """
    change_samples(context, context.pool.exclude, "Excluded", pending_only=True)


@command(*sample_flags("was the last to hand out"))
def unlabel(context: Context) -> None:
    """remove labels

    Labeled samples become available again. Nothing is refunded.

    Example:
      shortlist unlabel tickets --ids 17 42
    """
    change_samples(context, context.pool.unlabel, "Unlabeled")


@command(POOL, flag("budget", help='the total, including what is spent; or "none" for no limit'))
def set_budget(context: Context) -> None:
    """change a pool's budget

    Example:
      shortlist set-budget tickets 2000
    """
    budget = context.args.budget
    context.pool.set_budget(None if budget.lower() == "none" else parse_value(budget))
    show_status(context)


def _show_batch(context: Context, batch: Batch) -> None:
    table = _labeling_sheet(batch) if context.args.out else batch.table
    if context.args.json:
        if context.args.out:
            files.write_table(table, context.args.out)
        facts = {name: value for name, value in vars(batch).items() if name != "table"}
        context.done("", **facts, ids=batch.ids.tolist(), samples=list(files.records(batch.table)))
        return
    now = context.pool.status().budget_left  # an earlier batch's figure is out of date
    left = "" if now is None else f"; {now:,} left in the budget"
    say(f"{batch.name or 'Dry run'}: {len(batch):,} samples{left}")
    more = remarks(batch.unscored, batch.embedding_source)
    for note in filter(None, [batch.shortfall, *batch.notes, *more]):
        say(f"  {note}")
    context.show(table)


def _labeling_sheet(batch: Batch) -> pa.Table:
    """The batch with an empty label column, and with its name, by which `label` checks the ids."""
    taken, fields = ("id", "label", "score", "batch"), batch.table.column_names[2:]
    names = [f"metadata.{name}" if files.spelling(name) in taken else name for name in fields]
    table = batch.table.rename_columns(["id", "score", *names])
    table = table.add_column(1, "label", pa.nulls(len(table), pa.string()))
    return table.append_column("batch", pa.repeat(batch.name, len(table))) if batch.name else table
