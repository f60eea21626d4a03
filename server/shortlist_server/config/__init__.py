"""What a process is told as it starts: settings, tokens, quotas, and the tuning of its libraries.

Nothing here loads torch or FAISS, since they read some of their settings only as they load.
"""

from shortlist_server.config.access import Caller, Role, Tokens
from shortlist_server.config.quota import memory_quota
from shortlist_server.config.settings import Settings, parse_settings
from shortlist_server.config.tuning import return_free_memory, tune_process
