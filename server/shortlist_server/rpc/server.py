"""A gRPC server around the handlers: tokens, cancellation and errors, each in one place."""

import hmac
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError

from shortlist.errors import InvalidInput, ServerError, ShortlistError, Timeout, Unauthenticated
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import failures, limits
from shortlist_index.shards import Stopped
from shortlist_server.rpc.handlers import Handlers

_THREADS = 128
_OPTIONS = {
    "grpc.max_receive_message_length": limits.MESSAGE_BYTES,
    "grpc.so_reuseport": 0,  # or a second server would silently share the port
    "grpc.http2.min_ping_interval_without_data_ms": 10_000,
}
_log = logging.getLogger(__name__)


def make_server(handlers: Handlers, token: str | None) -> grpc.Server:
    service = pb.DESCRIPTOR.services_by_name["Shortlist"]
    methods = {method.name: _method(handlers, method, token) for method in service.methods}
    return grpc.server(
        ThreadPoolExecutor(_THREADS, "rpc"),
        [grpc.method_handlers_generic_handler(service.full_name, methods)],
        options=list(_OPTIONS.items()),
    )


def _method(handlers: Handlers, method: MethodDescriptor, token: str | None) -> Any:
    handle, request_type = getattr(handlers, method.name), getattr(pb, method.input_type.name)

    def admit(payload: bytes, context: grpc.ServicerContext) -> Any:
        if token:
            given = str(dict(context.invocation_metadata()).get("authorization", ""))
            if not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
                raise Unauthenticated("the token is missing or wrong. Set SHORTLIST_TOKEN.")
        try:
            return request_type.FromString(payload)
        except DecodeError:
            raise InvalidInput(f"the request is not a valid {method.input_type.name}.") from None

    def unary(payload: bytes, context: grpc.ServicerContext) -> bytes:
        with _failures_reported(method.name, context):
            return bytes(handle(admit(payload, context)).SerializeToString())

    def streaming(payload: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        stop = threading.Event()
        if not context.add_callback(stop.set):
            stop.set()
        with _failures_reported(method.name, context):
            for page in handle(admit(payload, context), stop):
                yield page.SerializeToString()

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(streaming)
    return grpc.unary_unary_rpc_method_handler(unary)


@contextmanager
def _failures_reported(method: str, context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except ShortlistError as error:
        failures.abort(context, error)
    except Stopped:
        failures.abort(context, Timeout("the call was cancelled or passed its deadline."))
    except Exception as error:
        _log.exception("%s failed", method)
        # Other exceptions' text may hold paths or other users' data.
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        failures.abort(context, ServerError(f"the server failed ({cause}). Its log says more."))
