"""The log, and the HTTP port for Prometheus and for probes."""

import json
import logging
import socket
import ssl
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from shortlist.errors import Unauthenticated
from shortlist_server.config import Settings

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("shortlist_server").setLevel(level.upper())


def serve_metrics(settings: Settings, page: Callable[[], bytes], ending: threading.Event) -> int:
    """Returns the port. It shares the host, the certificate and the tokens of the gRPC one."""

    class Pages(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = self._answer()
            self.send_response(status)
            self.send_header("Content-Type", _METRICS_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def _answer(self) -> tuple[HTTPStatus, bytes]:
            if self.path == "/healthz":
                return HTTPStatus.SERVICE_UNAVAILABLE if ending.is_set() else HTTPStatus.OK, b""
            if self.path != "/metrics":
                return HTTPStatus.NOT_FOUND, b""
            try:
                caller = settings.tokens.identify(self.headers.get("Authorization", ""))
            except Unauthenticated:
                return HTTPStatus.UNAUTHORIZED, b""
            # The page names every pool.
            return (HTTPStatus.OK, page()) if caller.pools is None else (HTTPStatus.FORBIDDEN, b"")

        def log_message(self, format: str, *args: Any) -> None:
            """A line for each probe would drown the log."""

    class Port(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET

        def handle_error(self, request: Any, client_address: Any) -> None:
            logging.getLogger(__name__).info("a metrics request failed", exc_info=True)

    port = Port((settings.host.strip("[]"), settings.metrics_port or 0), Pages)
    if settings.tls_cert:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(settings.tls_cert, settings.tls_key)
        # On the request's own thread, a stalled handshake holds up nobody else.
        port.socket = tls.wrap_socket(port.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=port.serve_forever, daemon=True).start()
    return port.server_port
