"""What is on disk: immutable Arrow *segments*, and a SQLite *ledger* that lists them.

A sample is known here by its *ordinal*, its number within its pool. A *stack* is the segments of a
pool's samples, or of one model, read as one table.
"""

from shortlist_server.store.backup import backup_chunks
from shortlist_server.store.batches import STREAM, Batch, Batches, Report
from shortlist_server.store.column_names import (
    EMBEDDINGS,
    GRADIENTS,
    ID,
    LENGTHS_OF,
    METADATA,
    PREDICTED,
    PROBABILITIES,
    SCORES,
)
from shortlist_server.store.ids import IdIndex, id_keys
from shortlist_server.store.ledger import Ledger
from shortlist_server.store.manifest import (
    Manifest,
    PoolRecord,
    Scalar,
    StoredModel,
    create_pool,
    read_pools,
)
from shortlist_server.store.marks import Marks, State
from shortlist_server.store.merging import needed_rows, small_segments, stale_segment
from shortlist_server.store.migrations import migrate
from shortlist_server.store.renumbering import renumber_if_sparse
from shortlist_server.store.runs import Runs
from shortlist_server.store.segments import Columns, Segment, SegmentWriter, is_matrix, make_durable
from shortlist_server.store.stack import Column, Stack, by_bytes, in_ordinal_order
