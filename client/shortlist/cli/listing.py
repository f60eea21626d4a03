"""The commands that show what a server holds."""

from dataclasses import asdict, fields
from pathlib import Path

import pyarrow as pa

from shortlist import InvalidInput, Status
from shortlist.cli.context import Context, command
from shortlist.cli.flags import OUT, POOL, WHERE, flag
from shortlist.cli.output import print_aligned


@command(POOL)
def status(context: Context) -> None:
    """show a pool's counts and budget

    Example:
      shortlist status tickets
    """
    show_status(context)


def show_status(context: Context) -> None:
    counts = asdict(context.pool.status())
    if context.args.json:
        context.done("", **counts)
    else:
        texts = ("no limit" if count is None else f"{count:,}" for count in counts.values())
        print_aligned(zip((name.replace("_", " ") for name in counts), texts, strict=True))


@command(OUT)
def pools(context: Context) -> None:
    """list the pools

    Example:
      shortlist pools --server localhost:50051
    """
    rows = [vars(pool) | asdict(pool.status()) for pool in context.service.pools()]
    names = ["name", "metric", "task", *(field.name for field in fields(Status))]
    context.show(pa.table({name: [row[name] for row in rows] for name in names}))


@command(
    POOL,
    flag("--state", choices=["available", "pending", "labeled", "excluded"], help="default: all"),
    flag("--batch", metavar="NAME", help="only those that this batch was the last to hand out"),
    WHERE,
    OUT,
)
def samples(context: Context) -> None:
    """list the samples, with their states and metadata

    Example:
      shortlist samples tickets --state pending --where "lang = en"
    """
    context.show(context.pool.samples(context.args.state, context.args.batch, context.where()))


@command(POOL, OUT)
def labels(context: Context) -> None:
    """list the labels

    Example:
      shortlist labels tickets --out labels.parquet
    """
    context.show(context.pool.labels())


@command(POOL, OUT)
def batches(context: Context) -> None:
    """list the batches

    Example:
      shortlist batches tickets
    """
    context.show(context.pool.batches())


@command(POOL, OUT)
def models(context: Context) -> None:
    """list the models

    Example:
      shortlist models tickets
    """
    context.show(context.pool.models())


@command(creates=True)
def strategies(context: Context) -> None:
    """list the strategies, with their needs and options

    Example:
      shortlist strategies
    """
    rows = [
        (strategy.name, strategy.needs or None, list(strategy.options) or None, strategy.summary)
        for strategy in context.service.strategies().values()
    ]
    names = ["name", "needs", "options", "summary"]
    context.show(pa.table(list(zip(*rows, strict=True)), names))


_PAGE = flag("--out", type=Path, default="report.html", metavar="FILE", help="default: report.html")


@command(POOL, _PAGE)
def report(context: Context) -> None:
    """write one HTML page on the budget, the batches and the labels

    The page holds samples' metadata, so share it as you would the data.

    Example:
      shortlist report tickets --out tickets.html
    """
    from shortlist.report import render_report

    out = context.args.out
    if out.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"a report is a web page, so {out} must end in .html.")
    out.write_text(render_report(context.pool), encoding="utf-8")
    context.done(f"Wrote {out}", out=out)
