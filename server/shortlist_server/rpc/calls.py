"""The life of one admitted call: its threads, decoding, errors, log line and metrics."""

import errno
import logging
import re
import secrets
import sqlite3
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError

from shortlist.errors import InvalidInput, LimitExceeded, ServerError, ShortlistError, Timeout
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import failures, headers
from shortlist_index.sharding import Stopped
from shortlist_server.config import Caller
from shortlist_server.pools.jobs import Call
from shortlist_server.rpc import decode
from shortlist_server.rpc.handlers import Handlers
from shortlist_server.rpc.methods import Lane
from shortlist_server.rpc.metrics import Metrics

_THREADS = 32
_SMALL_BYTES, _LARGE_BYTES = 64 << 10, 4 << 20
_TRIMMED_SECONDS = 0.1
"""A shorter call cannot have left much in the heap."""
_WORST_GROWTH = 48
"""A message of nothing but empty fields takes this many times its size once parsed."""
_REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_log = logging.getLogger(__name__)


class Calls:
    def __init__(self, handlers: Handlers, max_jobs: int) -> None:
        self._handlers = handlers
        self._max_jobs = max_jobs
        self._jobs = threading.Semaphore(max_jobs)
        self._large = threading.Lock()
        # Each queued job waits on a thread. The spare threads refuse the jobs past the limit.
        self._lanes = {
            lane: ThreadPoolExecutor(_THREADS + max_jobs * (lane is Lane.JOBS), lane.value)
            for lane in Lane
        }
        self.metrics = Metrics(handlers)

    def handler(self, method: MethodDescriptor, caller: Caller, lane: Lane) -> Any:
        handlers = self._handlers.within(caller.pools)
        handle = getattr(handlers, method.name)

        def unary(payload: bytes, context: grpc.ServicerContext) -> bytes:
            with self.reported(method.name, caller, context) as facts:
                return bytes(handle(self._decode(method, payload, facts)).SerializeToString())

        def streaming(payload: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
            stop = threading.Event()
            if not context.add_callback(stop.set):
                stop.set()
            place = self._place_in_queue() if lane is Lane.JOBS else nullcontext()
            with self.reported(method.name, caller, context) as facts, place:
                request = self._decode(method, payload, facts)
                # Progress goes to clients that ask. The curation calls send it unasked.
                wanted = headers.PROGRESS in dict(context.invocation_metadata())
                wanted = wanted or lane is not Lane.JOBS or hasattr(request, "view")
                with closing(handle(request, Call(handlers.engine, stop))) as pages:
                    for page in pages:
                        if wanted or not page.HasField("progress"):
                            yield page.SerializeToString()

        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self.in_lane(lane, streaming))
        return grpc.unary_unary_rpc_method_handler(self.in_lane(lane, unary))

    def in_lane(self, lane: Lane, behaviour: Callable[..., Any]) -> Any:
        behaviour.experimental_thread_pool = self._lanes[lane]  # type: ignore[attr-defined]
        return behaviour

    @contextmanager
    def reported(
        self, method: str, caller: Caller | None, context: grpc.ServicerContext
    ) -> Iterator[dict[str, Any]]:
        """Turns errors into statuses. Yields the facts of the call's log line, to add to."""
        given = str(dict(context.invocation_metadata()).get(headers.REQUEST_ID, ""))
        request = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        facts: dict[str, Any] = {"request": request, "method": method, "status": "CANCELLED"}
        facts["caller"] = caller and caller.name
        began, level = time.perf_counter(), logging.INFO
        try:
            yield facts
            facts["status"] = "OK"
        except Exception as error:
            public = _public(error, request)
            facts |= {"status": failures.code_of(public).name, "error": type(public).__name__}
            if not isinstance(error, ShortlistError | Stopped):
                _log.exception("fault", extra={"facts": {"request": request}})
            elif isinstance(error, LimitExceeded | ServerError):
                level, facts["detail"] = logging.WARNING, str(error)
            traceback.clear_frames(error.__traceback__)  # or cycles keep the call's arrays
            failures.abort(context, public, request)
        finally:
            seconds = time.perf_counter() - began
            if seconds > _TRIMMED_SECONDS:
                self._handlers.engine.memory.trim()
            self.metrics.count(method, facts["status"], seconds)
            _log.log(level, "call", extra={"facts": facts | {"seconds": round(seconds, 6)}})

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        if not self._jobs.acquire(blocking=False):
            raise LimitExceeded(
                f"{self._max_jobs:,} jobs are running or queued, which is the limit (--max-jobs). "
                "Try again when some have ended."
            )
        try:
            with self.metrics.jobs.track_inprogress():
                yield
        finally:
            self._jobs.release()

    def _decode(self, method: MethodDescriptor, payload: bytes, facts: dict[str, Any]) -> Any:
        with self._large if len(payload) > _LARGE_BYTES else nullcontext():
            if len(payload) > _SMALL_BYTES:  # labels and status pass while a job fills the memory
                self._handlers.engine.memory.check(_WORST_GROWTH * len(payload))
            try:
                request = getattr(pb, method.input_type.name).FromString(payload)
            except DecodeError:
                raise InvalidInput(
                    f"the request is not a valid {method.input_type.name}."
                ) from None
        decode.check_counts(request)
        decode.refuse_unknown_fields(request)
        if pool := getattr(getattr(request, "view", request), "pool", ""):
            facts["pool"] = pool[:256]
        return request


def _public(error: Exception, request: str) -> ShortlistError:
    """The text of other exceptions may hold paths or other users' data."""
    if isinstance(error, ShortlistError):
        return error
    if isinstance(error, Stopped):
        return Timeout("the call was cancelled or passed its deadline.")
    if isinstance(error, MemoryError):
        return LimitExceeded("the server ran out of memory. Ask for less at once, or give it more.")
    if (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)) or (
        getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    ):
        return LimitExceeded("the server's disk is full, so nothing was stored. Free some space.")
    cause = error.strerror if isinstance(error, OSError) else type(error).__name__
    return ServerError(f"the server failed ({cause}). Its log has more, under request {request}.")
