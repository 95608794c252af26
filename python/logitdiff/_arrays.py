"""Brings an array of any framework to numpy, without a copy where it already lies in host memory."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from ._errors import InputError


class HostArray(NamedTuple):
    """numpy has no bfloat16, so the type's name travels beside the bytes."""

    values: np.ndarray
    dtype: str


def to_host(array: Any, name: str) -> HostArray:
    torch, mlx = sys.modules.get("torch"), sys.modules.get("mlx.core")
    try:
        if torch and isinstance(array, torch.Tensor):
            return _from_torch(array, torch)
        if mlx and isinstance(array, mlx.array) and array.dtype == mlx.bfloat16:
            return HostArray(np.asarray(array.view(mlx.int16)), "bfloat16")
        if isinstance(array, list | tuple) and array and hasattr(array[0], "dtype"):
            return _stack([to_host(row, name) for row in array])
        return _from_numpy(np.asarray(array))
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name}: this {type(array).__name__} cannot be read as an array: {str(error).rstrip('.')}.\n"
            "Give a path, or an array of torch, numpy, JAX or MLX whose values are on this host."
        ) from error


def _from_torch(tensor: Any, torch: Any) -> HostArray:
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return HostArray(tensor.view(torch.int16).numpy(), "bfloat16")
    if tensor.is_floating_point() and tensor.element_size() == 1:
        tensor = tensor.float()
    return _from_numpy(tensor.numpy(force=True))


def _from_numpy(values: np.ndarray) -> HostArray:
    # np.load gives bfloat16 back as two bytes of no type.
    if values.dtype.name in ("bfloat16", "void16"):
        return HostArray(values.view(np.int16), "bfloat16")
    if values.dtype.name.startswith("float8_"):
        values = values.astype(np.float32)
    if values.dtype.kind not in "fiub" or values.dtype.itemsize > 8:
        raise TypeError(f"it holds {values.dtype.name}")
    return HostArray(values.astype(values.dtype.newbyteorder("="), copy=False), values.dtype.name)


def _stack(rows: list[HostArray]) -> HostArray:
    if len({row.dtype for row in rows}) > 1:
        raise TypeError("its rows are of different types")
    return HostArray(np.stack([row.values for row in rows]), rows[0].dtype)


def axes(value: Any) -> int:
    """The number of axes, also of nested lists whose lengths differ."""
    if isinstance(value, list | tuple):
        return 1 + (axes(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))
