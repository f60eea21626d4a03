"""The commands that examine embeddings and predictions. Only `duplicates --exclude` writes."""

from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.cli.context import Context, command
from shortlist.cli.flags import MODELS, OUT, POOL, SCOPE, flag, repeated, switch
from shortlist.cli.output import say
from shortlist.files import ids_for, read_batches, required_column, vectors_of
from shortlist.inputs import as_array

_MODEL = flag("--model", metavar="NAME", help="read its embeddings (default: the pool's own)")
_SEED = flag("--seed", type=int, metavar="N", help="for the random choices (default: 0)")
_CURATION = (_MODEL, _SEED, *SCOPE, OUT)


@command(
    POOL,
    flag("--min-similarity", type=float, default=0.95, metavar="COSINE", help="default: 0.95"),
    flag("--against", metavar="POOL", help="find twins in this pool, such as a test set"),
    switch("--exclude", "also exclude the samples that are listed"),
    *_CURATION,
)
def duplicates(context: Context) -> None:
    """list the samples to drop, each with a twin that is kept

    Two samples are twins if their embeddings' cosine reaches --min-similarity. The right
    value depends on the encoder, so look at the list before you pass --exclude.

    Example:
      shortlist duplicates tickets --min-similarity 0.98 --out twins.csv
    """
    pool, args = context.pool, context.args
    table = pool.duplicates(args.min_similarity, args.against, **_curation_arguments(context))
    context.show(table)
    if args.exclude:
        before, count, after = pool.status(), pool.exclude(table["id"]), pool.status()
        say(
            f"Excluded {count:,} samples, of which {before.labeled - after.labeled:,} were labeled "
            f"and {before.pending - after.pending:,} pending"
        )


@command(POOL, flag("-k", "--k", type=int, required=True, help="how many clusters"), *_CURATION)
def clusters(context: Context) -> None:
    """list each sample's k-means cluster

    Example:
      shortlist clusters tickets -k 50 --out clusters.parquet
    """
    context.show(context.pool.clusters(context.args.k, **_curation_arguments(context)))


@command(POOL, flag("--size", type=int, required=True, metavar="N", help="how many"), *_CURATION)
def curate(context: Context) -> None:
    """list a subset that is balanced across the kinds of sample

    Example:
      shortlist curate tickets --size 5000 --out subset.csv
      shortlist select tickets --size 100 --among subset.csv --out batch.csv
    """
    context.show(context.pool.curate(context.args.size, **_curation_arguments(context)))


@command(
    POOL,
    flag("--ids", nargs="+", metavar="ID", help="the samples to search from"),
    flag("--vectors", metavar="FILE", help="or a file with the column embedding"),
    flag("-k", "--k", type=int, default=10, help="neighbours for each query (default: 10)"),
    flag(
        "--space",
        choices=["embeddings", "gradients"],
        default="embeddings",
        help="the vectors to compare (default: embeddings)",
    ),
    switch("--exact", "use no approximate index, even in a large pool"),
    _MODEL,
    *SCOPE,
    OUT,
)
def search(context: Context) -> None:
    """list the nearest samples

    Example:
      shortlist search tickets --ids 17 42 -k 5
    """
    pool, args, vectors = context.pool, context.args, None
    if args.vectors:
        batches = filter(len, read_batches([args.vectors], args.id_column))
        columns = (required_column(rows, "embedding", "that name") for rows in batches)
        parts = [as_array(vectors_of(column, "embedding"), "embedding") for column in columns]
        vectors = np.concatenate(parts or [np.zeros((0, 1))])
    ids = ids_for(pool, args.ids) if args.ids else None
    given = context.given("k", "space", "model", "exact")
    table = pool.search(vectors, ids, **given, **context.scope())
    if ids is not None:  # show each query's id in place of its position
        table = table.set_column(0, "query", pa.chunked_array([ids]).take(table["query"]))
    context.show(table)


@command(
    POOL,
    flag("--delta", type=float, default=0.05, help="the highest entropy (default: 0.05)"),
    flag("--decay", type=float, default=0.0033, help="its fall each round (default: 0.0033)"),
    flag("--round", type=int, default=0, help="the round of labeling (default: 0)"),
    MODELS,
    *SCOPE,
    OUT,
)
def pseudo_labels(context: Context) -> None:
    """list the predictions that a model is sure of

    They are for available samples, and are not stored as labels.

    Example:
      shortlist pseudo-labels tickets --round 3 --out sure.parquet
    """
    given = context.given("delta", "decay", "round", "model")
    context.show(context.pool.pseudo_labels(**given, **context.scope()))


@command(POOL, repeated("--model", "NAME", "an epoch (default: the newest model)"), *SCOPE, OUT)
def forgetting(context: Context) -> None:
    """list how often training forgot each labeled sample

    The epochs are several models, earliest first, or the members of one. The
    labels most likely to be wrong come first.

    Example:
      shortlist forgetting tickets --model epoch-1 --model epoch-2
    """
    context.show(context.pool.forgetting(context.args.model, **context.scope()))


def _curation_arguments(context: Context) -> dict[str, Any]:
    return {"model": context.args.model, "seed": context.args.seed or 0, **context.scope()}
