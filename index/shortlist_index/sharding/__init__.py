"""Runs an algorithm over shards, each of which owns a range of ordinals.

An algorithm never touches stored rows itself. It opens a job on some rows, and then *sweeps*: it
has each shard run a module-level function on its share of them. Arguments and results can be
pickled, so a shard may be in another process.
"""

from shortlist_index.sharding.compute import Compute, ShardedJob, spans
from shortlist_index.sharding.control import (
    Check,
    Progress,
    ShardLost,
    Stopped,
    carry_on,
    unreported,
)
from shortlist_index.sharding.ranking import (
    NegativeScore,
    Ranked,
    Scorer,
    Ties,
    merge_ranked,
    negated_score,
    power_sample,
    scores_below,
    stored_score,
    top_k,
)
from shortlist_index.sharding.shards import LocalShard, Shard, ShardTask
