"""Greedy algorithms that pick a diverse subset."""

from shortlist_index.selection.coverage import facility_location
from shortlist_index.selection.k_center import farthest_from_centres, greedy_k_center
from shortlist_index.selection.lazy import lazy_greedy
