"""The fastest matrix product that this processor has, for each type of number."""

import os
from collections.abc import Callable
from functools import cache

import torch

from shortlist_index.cpu import processor_flags

_SMALL_PRODUCT, _SMALL_MATRIX = 1 << 22, 1 << 16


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
    """The processor's flags, without those that oneDNN has been told not to use."""
    flags = processor_flags()
    if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in ("SSE41", "AVX", "AVX2", "AVX512_CORE"):
        return flags - {"avx512_bf16", "amx_bf16", "avx512_vnni", "amx_int8"}
    return flags


def inner_products(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """left @ right.T. `right` may come from `packed`."""
    if right.is_mkldnn or (left.numel() * len(right) > _SMALL_PRODUCT and _prefers_onednn(left)):
        return _onednn_product(left, right)
    return left @ right.T


def packed(right: torch.Tensor) -> torch.Tensor:
    """`right` in oneDNN's memory layout, so that many products need not each convert it."""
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
    """On AMD processors, oneDNN's float32 product is over twice as fast as torch's default."""
    return (
        tensor.dtype == torch.float32
        and tensor.is_cpu
        and "sse4a" in cpu_flags()
        and _multiplies(_onednn_product)
        and _multiplies(_through_layout)
    )
