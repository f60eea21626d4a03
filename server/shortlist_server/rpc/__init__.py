"""gRPC: each handler decodes a request, calls one function of `pools`, and encodes."""

from shortlist_server.rpc.calls import Calls
from shortlist_server.rpc.handlers import Handlers
from shortlist_server.rpc.server import Server
