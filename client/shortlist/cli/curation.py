"""The commands that look at embeddings and models, and change nothing unless asked."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from shortlist import InvalidInput, Service
from shortlist.cli.common import (
    EMBEDDINGS_OF,
    MODELS,
    OUT,
    POOL,
    SCOPE,
    SEED,
    Arguments,
    command,
    done,
    flag,
    say,
    scope,
    show,
)
from shortlist.files.cells import ids_for, vectors_of
from shortlist.files.reading import read_batches, required_column
from shortlist.inputs import as_array


@command(
    POOL,
    flag("--min-similarity", type=float, default=0.95, metavar="COSINE", help="default: 0.95"),
    flag("--against", metavar="POOL", help="find twins in this pool, such as a test set"),
    flag("--exclude", action="store_true", help="also exclude them"),
    EMBEDDINGS_OF,
    SEED,
    *SCOPE,
    OUT,
)
def duplicates(service: Service, arguments: Arguments) -> None:
    """list the samples to drop, each with a twin that is kept"""
    pool = service.pool(arguments.pool)
    given = {"model": arguments.model, "seed": arguments.seed or 0, **scope(pool, arguments)}
    table = pool.duplicates(arguments.min_similarity, arguments.against, **given)
    show(table, arguments)
    if arguments.exclude:
        before, count, after = pool.status(), pool.exclude(table["id"]), pool.status()
        say(
            f"Excluded {count:,} samples, of which {before.labeled - after.labeled:,} were labeled "
            f"and {before.pending - after.pending:,} pending"
        )


@command(
    POOL,
    flag("-k", "--k", type=int, required=True, help="how many"),
    EMBEDDINGS_OF,
    SEED,
    *SCOPE,
    OUT,
)
def clusters(service: Service, arguments: Arguments) -> None:
    """list each sample's k-means cluster"""
    pool = service.pool(arguments.pool)
    show(
        pool.clusters(
            arguments.k, model=arguments.model, seed=arguments.seed or 0, **scope(pool, arguments)
        ),
        arguments,
    )


@command(
    POOL, flag("--size", type=int, required=True, metavar="N"), EMBEDDINGS_OF, SEED, *SCOPE, OUT
)
def curate(service: Service, arguments: Arguments) -> None:
    """list a subset that is balanced across the kinds of sample"""
    pool = service.pool(arguments.pool)
    show(
        pool.curate(
            arguments.size,
            model=arguments.model,
            seed=arguments.seed or 0,
            **scope(pool, arguments),
        ),
        arguments,
    )


@command(
    POOL,
    flag("--ids", nargs="+", metavar="ID", help="the samples to search from"),
    flag("--vectors", metavar="FILE", help="or a file with the column embedding"),
    flag("-k", "--k", type=int, default=10, help="default: 10"),
    flag("--space", choices=["embeddings", "gradients"], default="embeddings"),
    flag("--exact", action="store_true"),
    EMBEDDINGS_OF,
    *SCOPE,
    OUT,
)
def search(service: Service, arguments: Arguments) -> None:
    """list the nearest samples"""
    pool, vectors = service.pool(arguments.pool), None
    if arguments.vectors:
        batches = read_batches([arguments.vectors], arguments.id_column)
        columns = (
            vectors_of(required_column(b, "embedding", "that name"), "embedding")
            for b in batches
            if len(b)
        )
        vectors = np.concatenate(
            [as_array(column, "embedding") for column in columns] or [np.zeros((0, 1))]
        )
    ids = ids_for(pool, arguments.ids) if arguments.ids else None
    given = {name: getattr(arguments, name) for name in ("k", "space", "model", "exact")}
    table = pool.search(vectors, ids, **given, **scope(pool, arguments))
    show(
        table
        if ids is None
        else table.set_column(0, "query", pa.chunked_array([ids]).take(table["query"])),
        arguments,
    )


@command(
    POOL,
    flag("--delta", type=float, default=0.05, help="the highest entropy (default: 0.05)"),
    flag("--decay", type=float, default=0.0033, help="by how much it falls each round"),
    flag("--round", type=int, default=0),
    MODELS,
    *SCOPE,
    OUT,
)
def pseudo_labels(service: Service, arguments: Arguments) -> None:
    """list the predictions that a model is sure of"""
    pool, threshold = (
        service.pool(arguments.pool),
        (arguments.delta, arguments.decay, arguments.round),
    )
    show(pool.pseudo_labels(*threshold, model=arguments.model, **scope(pool, arguments)), arguments)


@command(POOL, MODELS, *SCOPE, OUT)
def forgetting(service: Service, arguments: Arguments) -> None:
    """list how often training forgot each labeled sample"""
    pool = service.pool(arguments.pool)
    show(pool.forgetting(arguments.model, **scope(pool, arguments)), arguments)


@command(
    POOL,
    flag("--out", type=Path, default="report.html", metavar="FILE", help="default: report.html"),
)
def report(service: Service, arguments: Arguments) -> None:
    """write one HTML page on the budget, the batches and the labels"""
    from shortlist.report import render_report

    if arguments.out.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"a report is a web page, so {arguments.out} must end in .html.")
    arguments.out.write_text(render_report(service.pool(arguments.pool)), encoding="utf-8")
    done(arguments, f"Wrote {arguments.out}", out=arguments.out)
