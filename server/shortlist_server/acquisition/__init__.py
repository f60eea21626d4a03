"""What a strategy is given, how it is declared, and the steps that several strategies share.

In active learning, *acquisition* is the choice of what to label next. Search and curation read the
same `PoolView`, and run in the same `JobContext`.
"""

from shortlist_server.acquisition.context import JobContext
from shortlist_server.acquisition.covering import cover_rows
from shortlist_server.acquisition.declaration import NoOptions, Picks, Strategy, bounded, strategy
from shortlist_server.acquisition.needs import (
    COMMITTEE,
    EMBEDDINGS,
    GRADIENTS,
    PROBABILITIES,
    VOTES,
    PushedScore,
    ScoreOptions,
)
from shortlist_server.acquisition.proxy import are_classes, with_proxy
from shortlist_server.acquisition.rows import (
    EXACT_ROWS,
    clusters_of,
    covered_points,
    labeled_with,
    pending_with,
    rows_with,
    sample_of,
)
from shortlist_server.acquisition.scores import (
    as_problems,
    as_weights,
    bald_score,
    entropy_of,
    entropy_score,
    least_confidence_of,
    least_confidence_score,
    margin_of,
    margin_score,
    most_uncertain,
    uncertainty_of,
)
from shortlist_server.acquisition.sources import PROXY, ModelView, ProxyWeights, Vectors
from shortlist_server.acquisition.top_scores import RankOptions, rank
from shortlist_server.acquisition.view import Need, PoolView
