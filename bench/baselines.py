"""Careful NumPy, which is what a good engineer would write, and the floors for ingest."""

import multiprocessing
import os
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

from workload import BATCH, Workload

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
    for _ in range(BATCH):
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
    while len(picks) < BATCH:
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
    return np.argsort(-scores)[:BATCH]


def margin(w: Workload) -> np.ndarray:
    best = np.partition(w.p, -2)[:, -2:]
    gaps = best[:, 1] - best[:, 0]
    gaps[w.labeled] = np.inf
    return np.argpartition(gaps, BATCH)[:BATCH]


def write_and_fsync(data: np.ndarray, folder: Path) -> float:
    start = time.perf_counter()
    with (folder / "plain").open("wb") as file:
        file.write(data.data)
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    (folder / "plain").unlink()
    return seconds


def bare_upload(data: np.ndarray, folder: Path) -> float:
    """Raw bytes to a grpcio server, in another process, that drops them."""
    address, raw = f"unix:{folder}/sink", data.data.cast("B")
    sink = multiprocessing.get_context("spawn").Process(target=_sink, args=(address,), daemon=True)
    sink.start()
    with grpc.insecure_channel(address, [("grpc.max_reconnect_backoff_ms", 100)]) as channel:
        send, flying = channel.unary_unary("/Sink/Drop"), deque()
        send(b"", wait_for_ready=True)
        start = time.perf_counter()
        for at in range(0, len(raw), CHUNK_BYTES):
            flying.append(send.future(bytes(raw[at : at + CHUNK_BYTES])))
            if len(flying) == 4:
                flying.popleft().result()
        for future in flying:
            future.result()
        seconds = time.perf_counter() - start
    sink.kill()
    sink.join()
    return seconds


def _sink(address: str) -> None:
    drop = {"Drop": grpc.unary_unary_rpc_method_handler(lambda *_: b"")}
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("Sink", drop)]
    )
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()
