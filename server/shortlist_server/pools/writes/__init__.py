"""The calls that store something: add, push, label and the other changes of state, and streams."""

from shortlist_server.pools.writes import marking
from shortlist_server.pools.writes.adding import Addition, NewSamples
from shortlist_server.pools.writes.barriers import Barriers
from shortlist_server.pools.writes.marking import Marking, Targets
from shortlist_server.pools.writes.outputs import Outputs
from shortlist_server.pools.writes.publishing import delete_model
from shortlist_server.pools.writes.pushing import Push
from shortlist_server.pools.writes.streams import Offer, offer, open_stream
from shortlist_server.pools.writes.uploads import Chunk, Uploads
