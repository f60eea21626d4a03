"""The device that does the arithmetic, and the fastest matrix product on it."""

from functools import cache

import numpy as np
import torch

_SMALL_PRODUCT = 1 << 22


def choose_device(name: str) -> torch.device:
    """`name` is "auto", "cpu" or "cuda"."""
    if name == "cuda" and not torch.cuda.is_available():
        raise ValueError("torch finds no CUDA device here. Use --device auto or cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is ten times slower than float32, and CUDA may also sum in bfloat16."""
    return device.type == "cpu" and bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})


@cache
def has_fast_int8(device: torch.device) -> bool:
    return device.type == "cpu" and bool(cpu_flags() & {"avx512_vnni", "amx_int8"})


@cache
def cpu_flags() -> frozenset[str]:
    try:
        with open("/proc/cpuinfo") as info:
            return frozenset(next((line for line in info if line.startswith("flags")), "").split())
    except OSError:
        return frozenset()


def inner_products(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """left @ right.T, in int32 for int8."""
    if left.dtype == torch.int8:
        return torch._int_mm(left, right.T)
    # On AMD processors oneDNN's float32 is over twice as fast as the default.
    if (
        left.dtype == torch.float32
        and left.is_cpu
        and left.numel() * len(right) > _SMALL_PRODUCT
        and "sse4a" in cpu_flags()
        and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    ):
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            left, right, None, "none", [], ""
        )
        return product
    return left @ right.T


def smallest(keys: torch.Tensor, count: int) -> torch.Tensor:
    """The `count` least integers of each row, ascending. NumPy's sort beats `topk` fivefold."""
    if not keys.is_cpu:
        return keys.topk(count, largest=False).values
    values = keys.numpy()
    if values.shape[1] > 256:
        values = np.partition(values, count - 1)[:, :count]
    return torch.from_numpy(np.sort(values)[:, :count])
