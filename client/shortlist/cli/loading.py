"""The commands that bring data in."""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from shortlist import InvalidInput, NotFound, Pool, files
from shortlist.cli.context import Context, command
from shortlist.cli.flags import FILES, ID_COLUMN, LABEL_COLUMN, POOL, flag, repeated
from shortlist.cli.output import say
from shortlist.files import find_column, required_column, vectors_of
from shortlist.inputs import parse_value
from shortlist.progress import progress

_EMBEDDING_COLUMN = flag(
    "--embedding-column",
    metavar="NAME",
    help="a column with a list of numbers in each row (default: embedding, if there is one)",
)
_SETTINGS = (
    flag("--budget", type=int, metavar="N", help="of a new pool, in labels (default: no limit)"),
    flag("--metric", choices=["euclidean", "cosine"], help="of a new pool (default: euclidean)"),
    flag(
        "--task", choices=["multiclass", "multilabel"], help="of a new pool (default: multiclass)"
    ),
)


@command(POOL, *_SETTINGS, creates=True)
def create_pool(context: Context) -> None:
    """make an empty pool

    Example:
      shortlist create-pool tickets --budget 1000 --metric cosine
    """
    _create(context)
    context.done(f"The pool {context.args.pool} is ready", pool=context.args.pool)


@command(POOL, FILES, ID_COLUMN, _EMBEDDING_COLUMN, LABEL_COLUMN, *_SETTINGS, creates=True)
def add(context: Context) -> None:
    """add or update samples, making the pool if need be

    It reads the columns id, embedding and label. All others become metadata.

    Example:
      shortlist add tickets embeddings.parquet --budget 1000
    """
    args = context.args
    batches = _read(args, args.embedding_column or "embedding", [args.label_column or "label"])
    try:
        pool, new = context.pool, False
        _create(context, pool.metric, pool.task)  # refuses flags that contradict the pool
    except NotFound:
        context.pool = pool = _create(context)
        new = True
    labels: list[pa.Table] = []
    warned: set[str] = set()

    def samples(batch: pa.RecordBatch) -> tuple[Any, Any, Any]:
        ids = context.ids_in(batch)
        embedding = _optional_column(batch, args.embedding_column, "embedding")
        label = _optional_column(batch, args.label_column, "label")
        if label and batch[label].null_count < len(batch):
            labels.append(pa.table({"id": ids, "label": batch[label]}))
        taken = (find_column(batch, args.id_column), embedding, label)
        rest = [name for name in batch.schema.names if name not in taken]
        for name in rest if not embedding else ():
            kind = getattr(batch[name].type, "storage_type", batch[name].type)
            if pa.types.is_floating(getattr(kind, "value_type", pa.null())):
                raise InvalidInput(
                    f"the file has no column 'embedding'. Is it {name!r}? Pass --embedding-column."
                )
        vectors = vectors_of(batch[embedding], embedding) if embedding else None
        metadata = {name: files.metadata_of(batch[name]) for name in rest}
        for name in {name for name in rest if files.looks_mistyped(metadata[name])} - warned:
            warned.add(name)
            say(
                f"The column {name!r} is kept as text. To compare it, write all its numbers as "
                "1200.5, or its dates as 2024-01-31."
            )
        return ids, vectors, metadata

    def checked() -> Iterator[tuple[Any, Any, Any]]:
        yield from map(samples, batches)
        if labels:  # converted before the samples commit, so that a bad label stops those too
            table = pa.concat_tables(labels, promote_options="permissive")
            converted = files.labels_for(pool, table["label"])
            labels[:] = [pa.table({"id": table["id"], "label": converted})]

    try:
        added = pool.add_batches(checked())
    except BaseException:
        if new and not pool.status().samples:
            context.service.delete_pool(pool.name)
        raise
    labeled = pool.label(labels[0]["id"], labels[0]["label"]) if labels else 0
    text = f"Added {added:,} samples and {labeled:,} labels to {pool.name}"
    context.done(text, added=added, labeled=labeled)


@command(
    POOL,
    FILES,
    flag("--model", required=True, metavar="NAME", help="the name to store it under"),
    flag("--classes", metavar="A,B,...", help="names for the probabilities' columns"),
    flag("--members", type=int, metavar="N", help="the size of a committee"),
    repeated("--score", "COLUMN", "push this column as a score", default=[]),
    flag(
        "--if-exists",
        choices=["error", "append", "replace"],
        default="error",
        help="what to do if the model's name is taken (default: error)",
    ),
    ID_COLUMN,
    _EMBEDDING_COLUMN,
)
def push(context: Context) -> None:
    """store a model's probabilities, logits, embeddings or scores

    It reads the column id, and whichever of probabilities, logits, predicted,
    embedding and gradient_embedding are there.

    Example:
      shortlist push tickets outputs.parquet --model round-1 --classes ham,spam
    """
    pool, args, count = context.pool, context.args, 0
    classes = args.classes and [parse_value(name.strip()) for name in args.classes.split(",")]
    with pool.writer(classes=classes, **context.given("model", "members", "if_exists")) as writer:
        for batch in _read(args, "probabilities", ["predicted"]):
            columns = {name: find_column(batch, name) for name in ("probabilities", "logits")}
            columns["embeddings"] = _optional_column(batch, args.embedding_column, "embedding")
            columns["gradient_embeddings"] = find_column(batch, "gradient_embedding")
            predicted = find_column(batch, "predicted")
            writer.write(
                context.ids_in(batch),
                predicted=batch[predicted] if predicted else None,
                scores={name: required_column(batch, name, "--score") for name in args.score},
                **{array: vectors_of(batch[name], name) for array, name in columns.items() if name},
            )
            count += len(batch)
    context.done(f"Pushed {count:,} samples as {args.model}", pushed=count)


def _create(context: Context, metric: Any = "euclidean", task: Any = "multiclass") -> Pool:
    service, args = context.service, context.args
    return service.create_pool(args.pool, args.budget, args.metric or metric, args.task or task)


def _read(args: Namespace, lone_array: str, label_columns: list[str]) -> Iterator[pa.RecordBatch]:
    """Reads the first batch at once, so that a wrong file fails before anything is made."""

    def batches() -> Iterator[pa.RecordBatch]:
        found = files.read_batches(args.files, args.id_column, label_columns, lone_array)
        with progress(args.command, None) as advance:
            for batch in filter(len, found):
                yield batch
                advance(len(batch))

    rest = batches()
    if (first := next(rest, None)) is None:
        raise InvalidInput(f"{', '.join(args.files)} has no rows.")
    return itertools.chain([first], rest)


def _optional_column(batch: pa.RecordBatch, given: str | None, default: str) -> str | None:
    """A column's name in the file. The default one may be missing, but not one that a flag gave."""
    if given:
        required_column(batch, given, f"--{default}-column")
    return find_column(batch, given or default)
