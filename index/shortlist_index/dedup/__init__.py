"""Finding copies and near-duplicates."""

from shortlist_index.dedup.grid_hash import first_copies
from shortlist_index.dedup.near_duplicates import OrderedRows, find_twins
