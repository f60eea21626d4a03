"""The commands that list and remove what a server holds."""

from dataclasses import asdict, fields

import pyarrow as pa

from shortlist import InvalidInput, Service, Status
from shortlist.cli.common import (
    OUT,
    POOL,
    WHERE,
    Arguments,
    command,
    done,
    flag,
    print_rows,
    show,
    where,
)
from shortlist.inputs import parse_value


@command(POOL)
def status(service: Service, arguments: Arguments) -> None:
    """show a pool's counts and budget"""
    counts = asdict(service.pool(arguments.pool).status())
    if arguments.json:
        done(arguments, "", **counts)
    else:
        print_rows(
            [
                {"name": n.replace("_", " "), "count": "no limit" if v is None else f"{v:,}"}
                for n, v in counts.items()
            ]
        )


@command(OUT)
def pools(service: Service, arguments: Arguments) -> None:
    """list the pools"""
    rows = [
        {"name": p.name, "metric": p.metric, "task": p.task, **asdict(p.status())}
        for p in service.pools()
    ]
    names = ["name", "metric", "task", *(field.name for field in fields(Status))]
    show(pa.table({name: [row[name] for row in rows] for name in names}), arguments)


@command(POOL, OUT)
def labels(service: Service, arguments: Arguments) -> None:
    """list the labels"""
    show(service.pool(arguments.pool).labels(), arguments)


@command(
    POOL,
    flag("--state", choices=["available", "pending", "labeled", "excluded"]),
    flag("--batch", metavar="NAME"),
    WHERE,
    OUT,
)
def samples(service: Service, arguments: Arguments) -> None:
    """list the samples, with their states and metadata"""
    show(
        service.pool(arguments.pool).samples(arguments.state, arguments.batch, where(arguments)),
        arguments,
    )


@command(POOL, OUT)
def batches(service: Service, arguments: Arguments) -> None:
    """list the batches"""
    show(service.pool(arguments.pool).batches(), arguments)


@command(POOL, OUT)
def models(service: Service, arguments: Arguments) -> None:
    """list the models"""
    show(service.pool(arguments.pool).models(), arguments)


@command(creates=True)
def strategies(service: Service, arguments: Arguments) -> None:
    """list the strategies, with their needs and options"""
    rows = [
        {
            "name": s.name,
            "needs": s.needs or None,
            "options": list(s.options) or None,
            "summary": s.summary,
        }
        for s in service.strategies().values()
    ]
    show(pa.Table.from_pylist(rows), arguments)


@command(POOL, flag("budget", help='the total, with what is spent; or "none"'))
def set_budget(service: Service, arguments: Arguments) -> None:
    """change a pool's budget"""
    pool = service.pool(arguments.pool)
    pool.set_budget(None if arguments.budget.lower() == "none" else parse_value(arguments.budget))
    status(service, arguments)


@command(POOL, flag("model", help="the model's name"))
def delete_model(service: Service, arguments: Arguments) -> None:
    """remove a model"""
    service.pool(arguments.pool).delete_model(arguments.model)
    done(arguments, f"Deleted the model {arguments.model}", deleted=arguments.model)


@command(POOL, flag("--yes", action="store_true", help="even if it has labels"))
def delete_pool(service: Service, arguments: Arguments) -> None:
    """remove a pool with its samples and labels"""
    counts = service.pool(arguments.pool).status()
    if (counts.labeled or counts.excluded) and not arguments.yes:
        raise InvalidInput("the pool may hold labels, which would be lost. Pass --yes to go on.")
    service.delete_pool(arguments.pool)
    done(arguments, f"Deleted the pool {arguments.pool}", deleted=arguments.pool)
