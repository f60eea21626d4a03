"""FAISS, where it is installed and may be loaded. Without it, torch does the same jobs exactly."""

import importlib
import importlib.util
import os
import sys
import threading
from functools import cache
from typing import Any

import torch

_thread = threading.local()


def may_load(setting: str, platform: str) -> bool:
    """On macOS, pip's FAISS and torch each load an OpenMP library, and together they crash."""
    return setting == "on" or (setting != "off" and platform != "darwin")


@cache
def has_faiss() -> bool:
    allowed = may_load(os.environ.get("SHORTLIST_FAISS", "auto"), sys.platform)
    return allowed and importlib.util.find_spec("faiss") is not None


def load_faiss() -> Any:
    assert has_faiss()
    faiss = importlib.import_module("faiss")
    faiss.omp_set_num_threads(torch.get_num_threads())  # both are settings of this thread
    return faiss


def faiss_serves(device: torch.device) -> bool:
    """An exact sweep on a GPU is faster than an index on the CPU."""
    return has_faiss() and (device.type == "cpu" or load_faiss().get_num_gpus() > 0)


def gpu_resources(device: torch.device) -> Any:
    """This thread's handle on the GPU, or None if FAISS is to stay on the CPU."""
    if device.type != "cuda" or not faiss_serves(device):
        return None
    if not hasattr(_thread, "resources"):
        _thread.resources = load_faiss().StandardGpuResources()
    return _thread.resources
