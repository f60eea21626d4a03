"""Results as messages."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import split_rows, write_fields
from shortlist_server.pools.pool import Status
from shortlist_server.store.batches import Batch
from shortlist_server.store.marks import State
from shortlist_server.strategies.base import Strategy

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


def batch_pages(batch: Batch, picks: Iterable[pa.RecordBatch]) -> Iterator[pb.BatchPage]:
    header: pb.Batch | None = pb.Batch(name=batch.name, **vars(batch.report))
    for page in tables(picks):
        yield pb.BatchPage(batch=header, picks=page)
        header = None
