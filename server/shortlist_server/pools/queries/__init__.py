"""The calls that read what is stored, with no arithmetic: listings and the integrity check."""

from shortlist_server.pools.queries.audit import check_folder
from shortlist_server.pools.queries.listing import (
    list_batches,
    list_labels,
    list_models,
    list_picks,
    list_samples,
)
