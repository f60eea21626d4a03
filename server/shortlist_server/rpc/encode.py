"""Results as messages."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, TypeVar, cast

import pyarrow as pa

from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import split_rows, write_fields
from shortlist_server.acquisition import Strategy
from shortlist_server.pools.jobs import Running, TableResult
from shortlist_server.pools.state import Status
from shortlist_server.store import Batch, State

Page = TypeVar("Page")
Result = TypeVar("Result")

_PAGE_BYTES = 1 << 20


def pool(status: Status) -> pb.Pool:
    counts = {s.name.lower(): n for s, n in status.counts.items() if s is not State.DELETED}
    return pb.Pool(
        name=status.record.name,
        metric=status.record.metric,
        task=status.record.task,
        samples=sum(counts.values()),
        budget=status.budget,
        budget_left=status.budget_left,
        bytes=status.bytes,
        id_type=status.id_type,
        label_type=status.label_type,
        **counts,
    )


def written(changed: int | None) -> pb.Written:
    return pb.Written(changed=changed, waiting=changed is None)


def strategy(name: str, described: Strategy[Any]) -> pb.Strategy:
    message = pb.Strategy(
        name=name,
        summary=described.summary,
        needs=map(str, described.needs),
        multilabel=described.multilabel,
    )
    message.options.update(described.defaults)
    return message


def tables(pieces: Iterable[pa.RecordBatch], **facts: str) -> Iterator[pb.Table]:
    for piece in pieces:
        for rows in split_rows(len(piece), piece.columns, _PAGE_BYTES):
            page = pb.Table(facts=facts)
            write_fields(page.fields, piece[rows])
            yield page


def progress(running: Running[Result], page: Callable[..., Page]) -> Generator[Page, None, Result]:
    """A page for each report of a job's progress. Returns the job's result."""
    with closing(running):
        while True:
            try:
                yield page(progress=next(running))
            except StopIteration as finished:
                return cast(Result, finished.value)


def job(running: Running[TableResult]) -> Iterator[pb.Table]:
    result = yield from progress(running, pb.Table)
    yield from tables(result.pages, **result.facts)


def batch_pages(batch: Batch, picks: Iterable[pa.RecordBatch]) -> Iterator[pb.BatchPage]:
    header: pb.Batch | None = pb.Batch(name=batch.name, **vars(batch.report))
    for page in tables(picks):
        yield pb.BatchPage(batch=header, picks=page)
        header = None
