"""The class that Ray starts on a node. It tunes the process before torch and FAISS load."""

import hashlib
import os
from pathlib import Path
from typing import Any

import ray
import shortlist_index
import shortlist_server
from shortlist_server.config import tune_process


def code_digest() -> str:
    """Functions travel by name, so other code on a node would give other answers."""
    digest = hashlib.sha256()
    for package in (shortlist_index, shortlist_server):
        for file in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


class ShardActor:
    def __init__(self, code: str, threads: int, faiss: str, gpu_memory: int | None) -> None:
        if code != code_digest():
            raise RuntimeError("this node has another version of shortlist than the server")
        os.umask(0o077)
        tune_process(threads, faiss)
        from shortlist_server.cluster.host import Host

        self._host = Host(bool(ray.get_gpu_ids()), gpu_memory)

    def describe(self) -> str:
        return str(self._host.device)

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self._host, method)(*args)
