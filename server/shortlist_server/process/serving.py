"""Runs the server on a folder whose lock this process holds."""

import gc
import logging
import signal
import sqlite3
import ssl
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import grpc
from prometheus_client import generate_latest

from shortlist.errors import InvalidInput, Unavailable
from shortlist.wire import lifeline
from shortlist_index.backend import CPU, choose_device, prepare_gpu
from shortlist_index.sharding import LocalShard
from shortlist_server.config import Settings, Tokens, memory_quota, return_free_memory
from shortlist_server.pools.jobs import Engine, Memory
from shortlist_server.pools.state import Catalog
from shortlist_server.pools.writes import Uploads
from shortlist_server.process.folder import make_private
from shortlist_server.process.lifelines import Lifelines
from shortlist_server.process.monitoring import serve_metrics
from shortlist_server.rpc import Calls, Handlers, Server

_TIDY_SECONDS = 30.0
_LONGEST_SOCKET_DIRECTORY = 70  # a socket's whole path may have about 100 bytes
_log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    calls, handlers, devices = _calls(settings)
    ending = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):  # after Ray, which sets handlers of its own
        signal.signal(number, lambda *_: ending.set())

    short = len(tempfile.gettempdir().encode()) <= _LONGEST_SOCKET_DIRECTORY
    with tempfile.TemporaryDirectory(
        prefix=lifeline.SOCKETS_PREFIX, dir=None if short else "/tmp"
    ) as sockets:
        # Whoever can reach the private socket can read the folder too, so it takes no token.
        servers = [Server(calls, Tokens())]
        servers[0].grpc.add_insecure_port(f"unix:{sockets}/{lifeline.RPC_SOCKET}")
        if not settings.embedded:
            servers.append(Server(calls, settings.tokens))
            where = f"on {_bind(servers[1].grpc, settings)} ({devices})"
            if settings.metrics_port is not None:
                page = partial(generate_latest, calls.metrics.registry)
                where += f", metrics on port {serve_metrics(settings, page, ending)}"
        for server in servers:
            server.grpc.start()
        lifelines = Lifelines(settings.data, Path(sockets))
        idle = ending if settings.embedded else None
        threading.Thread(target=lifelines.watch, args=(idle,), daemon=True).start()
        try:
            _announce(settings.data, sockets)
        except OSError:  # on a full disk the port must still serve the labels
            if settings.embedded:
                raise
            _log.exception("shortlist.open will not find this server")
        gc.freeze()  # later collections skip the objects of torch's import
        gc.enable()
        if not settings.embedded:
            print(f"shortlist is serving {settings.data} {where}", flush=True)

        _tidy_until(ending, handlers, min(_TIDY_SECONDS, settings.upload_idle_seconds / 2))
        _log.info("stopping")
        deadline = time.monotonic() + settings.grace_seconds
        if handlers.catalog.ledger.in_place():
            (settings.data / lifeline.ADDRESS_FILE).unlink(missing_ok=True)
        for stopped in [server.stop(settings.grace_seconds) for server in servers]:
            stopped()
        handlers.uploads.drop_all()
        handlers.catalog.close(deadline - time.monotonic())


def _tidy_until(ending: threading.Event, handlers: Handlers, period: float) -> None:
    due = time.monotonic() + period
    # Short waits: a signal that lands on another thread is handled only when this one wakes.
    while not ending.wait(0.2):
        if time.monotonic() > due:
            due = time.monotonic() + period
            try:
                handlers.tidy()
            except (OSError, sqlite3.Error):
                _log.exception("could not tidy up")


def _calls(settings: Settings) -> tuple[Calls, Handlers, str]:
    """Also says where the arithmetic runs."""
    catalog = Catalog(settings.data, settings.disk_reserve)
    make_private(settings.data)
    memory = Memory(settings.memory or memory_quota(), return_free_memory)
    uploads = Uploads(settings.max_uploads, settings.upload_idle_seconds)
    if settings.ray:
        from shortlist_server.cluster.joining import Cluster

        cluster = Cluster(settings)
        cluster.follow(catalog)
        engine, counters = Engine(cluster.shards, CPU, memory), vars(cluster.traffic)
        where = f"shards on Ray: {', '.join(cluster.devices)}"
    else:
        if (device := choose_device(settings.device)) != CPU:
            prepare_gpu(device, settings.gpu_memory)
        engine, counters = Engine([LocalShard(device, memory.limit)], device, memory), {}
        where = str(device)
    handlers = Handlers(catalog, engine, uploads)
    calls = Calls(handlers, settings.max_jobs)
    for counter in counters.values():
        calls.metrics.registry.register(counter)
    return calls, handlers, where


def _bind(server: grpc.Server, settings: Settings) -> str:
    host = f"[{settings.host.strip('[]')}]" if ":" in settings.host else settings.host
    address, credentials = f"{host}:{settings.port}", _credentials(settings)
    try:
        if credentials:
            return f"{host}:{server.add_secure_port(address, credentials)} with TLS"
        return f"{host}:{server.add_insecure_port(address)}"
    except RuntimeError:
        raise Unavailable(f"cannot listen on {address}. If it is taken, change --port.") from None


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
    authority = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
    try:  # gRPC would only say that it cannot listen
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trial.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.tls_client_ca:
            trial.load_verify_locations(settings.tls_client_ca)
    except ssl.SSLError as error:
        raise InvalidInput(
            f"the TLS files are not PEM certificates and their unencrypted key: {error}"
        ) from None
    return grpc.ssl_server_credentials([pair], authority, bool(settings.tls_client_ca))


def _announce(folder: Path, sockets: str) -> None:
    draft = folder / f".{Path(sockets).name}"
    try:
        draft.write_text(sockets)
        draft.replace(folder / lifeline.ADDRESS_FILE)
    finally:
        draft.unlink(missing_ok=True)
