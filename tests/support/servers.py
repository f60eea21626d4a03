import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import psutil
import torch

import shortlist
from shortlist_index.shards import LocalShard
from shortlist_server.pools.catalog import Catalog
from shortlist_server.pools.engine import Engine
from shortlist_server.rpc.handlers import Handlers
from shortlist_server.rpc.server import make_server

CPU = torch.device("cpu")
SHORTLIST = [sys.executable, "-m", "shortlist"]


def copied(value):
    return pickle.loads(pickle.dumps(value))


class PicklingShard(LocalShard):
    """Shares no memory with its caller, like a shard in another process."""

    def open(self, job, rows, source, span, stop):
        super().open(job, *copied((rows, source, span)), stop)

    def start(self, job, function, *args):
        result = super().start(job, *copied((function, *args)))
        return lambda: copied(result())


@contextmanager
def sharded_service(folder):
    """A real gRPC server in this process, on three shards."""
    engine = Engine([PicklingShard(CPU) for _ in range(3)], CPU)
    server = make_server(Handlers(Catalog(folder), engine), None)
    with tempfile.TemporaryDirectory() as sockets:
        server.add_insecure_port(f"unix:{sockets}/rpc")
        server.start()
        with shortlist.connect(f"unix:{sockets}/rpc") as service:
            yield service
        server.stop(0).wait()


class Served:
    def __init__(self, folder, **environment):
        self.folder, self.port, self._environment = folder, 0, environment
        self.start()

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        self.process = subprocess.Popen(
            [*SHORTLIST, "serve", "--data", str(self.folder), "--port", str(self.port)],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | self._environment,
        )
        self.port = int(re.search(r"on 127\.0\.0\.1:(\d+)", self.process.stdout.readline())[1])

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def restart(self):
        self.kill()
        self.start()


@contextmanager
def replies_dropped_once(address):
    """A proxy that lets each distinct request through, but loses the first reply to it."""
    seen, channel = set(), grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])

    class Forward(grpc.GenericRpcHandler):
        def service(self, details):
            def forward(request, context):
                try:
                    replies = list(channel.unary_stream(details.method)(request))
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())
                if (details.method, request) not in seen:
                    seen.add((details.method, request))
                    context.abort(grpc.StatusCode.UNAVAILABLE, "dropped")
                yield from replies

            return grpc.unary_stream_rpc_method_handler(forward)

    proxy = grpc.server(ThreadPoolExecutor(8), [Forward()])
    port = proxy.add_insecure_port("127.0.0.1:0")
    proxy.start()
    yield f"127.0.0.1:{port}"
    proxy.stop(0).wait()
    channel.close()


def server_process(folder):
    """The live server that holds `folder`, or None."""
    for process in psutil.process_iter(["cmdline"]):
        if {"shortlist_server", str(folder)} <= set(process.info["cmdline"] or ()):
            return process
    return None


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return result
