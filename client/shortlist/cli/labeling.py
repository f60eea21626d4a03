"""The commands of the labeling loop."""

from collections.abc import Callable
from pathlib import Path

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
    say,
    scope,
    show,
)
from shortlist.cli.loading import FILES, LABEL_COLUMN
from shortlist.files.cells import ids_for, labels_for, refuse_damaged
from shortlist.files.reading import read_batches, required_column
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
    flag("--name", help="the same name gives the same batch, and charges once"),
    flag("--expires-in", type=float, metavar="SECONDS"),
    flag("--dry-run", action="store_true", help="record and charge nothing"),
    SEED,
    *SCOPE,
    OUT,
)
def select(service: Service, arguments: Arguments) -> None:
    """pick a batch; its file has an empty label column to fill in"""
    pool, options = service.pool(arguments.pool), parse_options(arguments.option)
    _refuse_to_lose_labels(pool, arguments.out)
    given = {
        name: getattr(arguments, name)
        for name in ("model", "name", "expires_in", "dry_run", "seed")
    }
    for name in options.keys() & {*given, "size", "strategy", "where", "among"}:
        raise InvalidInput(
            f"{name} is no strategy's option. Pass it as --{name.replace('_', '-')}."
        )
    _show_batch(
        pool.select(
            arguments.size, arguments.strategy, **given, **scope(pool, arguments), **options
        ),
        arguments,
    )


@command(POOL, flag("name", help="the batch's name"), OUT)
def batch(service: Service, arguments: Arguments) -> None:
    """show an earlier batch again"""
    pool = service.pool(arguments.pool)
    _refuse_to_lose_labels(pool, arguments.out)
    _show_batch(pool.batch(arguments.name), arguments)


@command(
    POOL,
    FILES,
    ID_COLUMN,
    LABEL_COLUMN,
    flag("--overwrite", action="store_true", help="replace labels that differ"),
)
def label(service: Service, arguments: Arguments) -> None:
    """store the labels in a file; rows left blank stay as they are"""
    pool = service.pool(arguments.pool)
    ids, labels = _read_labels(
        pool, arguments.files, arguments.id_column, arguments.label_column or "label"
    )
    refuse_damaged(pool, ids)
    changed, blank = pool.label(ids, labels, arguments.overwrite), labels.null_count
    same = len(ids) - changed - blank
    done(
        arguments,
        f"Stored {changed:,} labels; {same:,} were there, {blank:,} rows are blank",
        stored=changed,
        unchanged=same,
        blank=blank,
    )


def _marking(name: str, summary: str, verb: str) -> None:
    def handler(service: Service, arguments: Arguments) -> None:
        pool = service.pool(arguments.pool)
        if sum(map(bool, (arguments.files, arguments.ids, arguments.batch))) != 1:
            raise InvalidInput("pass one of a file, --ids and --batch.")
        if arguments.batch:
            ids = pool.samples(batch=arguments.batch)["id"]
        else:
            ids = (
                ids_for(pool, arguments.ids)
                if arguments.ids
                else file_ids(pool, arguments.files, arguments)
            )
        change: Callable[[pa.Array], int] = getattr(pool, name)
        changed = change(ids)
        done(arguments, f"{verb} {changed:,} samples", changed=changed)

    handler.__doc__ = summary
    sources = (
        flag("files", nargs="*", metavar="FILE", help="with a column of ids"),
        flag("--ids", nargs="+", metavar="ID"),
        flag("--batch", metavar="NAME", help="the samples that this batch handed out"),
    )
    COMMANDS[name] = Command(handler, (POOL, *sources, ID_COLUMN), creates=False)


_marking(
    "release", "make pending or excluded samples available, and refund the pending ones", "Released"
)
_marking("exclude", "have every command pass over some samples", "Excluded")
_marking("unlabel", "remove labels", "Unlabeled")
_marking("delete", "remove samples and their labels", "Deleted")


def _read_labels(pool: Pool, sources: list[str], key: str, label: str) -> tuple[pa.Array, pa.Array]:
    ids, cells = [], []
    for rows in read_batches(sources, key, [label]):
        given, values = (
            required_column(rows, key, "--id-column"),
            required_column(rows, label, "--label-column"),
        )
        # A row with neither is a remark or a total.
        kept = given.is_valid().to_numpy(False) | values.is_valid().to_numpy(False)
        ids += ids_for(pool, given.filter(kept)).to_pylist()
        cells += values.filter(kept).to_pylist()
    if len({type(cell) for cell in cells} - {type(None), list}) > 1:  # the files differ
        cells = [cell if cell is None else str(cell) for cell in cells]
    return ids_for(pool, ids) if ids else pa.nulls(0), labels_for(pool, cells)


def _refuse_to_lose_labels(pool: Pool, path: Path | None) -> None:
    if path is None or not path.exists() or not path.stat().st_size:
        return
    try:
        ids, labels = _read_labels(pool, [str(path)], "id", "label")
    except InvalidInput as error:
        raise InvalidInput(
            f"{path} exists, and may hold labels ({error}) Remove it, or name another."
        ) from None
    stored = {row["id"]: row["label"] for row in records(pool.labels())}
    pairs = zip(ids.to_pylist(), labels.to_pylist(), strict=True)
    if any(
        (sorted(set(own)) if isinstance(own, list) else own) not in (None, stored.get(key))
        for key, own in pairs
    ):
        raise InvalidInput(
            f"{path} holds labels that the pool lacks. Store them with `label`, "
            "or name another file."
        )


def _show_batch(batch: Batch, arguments: Arguments) -> None:
    table = batch.table
    facts = {name: value for name, value in vars(batch).items() if name != "table"}
    if not arguments.json:
        left = "" if batch.budget_left is None else f"; {batch.budget_left:,} left in the budget"
        say(f"{batch.name or 'Dry run'}: {len(batch):,} samples{left}")
        for note in filter(None, [batch.shortfall, *batch.notes]):
            say(f"  {note}")
    if arguments.out:
        names = [
            f"metadata.{n}" if spelling(n) in ("id", "label", "score") else n
            for n in table.column_names[2:]
        ]
        table = table.rename_columns(["id", "score", *names]).add_column(
            1, "label", pa.nulls(len(table), pa.string())
        )
    if not arguments.json:
        show(table, arguments)
        return
    if arguments.out:
        write_table(table, arguments.out)
    done(arguments, "", **facts, ids=batch.ids.tolist(), samples=list(records(batch.table)))
