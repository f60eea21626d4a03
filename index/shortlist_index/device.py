"""The device that does the arithmetic, and the fastest matrix product on it."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar

import numpy as np
import torch

from shortlist_index.arrays import TILE_NUMBERS, tiles
from shortlist_index.residency import RESIDENT, Residency
from shortlist_index.threads import cores_for_a_tile, in_parallel

CPU = torch.device("cpu")

_SMALL_PRODUCT, _SMALL_MATRIX = 1 << 22, 1 << 16
_GPU_TILE_FACTOR = 32
_GPU_SHARE = 0.5
_OUT_OF_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "cudaMalloc")

Result = TypeVar("Result")


def choose_device(name: str) -> torch.device:
    """`name` is "auto", "cpu" or "cuda"."""
    if name == "cuda" and not torch.cuda.is_available():
        raise ValueError("torch finds no CUDA device here. Use --device auto or cpu.")
    return CPU if name == "cpu" or not torch.cuda.is_available() else torch.device("cuda", 0)


def prepare_gpu(device: torch.device, budget: int | None) -> None:
    """Lets rows stay there: by default up to half the free memory, since trainers may share it."""
    if budget is None:
        budget = int(_GPU_SHARE * torch.cuda.mem_get_info(device)[0])
    RESIDENT[device] = Residency(device, budget)


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """torch, cuBLAS and FAISS each say it in their own way."""
    return isinstance(error, torch.cuda.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(text in str(error) for text in _OUT_OF_MEMORY)
    )


def device_tiles(
    device: torch.device, count: int, width: int, numbers: int = TILE_NUMBERS
) -> Iterator[slice]:
    """A CPU wants tiles that stay in its cache, and a GPU few of them."""
    factor = min(cores_for_a_tile(), 4) if device.type == "cpu" else _GPU_TILE_FACTOR
    return tiles(count, width, numbers * factor)


def each_tile(
    device: torch.device,
    function: Callable[[slice], Result],
    count: int,
    width: int,
    numbers: int = TILE_NUMBERS,
) -> list[Result]:
    """On a CPU they run side by side, so `function` writes only to its own tile's places."""
    pieces = device_tiles(device, count, width, numbers)
    return in_parallel(function, pieces) if device.type == "cpu" else list(map(function, pieces))


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is ten times slower than float32, and CUDA may also sum in bfloat16."""
    return device.type == "cpu" and bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})


@cache
def has_fast_int8(device: torch.device) -> bool:
    flagged = device.type == "cpu" and bool(cpu_flags() & {"avx512_vnni", "amx_int8"})
    return flagged and _multiplies(_through_int8)


@cache
def cpu_flags() -> frozenset[str]:
    """Less those that oneDNN has been told not to use, since it would then emulate them."""
    flags = _processor_flags()
    if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in ("SSE41", "AVX", "AVX2", "AVX512_CORE"):
        return flags - {"avx512_bf16", "amx_bf16", "avx512_vnni", "amx_int8"}
    return flags


def _processor_flags() -> frozenset[str]:
    try:
        with open("/proc/cpuinfo") as info:
            return frozenset(next((line for line in info if line.startswith("flags")), "").split())
    except OSError:
        return frozenset()


def inner_products(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """left @ right.T. `right` may be `packed`."""
    if right.is_mkldnn or (left.numel() * len(right) > _SMALL_PRODUCT and _prefers_onednn(left)):
        return _onednn_product(left, right)
    return left @ right.T


def packed(right: torch.Tensor) -> torch.Tensor:
    """Laid out once for many products, each of which would otherwise do that again."""
    if not _prefers_onednn(right) or right.numel() < _SMALL_MATRIX:
        return right
    return _onednn_layout(right)


class Int8Product:
    """relu(rows @ (weights * scales).T + bias) in bfloat16, for uint8 rows and int8 weights."""

    def __init__(self, weights: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor) -> None:
        usual_shape = [512, weights.shape[1]]  # without it they are laid out for single rows
        laid_out = torch.ops.onednn.qlinear_prepack(weights, usual_shape)
        self._operands = laid_out, scales, torch.zeros(len(weights), dtype=torch.int64), bias

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        table: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, 0, *self._operands, 1.0, 0, torch.bfloat16, "relu", [], ""
        )
        return table


def _onednn_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return product


def _onednn_layout(right: torch.Tensor) -> torch.Tensor:
    laid_out: torch.Tensor = torch.ops.mkldnn._reorder_linear_weight(right, 512)
    return laid_out


def _through_layout(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return _onednn_product(left, _onednn_layout(right))


def _through_int8(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    product = Int8Product(right.to(torch.int8), torch.ones(len(right)), torch.zeros(len(right)))
    return product(left.to(torch.uint8)).float()


@cache
def _multiplies(product: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> bool:
    """Whether a product by torch's private operators works, since any release may change them."""
    left, right = (torch.arange(count * 8.0).view(count, 8) % 3 for count in (4, 16))
    try:
        return torch.equal(product(left, right), left @ right.T)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _prefers_onednn(tensor: torch.Tensor) -> bool:
    """On AMD processors its float32 is over twice as fast as the default."""
    return (
        tensor.dtype == torch.float32
        and tensor.is_cpu
        and "sse4a" in cpu_flags()
        and _multiplies(_onednn_product)
        and _multiplies(_through_layout)
    )


def smallest(keys: torch.Tensor, count: int) -> torch.Tensor:
    """The `count` least integers of each row, ascending. NumPy's sort beats `topk` fivefold."""
    if not keys.is_cpu:
        return keys.topk(count, largest=False).values
    values = keys.numpy()
    if values.shape[1] > 256:
        values = np.partition(values, count - 1)[:, :count]
    return torch.from_numpy(np.sort(values)[:, :count])


def true_places(mask: torch.Tensor) -> torch.Tensor:
    """Positions in the flattened mask. NumPy skips stretches of False many times faster."""
    if mask.is_cpu:
        return torch.from_numpy(np.flatnonzero(mask.numpy()))
    return mask.flatten().nonzero()[:, 0]
