"""Runs the server on a folder whose lock this process holds."""

import logging
import signal
import sqlite3
import tempfile
import threading
from pathlib import Path

import grpc

from shortlist.errors import Unavailable
from shortlist.wire import lifeline
from shortlist_index.device import choose_device
from shortlist_index.shards import LocalShard
from shortlist_server.pools.catalog import Catalog
from shortlist_server.pools.engine import Engine
from shortlist_server.process.lifelines import Lifelines
from shortlist_server.process.settings import Settings
from shortlist_server.process.tuning import return_free_memory
from shortlist_server.rpc.handlers import Handlers
from shortlist_server.rpc.server import make_server

_TIDY_SECONDS = 30.0
_GRACE_SECONDS = 10.0
_LONGEST_SOCKET_DIRECTORY = 70  # a socket's whole path may have about 100 bytes


def serve(settings: Settings) -> None:
    ending = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: ending.set())
    device = choose_device(settings.device)
    catalog = Catalog(settings.data)
    handlers = Handlers(catalog, Engine([LocalShard(device)], device, return_free_memory))

    short = len(tempfile.gettempdir().encode()) <= _LONGEST_SOCKET_DIRECTORY
    with tempfile.TemporaryDirectory(prefix="shortlist-", dir=None if short else "/tmp") as sockets:
        # Whoever can reach the private socket can read the folder too, so it takes no token.
        servers = [make_server(handlers, None)]
        servers[0].add_insecure_port(f"unix:{sockets}/{lifeline.RPC_SOCKET}")
        if not settings.embedded:
            servers.append(make_server(handlers, settings.token))
            address = _bind(servers[1], settings.host, settings.port)
        for server in servers:
            server.start()
        lifelines = Lifelines(settings.data, Path(sockets))
        idle = ending if settings.embedded else None
        threading.Thread(target=lifelines.watch, args=(idle,), daemon=True).start()
        _announce(settings.data, sockets)
        if not settings.embedded:
            print(f"shortlist is serving {settings.data} on {address} ({device})", flush=True)

        while not ending.wait(_TIDY_SECONDS):
            try:
                handlers.tidy()
            except (OSError, sqlite3.Error):  # such as a full disk, which must not stop the reads
                logging.exception("could not tidy up")
        (settings.data / lifeline.ADDRESS_FILE).unlink(missing_ok=True)
        for stopped in [server.stop(_GRACE_SECONDS) for server in servers]:
            stopped.wait()
        catalog.ledger.close()


def _bind(server: grpc.Server, host: str, port: int) -> str:
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    try:
        return f"{host}:{server.add_insecure_port(f'{host}:{port}')}"
    except RuntimeError:
        raise Unavailable(
            f"cannot listen on {host}:{port}. If it is taken, change --port."
        ) from None


def _announce(folder: Path, sockets: str) -> None:
    draft = folder / f"{lifeline.ADDRESS_FILE}.new"
    draft.write_text(sockets)
    draft.replace(folder / lifeline.ADDRESS_FILE)
