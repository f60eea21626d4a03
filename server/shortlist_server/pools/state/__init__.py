"""A pool as it is now: its contents in memory, its lock, and what every kind of call checks."""

from shortlist_server.pools.state import checks
from shortlist_server.pools.state.catalog import Catalog
from shortlist_server.pools.state.checks import check_choice, check_name, check_range
from shortlist_server.pools.state.contents import Contents
from shortlist_server.pools.state.filters import Condition, Scope
from shortlist_server.pools.state.pool import Pool, Status
from shortlist_server.pools.state.scalars import label_array, scalar_array
