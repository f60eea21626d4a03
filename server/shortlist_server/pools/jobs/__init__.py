"""The calls that compute: selection, search and curation. Each goes through `run_job`."""

from shortlist_server.pools.jobs.curation import curate, find_clusters, find_duplicates, project
from shortlist_server.pools.jobs.engine import Engine
from shortlist_server.pools.jobs.insights import forgetting, pseudo_labels
from shortlist_server.pools.jobs.memory import Memory
from shortlist_server.pools.jobs.request import Selection
from shortlist_server.pools.jobs.runner import Call, Running, run_job
from shortlist_server.pools.jobs.searching import search
from shortlist_server.pools.jobs.selection import select
from shortlist_server.pools.jobs.tables import TableResult
from shortlist_server.pools.jobs.views import NOT_EXCLUDED, ViewRequest
