"""Keeps matrix products in 16 bits quick on a CPU that has no instructions for them.

There, torch takes 3 to 50 times as long for such a product as for one in fp32. Multiplying in fp32 and rounding the
result once is the same arithmetic, and is what a GPU does: only the order of the sum differs.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_PRODUCTS = {"linear", "matmul", "__matmul__", "mm", "addmm", "bmm", "baddbmm", "_grouped_mm"}
# With fewer rows than this, widening the weights takes longer than the product does.
_FEWEST_ROWS = 8
# Smaller operands are quick anyway.
_FEWEST_VALUES = 1 << 15


def quick_products(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[Any]:
    is_slow = device.type == "cpu" and dtype in (torch.bfloat16, torch.float16) and not _has_instructions_for(dtype)
    return _WideProducts(dtype) if is_slow else nullcontext()


def _has_instructions_for(dtype: torch.dtype) -> bool:
    if dtype == torch.float16:
        return bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())
    # On any CPU with AVX-512, oneDNN says yes and then imitates bf16, at a third of the speed of fp32.
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or ""
    is_imitated = torch.backends.cpu.get_cpu_capability() == "AVX512" and not torch.cpu._is_avx512_bf16_supported()
    is_imitated |= limit.upper() in ("AVX512_CORE", "AVX512_CORE_VNNI")
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported() and not is_imitated)


class _WideProducts(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        is_product = getattr(function, "__name__", None) in _PRODUCTS
        if not (is_product and "out" not in kwargs and self._is_worth_widening(args)):
            return function(*args, **kwargs)
        wide_kwargs = {name: self._widened(value) for name, value in kwargs.items()}
        return function(*map(self._widened, args), **wide_kwargs).to(self._dtype)

    def _is_worth_widening(self, args: Sequence[Any]) -> bool:
        matrices = [value for value in args if isinstance(value, Tensor) and value.ndim > 1]
        if len(matrices) < 2 or any(matrix.dtype != self._dtype for matrix in matrices):
            return False
        left, right = matrices[-2:]
        has_many_rows = left.numel() >= _FEWEST_ROWS * left.shape[-1]
        return bool(has_many_rows and max(left.numel(), right.numel()) >= _FEWEST_VALUES)

    def _widened(self, value: Any) -> Any:
        return value.float() if isinstance(value, Tensor) and value.dtype == self._dtype else value
