"""Ops of torch that other engines compute in several steps. The reference takes the same steps, so that each has a
partner. A function returns `NotImplemented` to leave its op whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def _addmm(bias: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    return left @ right + bias if beta == alpha == 1 else NotImplemented


def _convolution(inputs: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Any:
    if bias is None:
        return NotImplemented
    return torch.convolution(inputs, weight, None, *options) + bias.view(-1, *[1] * (weight.ndim - 2))


def _layer_norm(inputs: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    axes = list(range(-len(shape), 0))
    mean = inputs.mean(axes, keepdim=True)
    centred = inputs - mean
    inverse_deviation = (centred.square().mean(axes, keepdim=True) + eps).rsqrt()
    output = centred * inverse_deviation
    output = output if weight is None else output * weight
    return output if bias is None else output + bias, mean, inverse_deviation


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "addmm": _addmm,
    "convolution": _convolution,
    "native_layer_norm": _layer_norm,
    "rsqrt": lambda inputs: inputs.sqrt().reciprocal(),
    "silu": lambda inputs: inputs * inputs.sigmoid(),
}
