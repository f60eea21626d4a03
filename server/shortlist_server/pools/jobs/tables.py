"""The result of a job that only reads."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from shortlist_server.acquisition import JobContext, PoolView


@dataclass(frozen=True)
class TableResult:
    pages: Iterable[pa.RecordBatch]
    facts: dict[str, str]
    """How it was made. They become the table's metadata."""

    @staticmethod
    def of(
        job: JobContext, view: PoolView, pages: Iterable[pa.RecordBatch], **facts: str
    ) -> "TableResult":
        """`view` is as the job narrowed it."""
        facts |= {"unscored": str(view.unscored), "embedding_source": view.sources.embeddings}
        job.note(*view.caveats())
        return TableResult(pages, facts | ({"note": "; ".join(job.notes)} if job.notes else {}))
