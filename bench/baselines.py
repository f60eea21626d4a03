"""Careful NumPy, which is what a good engineer would write; plain FAISS; and the floors."""

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import faiss
import grpc
import numpy as np
from scipy.sparse import csr_array

from workload import Workload

BLOCK = 4096
CHUNK_BYTES = 2 << 20


def bare_product(w: Workload) -> None:
    centres, out = w.x[w.labeled].T.copy(), np.empty((BLOCK, len(w.labeled)), np.float32)
    for start in range(0, len(w.x), BLOCK):
        block = w.x[start : start + BLOCK]
        np.matmul(block, centres, out=out[: len(block)])


def k_center(w: Workload) -> np.ndarray:
    norms = np.einsum("ij,ij->i", w.x, w.x)
    centres, nearest = -2 * w.x[w.labeled].T, np.empty(len(w.x), np.float32)
    for start in range(0, len(w.x), BLOCK):
        table = w.x[start : start + BLOCK] @ centres
        table += norms[w.labeled]
        nearest[start : start + BLOCK] = table.min(1)
    nearest += norms
    picks = []
    for _ in range(w.batch):
        picks.append(pick := nearest.argmax())
        np.minimum(nearest, norms + norms[pick] - 2 * (w.x @ w.x[pick]), out=nearest)
    return np.array(picks)


def badge(w: Workload) -> np.ndarray:
    rng, residuals = np.random.default_rng(0), w.p.copy()
    residuals[w.ids, w.p.argmax(1)] -= 1
    norms = np.einsum("ij,ij->i", w.x, w.x) * np.einsum("ij,ij->i", residuals, residuals)
    nearest = np.full(len(w.x), np.inf, np.float32)
    nearest[w.labeled] = 0
    picks = [norms.argmax()]
    while len(picks) < w.batch:
        inner = (w.x @ w.x[picks[-1]]) * (residuals @ residuals[picks[-1]])
        np.minimum(nearest, np.maximum(norms + norms[picks[-1]] - 2 * inner, 0), out=nearest)
        total = np.cumsum(nearest, dtype=np.float64)
        picks.append(np.searchsorted(total, rng.random() * total[-1]))
    return np.array(picks)


def cal(w: Workload) -> np.ndarray:
    centres, q = -2 * w.x[w.labeled].T, w.p[w.labeled]
    norms, entropies = (centres**2).sum(0) / 4, -(q * np.log(q)).sum(1)
    scores = np.empty(len(w.x))
    for start in range(0, len(w.x), BLOCK):
        rows = slice(start, start + BLOCK)
        table = w.x[rows] @ centres
        table += norms
        near = np.argpartition(table, 10)[:, :10]
        scores[rows] = -(q[near].mean(1) * np.log(w.p[rows])).sum(1) - entropies[near].mean(1)
    scores[w.labeled] = -np.inf
    return np.argsort(-scores)[: w.batch]


def kmeans(w: Workload) -> np.ndarray:
    plain = faiss.Kmeans(w.x.shape[1], min(1000, len(w.x) // 100))
    plain.train(w.x)
    return plain.assign(w.x)[1]


def inertia(w: Workload, groups: np.ndarray) -> float:
    members = csr_array((np.ones(len(w.x), "f4"), (groups, w.ids)))
    explained = (np.square(members @ w.x, dtype="f8").sum(1) / members.sum(1).clip(1)).sum()
    return np.einsum("ij,ij->i", w.x, w.x).sum(dtype="f8") - explained


def true_neighbours(x: np.ndarray, queries: np.ndarray) -> np.ndarray:
    norms, step = np.einsum("ij,ij->i", x, x), 125
    tables = (norms - 2 * queries[at : at + step] @ x.T for at in range(0, len(queries), step))
    return np.vstack([np.argpartition(table, 10)[:, :10].copy() for table in tables])


def recall(truth: np.ndarray, found: np.ndarray) -> float:
    return float((truth[:, :, None] == found.reshape(len(truth), 1, -1)).any(2).mean())


def ivf_at_recall(x: np.ndarray, queries: np.ndarray, truth: np.ndarray, wanted: float) -> float:
    """The seconds of a search with the fewest probes, in steps of a quarter, that reach it."""
    index = faiss.index_factory(x.shape[1], "IVF1024,Flat")
    index.train(x[::20].copy())
    index.add(x)
    index.nprobe = 16
    while recall(truth[:200], index.search(queries[:200], 10)[1]) < wanted:
        index.nprobe += index.nprobe // 4
    start = time.perf_counter()
    index.search(queries, 10)
    return time.perf_counter() - start


def write_and_fsync(data: np.ndarray, folder: Path) -> float:
    start = time.perf_counter()
    with (folder / "plain").open("wb") as file:
        file.write(data.data)
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    (folder / "plain").unlink()
    return seconds


def bare_upload(data: np.ndarray, folder: Path) -> float:
    raw, flying = data.data.cast("B"), deque()
    with _sink_calls(folder) as send:
        start = time.perf_counter()
        for at in range(0, len(raw), CHUNK_BYTES):
            flying.append(send.future(bytes(raw[at : at + CHUNK_BYTES])))
            if len(flying) == 4:
                flying.popleft().result()
        for future in flying:
            future.result()
        return time.perf_counter() - start


@contextmanager
def empty_calls(folder: Path) -> Iterator[tuple[Callable[[], object], Callable[[], object]]]:
    """An empty gRPC call, and one small write with its fsync."""
    with _sink_calls(folder) as send, (folder / "small").open("wb", 0) as file:
        yield lambda: send(b""), lambda: (file.write(bytes(4096)), os.fsync(file.fileno()))


@contextmanager
def _sink_calls(folder: Path) -> Iterator[grpc.UnaryUnaryMultiCallable]:
    """Raw bytes to a grpcio server, in another process, that drops them."""
    address = f"unix:{folder}/sink"
    sink = multiprocessing.get_context("spawn").Process(target=_sink, args=(address,), daemon=True)
    sink.start()
    with grpc.insecure_channel(address, [("grpc.max_reconnect_backoff_ms", 100)]) as channel:
        send = channel.unary_unary("/Sink/Drop")
        send(b"", wait_for_ready=True)
        yield send
    sink.kill()
    sink.join()


def _sink(address: str) -> None:
    drop = {"Drop": grpc.unary_unary_rpc_method_handler(lambda *_: b"")}
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("Sink", drop)]
    )
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()
