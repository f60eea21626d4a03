"""The commands that bring files in: add and push."""

import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from shortlist import InvalidInput, NotFound, Pool, Service
from shortlist.cli.common import ID_COLUMN, POOL, Arguments, command, done, flag, say
from shortlist.files.cells import ids_for, labels_for, looks_mistyped, metadata_of, vectors_of
from shortlist.files.reading import find_column, read_batches, required_column
from shortlist.inputs import parse_value
from shortlist.progress import progress

FILES = flag(
    "files",
    nargs="+",
    metavar="FILE",
    help="Parquet, Arrow, .npy, .npz, JSON Lines, CSV or .xlsx; a folder or a pattern",
)
EMBEDDING_COLUMN = flag(
    "--embedding-column", metavar="NAME", help="default: embedding, if it is there"
)
LABEL_COLUMN = flag("--label-column", metavar="NAME", help="default: label")
SETTINGS = (
    flag("--budget", type=int, metavar="N", help="of a new pool; default: no limit"),
    flag("--metric", choices=["euclidean", "cosine"], help="of a new pool"),
    flag("--task", choices=["multiclass", "multilabel"], help="of a new pool"),
)


@command(POOL, *SETTINGS, creates=True)
def create_pool(service: Service, arguments: Arguments) -> None:
    """make an empty pool"""
    _create(service, arguments)
    done(arguments, f"The pool {arguments.pool} is ready", pool=arguments.pool)


@command(POOL, FILES, ID_COLUMN, EMBEDDING_COLUMN, LABEL_COLUMN, *SETTINGS, creates=True)
def add(service: Service, arguments: Arguments) -> None:
    """add or update samples, making the pool if need be; other columns become metadata"""
    batches = _read(
        arguments, arguments.embedding_column or "embedding", [arguments.label_column or "label"]
    )
    try:
        pool, new = service.pool(arguments.pool), False
        _create(service, arguments, pool.metric, pool.task)  # refuses other settings
    except NotFound:
        pool, new = _create(service, arguments), True
    labels: list[pa.Table] = []
    warned: set[str] = set()

    def samples(batch: pa.RecordBatch) -> tuple[Any, Any, Any]:
        ids = ids_for(pool, required_column(batch, arguments.id_column, "--id-column"))
        embedding = _optional(batch, arguments.embedding_column, "embedding", "--embedding-column")
        label = _optional(batch, arguments.label_column, "label", "--label-column")
        if label and batch[label].null_count < len(batch):
            labels.append(pa.table({"id": ids, "label": batch[label]}))
        rest = [
            n
            for n in batch.schema.names
            if n not in (find_column(batch, arguments.id_column), embedding, label)
        ]
        for name in rest if not embedding else ():
            kind = getattr(batch[name].type, "storage_type", batch[name].type)
            if pa.types.is_floating(getattr(kind, "value_type", pa.null())):
                raise InvalidInput(
                    f"the file has no column 'embedding'. Is it {name!r}? Pass --embedding-column."
                )
        vectors = vectors_of(batch[embedding], embedding) if embedding else None
        metadata = {name: metadata_of(batch[name]) for name in rest}
        for name in {name for name in rest if looks_mistyped(metadata[name])} - warned:
            warned.add(name)
            say(
                f"The column {name!r} is kept as text. To compare it, write all its numbers as "
                "1200.5, or its dates as 2024-01-31."
            )
        return ids, vectors, metadata

    def checked() -> Iterator[tuple[Any, Any, Any]]:
        yield from map(samples, batches)
        if labels:  # a fault in them must stop the samples too
            table = pa.concat_tables(labels, promote_options="permissive")
            labels[:] = [pa.table({"id": table["id"], "label": labels_for(pool, table["label"])})]

    try:
        added = pool.add_batches(checked())
    except BaseException:
        if new and not pool.status().samples:
            service.delete_pool(pool.name)
        raise
    labeled = pool.label(labels[0]["id"], labels[0]["label"]) if labels else 0
    done(
        arguments,
        f"Added {added:,} samples and {labeled:,} labels to {pool.name}",
        added=added,
        labeled=labeled,
    )


@command(
    POOL,
    FILES,
    flag("--model", required=True, metavar="NAME"),
    flag("--classes", metavar="A,B,...", help="names for the probabilities' columns"),
    flag("--members", type=int, metavar="N", help="the size of a committee"),
    flag(
        "--score",
        action="append",
        default=[],
        metavar="COLUMN",
        help="push this column as a score; may be repeated",
    ),
    flag("--if-exists", choices=["error", "append", "replace"], default="error"),
    ID_COLUMN,
    EMBEDDING_COLUMN,
)
def push(service: Service, arguments: Arguments) -> None:
    """store a model: its probabilities, logits, embeddings or scores"""
    pool, count = service.pool(arguments.pool), 0
    classes = arguments.classes and [
        parse_value(name.strip()) for name in arguments.classes.split(",")
    ]
    with pool.writer(
        arguments.model, classes=classes, members=arguments.members, if_exists=arguments.if_exists
    ) as writer:
        for batch in _read(arguments, "probabilities", ["predicted"]):
            columns = {name: find_column(batch, name) for name in ("probabilities", "logits")}
            columns["embeddings"] = _optional(
                batch, arguments.embedding_column, "embedding", "--embedding-column"
            )
            columns["gradient_embeddings"] = find_column(batch, "gradient_embedding")
            predicted = find_column(batch, "predicted")
            writer.write(
                ids_for(pool, required_column(batch, arguments.id_column, "--id-column")),
                predicted=batch[predicted] if predicted else None,
                scores={name: required_column(batch, name, "--score") for name in arguments.score},
                **{array: vectors_of(batch[name], name) for array, name in columns.items() if name},
            )
            count += len(batch)
    done(arguments, f"Pushed {count:,} samples as {arguments.model}", pushed=count)


def _create(
    service: Service, arguments: Arguments, metric: Any = "euclidean", task: Any = "multiclass"
) -> Pool:
    return service.create_pool(
        arguments.pool,
        arguments.budget,
        arguments.metric or metric,
        arguments.task or task,
    )


def _read(arguments: Arguments, matrix: str, keys: list[str]) -> Iterator[pa.RecordBatch]:
    """Reads the first batch at once, so that a wrong file fails before anything is made."""

    def batches() -> Iterator[pa.RecordBatch]:
        with progress(arguments.command, None) as advance:
            for batch in filter(
                len, read_batches(arguments.files, arguments.id_column, keys, matrix)
            ):
                yield batch
                advance(len(batch))

    rest = batches()
    if (first := next(rest, None)) is None:
        raise InvalidInput(f"{', '.join(arguments.files)} has no rows.")
    return itertools.chain([first], rest)


def _optional(batch: pa.RecordBatch, given: str | None, default: str, flag_name: str) -> str | None:
    """A column that was named must be there."""
    if given:
        required_column(batch, given, flag_name)
    return find_column(batch, given or default)
