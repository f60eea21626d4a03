"""A gRPC server: the gate that every call passes, the service, health and reflection."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from shortlist.errors import PermissionDenied, ShortlistError, Unauthenticated
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import limits
from shortlist_server.config import Caller, Tokens
from shortlist_server.rpc.calls import Calls
from shortlist_server.rpc.handlers import METHODS
from shortlist_server.rpc.methods import Lane

SERVICE = pb.DESCRIPTOR.services_by_name["Shortlist"]

_MOST_CALLS = 1 << 15
_OPTIONS = {
    "grpc.max_receive_message_length": limits.MESSAGE_BYTES,
    "grpc.so_reuseport": 0,  # or a second server would silently share the port
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    # A client that vanishes must not keep its job and its threads.
    "grpc.keepalive_time_ms": 120_000,
}


class Server:
    def __init__(self, calls: Calls, tokens: Tokens) -> None:
        self.grpc = grpc.server(
            ThreadPoolExecutor(8, "gate"),
            interceptors=[_Gate(calls, tokens)],
            options=list(_OPTIONS.items()),
            maximum_concurrent_rpcs=_MOST_CALLS,
        )
        self._health = health.HealthServicer()
        self._health.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self.grpc)

    def stop(self, grace: float) -> Callable[[], object]:
        """Takes no new calls, and returns what waits for the running ones."""
        self._health.enter_graceful_shutdown()
        return self.grpc.stop(grace).wait


class _Gate(grpc.ServerInterceptor):
    """Decides from the headers alone, so that a stranger's message is never read."""

    def __init__(self, calls: Calls, tokens: Tokens) -> None:
        self._calls = calls
        self._tokens = tokens
        self._handlers: dict[tuple[Caller, str], Any] = {}

    def intercept_service(self, continuation: Any, details: Any) -> Any:
        service, _, name = details.method.removeprefix("/").partition("/")
        if service == health.SERVICE_NAME:  # probes have no token
            return continuation(details)
        known = service == SERVICE.full_name and name in METHODS
        try:
            caller = self._tokens.identify(
                dict(details.invocation_metadata).get("authorization", "")
            )
        except Unauthenticated as error:
            return self._refusal(name if known else "other", None, error)
        if service == reflection.SERVICE_NAME:
            return self._reflection(continuation(details))
        if not known:
            return None
        role, lane = METHODS[name]
        if caller.role < role:
            needed = f"this needs a token with the role {role.name.lower()}"
            refusal = PermissionDenied(f"{needed}, and yours is {caller.role.name.lower()}.")
            return self._refusal(name, caller, refusal)
        if (caller, name) not in self._handlers:
            method = SERVICE.methods_by_name[name]
            self._handlers[caller, name] = self._calls.handler(method, caller, lane)
        return self._handlers[caller, name]

    def _refusal(self, name: str, caller: Caller | None, error: ShortlistError) -> Any:
        def refuse(requests: Any, context: grpc.ServicerContext) -> Any:
            with self._calls.reported(name, caller, context):
                raise error

        return grpc.stream_stream_rpc_method_handler(refuse)

    def _reflection(self, handler: Any) -> Any:
        """Its streams stay open, so they are kept off the threads that answer health checks."""
        return handler and grpc.stream_stream_rpc_method_handler(
            self._calls.in_lane(Lane.LISTINGS, lambda *args: handler.stream_stream(*args)),
            handler.request_deserializer,
            handler.response_serializer,
        )
