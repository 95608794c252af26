"""Draws a twin's weights.

The start of training would hide most bugs: its blocks do almost nothing, its norms' weights are all one and its biases
zero. Here every tensor is random and matters. `levels` then sets their sizes.
"""

from __future__ import annotations

import math
import re
import zlib
from typing import Any

import torch
from torch import Tensor, nn

# How far a norm's weights, and other factors, scatter about the value that they start training with.
_SCATTER = 0.2
_BIAS = 0.3
# A router's scores lie between 0 and 1, and its bias must change the choice without deciding it.
_ROUTER_BIAS = 0.1
# A sink takes a real share of the attention beside a window of keys.
_SINK = 3.0
# A recurrent state fades at a rate of A times a step. These give it a memory of about 5 to 200 tokens.
_SLOWEST_DECAY, _FASTEST_DECAY, _STEP_BIAS = 0.02, 1.0, -1.5
# A correct bf16 run sends some tokens to another expert, on a near tie. Unrelated experts would make those positions
# wrong outright. So they share most of their weights, and this is the size of each one's own part.
_OWN_PART_OF_EXPERT = 0.2


def is_norm(module: nn.Module) -> bool:
    return "norm" in type(module).__name__.lower() and not any(module.children())


def draw_weights(model: Any, seed: int) -> None:
    """Each tensor has its own stream of random numbers, so that it does not depend on the others."""
    stored = model.state_dict().keys()
    done: set[int] = set()
    for path, module in model.named_modules():
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            full_name = f"{path}.{name}".lstrip(".")
            if full_name not in stored or id(tensor) in done:
                continue
            done.add(id(tensor))
            if tensor.is_floating_point() and (tensor.requires_grad or tensor.ndim < 2):
                tensor.data.copy_(_drawn(full_name, tensor.data, module, seed))
            elif tensor.ndim == 2 and not tensor.any() and hasattr(module, "num_experts"):
                # A router that looks up each token's experts in a table.
                ranks = _normal(full_name, torch.Size([len(tensor), module.num_experts]), seed).argsort()
                tensor.data.copy_(ranks[:, : tensor.shape[1]])


def _drawn(name: str, start: Tensor, module: nn.Module, seed: int) -> Tensor:
    """`start` is what the family starts training with."""
    noise = _noise(name, start, module, seed)
    if "A_log" in name:
        share = torch.special.ndtr(noise)
        return math.log(_SLOWEST_DECAY) + share * math.log(_FASTEST_DECAY / _SLOWEST_DECAY)
    if re.search(r"dt_bias|dt_proj\.bias", name):
        return _STEP_BIAS + noise / 2
    if re.search(r"sinks?$", name):
        return _SINK + noise
    if re.search("correction_bias|expert_bias", name):
        return _ROUTER_BIAS * noise
    if name.endswith("bias"):
        return _BIAS * noise
    if isinstance(module, nn.Embedding):
        return noise
    is_vector = sum(size > 1 for size in start.shape) < 2 and not isinstance(module, nn.Linear)
    if is_norm(module) or is_vector:
        return torch.where(start == 0, _SCATTER * noise, start * (1 + _SCATTER * noise))
    return noise / math.sqrt(_inputs_of(start, module))


def _noise(name: str, like: Tensor, module: nn.Module, seed: int) -> Tensor:
    own = _normal(name, like.shape, seed)
    if re.search(r"\bexperts\.\w*\d+\.", name):
        shared = _normal(re.sub(r"(\bexperts\.\w*?)\d+", r"\1", name), like.shape, seed)
    elif like.ndim > 1 and re.search("experts", type(module).__name__.lower()) and "shared" not in name:
        shared = _normal(f"{name}.shared", like.shape[1:], seed)
    else:
        return own
    return _OWN_PART_OF_EXPERT * own + math.sqrt(1 - _OWN_PART_OF_EXPERT**2) * shared


def _normal(name: str, shape: torch.Size, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(zlib.crc32(f"{seed}:{name}".encode()))
    return torch.randn(shape, generator=generator)


def _inputs_of(matrix: Tensor, module: nn.Module) -> int:
    """How many values each output sums over."""
    if type(module).__name__ == "Conv1D":
        # GPT-2's linear layer, which is stored transposed.
        return int(matrix.shape[0])
    if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d):
        return int(matrix[0].numel())
    return int(matrix.shape[-1])
