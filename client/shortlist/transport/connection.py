"""One gRPC channel, with retries. Every request is safe to repeat, so all are retried alike."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from shortlist.errors import InvalidInput, ShortlistError, Timeout, Unavailable
from shortlist.progress import progress
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import failures, headers, limits, versions

Result = TypeVar("Result")

_SERVICE = pb.DESCRIPTOR.services_by_name["Shortlist"]
_IN_FLIGHT = limits.CHUNKS_IN_FLIGHT // 2
_OPTIONS = {
    "grpc.max_receive_message_length": limits.MESSAGE_BYTES * 2,
    "grpc.enable_http_proxy": 0,  # otherwise $http_proxy gets even the calls to localhost
    "grpc.enable_retries": 0,
    "SingleThreadedUnaryStream": 1,  # otherwise each streamed reply starts a thread
    "grpc.use_local_subchannel_pool": 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.http2.max_pings_without_data": 0,
}
# A server that answers no ping for this long counts as gone, whatever call is waiting on it.
_SILENCE_OPTIONS = (
    "grpc.keepalive_time_ms",
    "grpc.keepalive_timeout_ms",
    "grpc.http2.ping_timeout_ms",
    "grpc.min_reconnect_backoff_ms",  # despite its name, how long a connection may take to open
)
LEAST_SILENCE, _MOST_SILENCE = 2.0, 20.0
_LONGEST_TIMEOUT = 1e9  # a longer one overflows gRPC's clock
# A server that stops cancels the calls that it has not answered.
_TRANSIENT = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_GREETING = pb.ListStrategiesRequest()
# How an error describes a late field (see wire/versions.py) that is not an argument's name.
_LATE_NAMES = {"kept": "which keys a record leaves out"}
_CALL_NAMES = {
    "GetPool": "pool",
    "GetBatch": "batch",
    "AwaitParts": "push",
    "ListStrategies": "connect",
    "OpenStream": "stream",
}


class Endpoint(Protocol):
    """Where a server is: `Remote` at a fixed address, or `Embedded` on a folder."""

    def address(self) -> str:
        """Where the server is now. Asked again after every failure to reach it."""

    def close(self) -> None: ...


class Remote:
    def __init__(self, address: str) -> None:
        self._address = address

    def address(self) -> str:
        return self._address

    def close(self) -> None:
        """A remote server outlives its clients."""


class Connection:
    """Makes calls by their gRPC method's name, and raises their failures as shortlist's errors."""

    def __init__(
        self,
        endpoint: Endpoint,
        token: str | None,
        retry_for: float,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self._credentials = credentials
        self._endpoint = endpoint
        bearer = [("authorization", f"Bearer {token}")] if token else []
        self._metadata = (*bearer, (headers.PROGRESS, "1"))
        self._retry_for = retry_for
        self._lock = threading.Lock()
        self._channel: grpc.Channel | None = None
        self._opened_for = (0, "")  # the process id and address that the channel was made for
        self._stubs: dict[str, Any] = {}
        self._closed = False

    def call(
        self,
        method: str,
        request: Message,
        timeout: float | None = None,
        retry_for: float | None = None,
        keep: Callable[[Any], bool] | None = None,
    ) -> Any:
        """Returns the reply, or a list of its pages if the method streams.

        `keep` is called on each page as it arrives, and only the pages that it accepts are listed.
        """
        self._require_known(method, request)
        return self._call(method, _serialize(method, request), timeout, retry_for, keep)

    def call_job(self, method: str, request: Message, timeout: float | None = None) -> list[Any]:
        """Makes a call that may run long, and returns its pages. A terminal shows its progress."""
        with progress(_call_name(method), 100, "%") as advance:
            shown = 0

            def is_result(page: Any) -> bool:
                nonlocal shown
                step = max(0, int(100 * page.progress) - shown)
                shown += step
                advance(step)
                return not page.HasField("progress")

            return list(self.call(method, request, timeout, keep=is_result))

    def call_each(self, method: str, requests: Iterable[Message]) -> None:
        """Sends requests whose order does not matter, a few at a time."""
        in_flight: deque[tuple[bytes, Any]] = deque()

        def finish_oldest() -> None:
            payload, future = in_flight.popleft()
            if failure := future.exception():
                if failure.code() not in _TRANSIENT:
                    raise _error(method, failure)
                self._call(method, payload, None, None)

        try:
            for request in requests:
                self._require_known(method, request)
                payload = _serialize(method, request)
                future = self._stub(method).future(payload, None, self._metadata)
                in_flight.append((payload, future))
                if len(in_flight) == _IN_FLIGHT:
                    finish_oldest()
            while in_flight:
                finish_oldest()
        finally:
            for _, future in in_flight:
                future.cancel()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._channel and self._opened_for[0] == os.getpid():
                self._channel.close()
            self._endpoint.close()

    def _require_known(self, method: str, request: Message) -> None:
        """Refuses a request with a field that an older server would silently ignore.

        The answer is not cached, since the server may have been replaced between calls.
        """
        late = next(versions.late_fields(request), None)
        if late and not self.call("ListStrategies", _GREETING).refuses_unknown_fields:
            raise InvalidInput(
                f"{_call_name(method)}: the server is older than this client, and would ignore "
                f"{_LATE_NAMES.get(late, f'{late}=')}. Upgrade the server."
            )

    def _call(
        self,
        method: str,
        payload: bytes,
        timeout: float | None,
        retry_for: float | None,
        keep: Any = None,
    ) -> Any:
        deadline = None if timeout is None else time.monotonic() + min(timeout, _LONGEST_TIMEOUT)

        def attempt() -> Any:
            left = None if deadline is None else deadline - time.monotonic()
            reply = self._stub(method)(payload, left, self._metadata)
            if isinstance(reply, Message):
                return reply
            try:
                return list(filter(keep, reply) if keep else reply)
            finally:
                reply.cancel()  # so that Ctrl-C stops the server's work

        return self._retry(method, attempt, self._retry_for if retry_for is None else retry_for)

    def _retry(self, method: str, attempt: Callable[[], Result], retry_for: float) -> Result:
        give_up, pause = None, 0.02
        while True:
            try:
                return attempt()
            except grpc.RpcError as failure:
                if failure.code() not in _TRANSIENT:
                    raise _error(method, failure) from None
                give_up = give_up or time.monotonic() + retry_for
                if time.monotonic() >= give_up:
                    raise Unavailable(
                        f"no shortlist server answered at {self._opened_for[1]} for {retry_for:g} "
                        f"seconds ({failure.details()}). Check the address, and that both sides "
                        "use TLS or neither does; or start one with `shortlist serve`."
                    ) from None
            time.sleep(pause)
            pause = min(pause * 2, 0.5)

    def _stub(self, method: str) -> Any:
        with self._lock:
            if self._closed:
                raise ShortlistError("this service is closed. Open or connect to it again.")
            # A channel does not survive a fork, and an embedded server moves when it restarts.
            wanted = (os.getpid(), self._endpoint.address())
            if self._channel is None or wanted != self._opened_for:
                silence = round(1000 * min(max(self._retry_for, LEAST_SILENCE), _MOST_SILENCE))
                options = [*_OPTIONS.items(), *((name, silence) for name in _SILENCE_OPTIONS)]
                if self._credentials:
                    self._channel = grpc.secure_channel(wanted[1], self._credentials, options)
                else:
                    self._channel = grpc.insecure_channel(wanted[1], options)
                self._opened_for, self._stubs = wanted, {}
            if method not in self._stubs:
                described, channel = _SERVICE.methods_by_name[method], self._channel
                make = channel.unary_stream if described.server_streaming else channel.unary_unary
                parse = getattr(pb, described.output_type.name).FromString
                self._stubs[method] = make(f"/{_SERVICE.full_name}/{method}", None, parse)
            return self._stubs[method]


def _serialize(method: str, request: Message) -> bytes:
    payload = request.SerializeToString()
    if len(payload) > limits.MESSAGE_BYTES:
        raise InvalidInput(
            f"{_call_name(method)}: the request has {len(payload):,} bytes; the limit is "
            f"{limits.MESSAGE_BYTES:,}. Shorten its longest row or list."
        )
    return payload


def _call_name(method: str) -> str:
    """The Python call that a method serves, such as `create_pool` for CreatePool."""
    words = re.findall("[A-Z][a-z]*", method.removeprefix("List"))
    return _CALL_NAMES.get(method, "_".join(words).lower())


def _error(method: str, failure: grpc.RpcError) -> ShortlistError:
    kind, details = failures.error_type(failure), failure.details()
    if kind is Timeout and method == "Select":
        details = "no batch within the timeout, so the work was stopped. Allow it more time."
    return kind(f"{_call_name(method)}: {details}")
