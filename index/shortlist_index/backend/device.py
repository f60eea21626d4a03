"""Choosing the device that does the arithmetic, and cutting work to suit it."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch

from shortlist_index.backend.arrays import TILE_NUMBERS, tiles
from shortlist_index.backend.gpu_cache import GPU_CACHES, GpuCache
from shortlist_index.backend.threads import cores_for_a_tile, in_parallel

CPU = torch.device("cpu")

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
    """Creates the GPU's cache of rows. By default it leaves half the free memory to trainers."""
    if budget is None:
        budget = int(_GPU_SHARE * torch.cuda.mem_get_info(device)[0])
    GPU_CACHES[device] = GpuCache(device, budget)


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
