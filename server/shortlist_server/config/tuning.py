"""The allocator, and settings that must be made before torch and FAISS load."""

import ctypes
import os
import platform
import resource

import pyarrow as pa
from threadpoolctl import threadpool_limits

from shortlist_index.cpu import processor_flags
from shortlist_server.config.quota import cpu_quota

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


_GLIBC = platform.libc_ver()[0] == "glibc"
_OPEN_FILES = 1 << 16 if _GLIBC else 10_240


def return_free_memory() -> None:
    """glibc otherwise keeps the holes that a large job leaves in its heap."""
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def tune_process(threads: int | None, faiss: str) -> None:
    os.environ["SHORTLIST_FAISS"] = faiss
    # The bounds on distances assume true float32 products.
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    quota = cpu_quota()
    if threads or (quota and quota < len(os.sched_getaffinity(0))):
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[name] = str(threads or os.environ.get(name) or quota)
        # NumPy is loaded already, so it will not read them.
        threadpool_limits(threads or quota, "blas")
    # Each open upload, connection and segment in a backup takes a descriptor.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    if _GLIBC:
        _tune_linux()
    # Arrow's own allocator keeps what it has freed, where `return_free_memory` cannot reach it.
    pa.set_memory_pool(pa.system_memory_pool())


def _tune_linux() -> None:
    # By default each tile and chunk is mapped and faulted in afresh, which doubles a sweep's time.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    mallopt(_M_TRIM_THRESHOLD, 128 << 20)
    mallopt(_M_ARENA_MAX, 1)

    # FAISS's OpenBLAS takes recent processors for ones of 2007, and runs four times slower.
    flags = processor_flags()
    if {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= flags:
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    elif {"avx2", "fma"} <= flags:
        os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")
    # Each shape of product keeps its generated code, and the lazy algorithms make many shapes.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
