import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import psutil
import torch
from prometheus_client.parser import text_string_to_metric_families

import shortlist
from shortlist_index.backend.device import CPU, choose_device, prepare_gpu
from shortlist_index.sharding.shards import LocalShard
from shortlist_server.cluster.packing import pack, unpack
from shortlist_server.config.access import Tokens
from shortlist_server.pools.jobs.engine import Engine
from shortlist_server.pools.jobs.memory import Memory
from shortlist_server.pools.state.catalog import Catalog
from shortlist_server.pools.writes.uploads import Uploads
from shortlist_server.rpc.calls import Calls
from shortlist_server.rpc.handlers import Handlers
from shortlist_server.rpc.server import Server

DEVICE = choose_device(os.environ.get("SHORTLIST_DEVICE", "cpu"))
if DEVICE != CPU:
    prepare_gpu(DEVICE, 1 << 30)
CUDA_BUILD = torch.version.cuda is not None
"""Such a torch takes about 200 MB more as it loads, and reserves far more."""
SHORTLIST = [sys.executable, "-m", "shortlist"]


def copied(value):
    """As on Ray, tensors arrive on the CPU."""
    packed, segments = pack(value, range(1 << 62))
    return unpack(packed, segments)


class PicklingShard(LocalShard):
    """Shares no memory with its caller, like a shard in another process."""

    def open(self, job, rows, source, span, *control):
        super().open(job, *copied((rows, source, span)), *control)

    def start(self, job, function, *args):
        result = super().start(job, *copied((function, *args)))
        return lambda: copied(result())


@contextmanager
def service_in_process(folder, shards=None, tokens=None, token=None, **options):
    """A real gRPC server that starts in milliseconds."""
    engine, catalog = (
        Engine(shards or [LocalShard(DEVICE)], DEVICE, Memory(1 << 40)),
        Catalog(folder),
    )
    calls = Calls(Handlers(catalog, engine, Uploads(64, 3600)), 64)
    server = Server(calls, tokens or Tokens())
    with tempfile.TemporaryDirectory() as sockets:
        server.grpc.add_insecure_port(f"unix:{sockets}/rpc")
        server.grpc.start()
        try:
            with shortlist.connect(f"unix:{sockets}/rpc", token, **options) as service:
                yield service
        finally:
            server.stop(0)()
            catalog.close(10)


def sharded_service(folder):
    return service_in_process(folder, [PicklingShard(DEVICE) for _ in range(3)])


class Served:
    """`shortlist serve` on loopback. Its log goes to `self.log`."""

    def __init__(self, folder, *flags, prefix=(), **environment):
        self.folder, self.port, self._environment = folder, 0, environment
        self._command = [*prefix, *SHORTLIST, "serve", "--data", str(folder), *map(str, flags)]
        self.log = folder.with_name(f"{folder.name}.log")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._command, "--port", str(self.port)],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | {"TMPDIR": str(self.folder.parent)} | self._environment,
            )
        self.banner = self.process.stdout.readline()
        assert self.banner, self.log.read_text()
        self.port = int(re.search(r"on 127\.0\.0\.1:(\d+)", self.banner)[1])

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def metrics(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = opener.open(f"http://127.0.0.1:{self.banner.split()[-1]}/metrics").read().decode()
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
        }

    def logged(self):
        lines = self.log.read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]

    def restart(self):
        self.kill()
        self.start()


def channel_to(address):
    """For calls that the client would never make."""
    options = {"grpc.enable_http_proxy": 0, "grpc.max_receive_message_length": -1}
    return grpc.insecure_channel(address, list(options.items()))


def status_of(channel, method, payload=b"", token=None):
    """The code and text with which a call ends. `method` is one of the service's, or a path."""
    path = method if method.startswith("/") else f"/shortlist.v1.Shortlist/{method}"
    metadata = [("authorization", f"Bearer {token}")] if token else []
    try:
        list(channel.unary_stream(path)(payload, 60, metadata))
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return "OK", ""


@contextmanager
def replies_dropped_once(address):
    """A proxy that lets each distinct request through, but loses the first reply to it."""
    seen, channel = set(), channel_to(address)

    class Forward(grpc.GenericRpcHandler):
        def service(self, details):
            def forward(request, context):
                try:
                    replies = list(channel.unary_stream(details.method)(request))
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())
                if (key := hash((details.method, request))) not in seen:
                    seen.add(key)
                    context.abort(grpc.StatusCode.UNAVAILABLE, "dropped")
                yield from replies

            return grpc.unary_stream_rpc_method_handler(forward)

    proxy = grpc.server(ThreadPoolExecutor(16), [Forward()])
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
