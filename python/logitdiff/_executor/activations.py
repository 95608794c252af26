"""Rounds what goes into a model's quantised matrices to 8 bits, as an engine's integer or FP8 kernels do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._hooks import find_blocks, find_mixture

# The block size that stands for all of a token's values.
_WHOLE_TOKEN = 0


class Activations:
    """`blocks` says, for each quantised matrix of a checkpoint, how many of its inputs share a scale."""

    def __init__(self, blocks: dict[str, int]) -> None:
        self._blocks = blocks

    @property
    def dtype(self) -> torch.dtype:
        """Of all other arithmetic. llama.cpp, which rounds in blocks, works in fp32, and GPU engines in 16 bits."""
        return torch.bfloat16 if _WHOLE_TOKEN in self._blocks.values() else torch.float32

    @contextmanager
    def rounded(self, model: nn.Module, precision: str) -> Iterator[None]:
        with ExitStack() as stack:
            for module, block in self._matrices(model):
                stack.enter_context(module.register_forward_pre_hook(partial(_before, precision, block)))
            yield

    def _matrices(self, model: Any) -> Iterator[tuple[nn.Module, int]]:
        # A tied head goes by the embeddings' name, and a checkpoint's names may lack the model's prefix.
        blocks = {}
        for name, weight in model.named_parameters(remove_duplicate=False):
            for key in {name, name.partition(".")[2]} & self._blocks.keys():
                blocks[id(weight)] = self._blocks[key]
        for module in model.modules():
            if id(getattr(module, "weight", None)) in blocks and not isinstance(module, nn.Embedding):
                yield module, blocks[id(module.weight)]
        # Experts are stacked under other names as they are loaded.
        for usual, _ in Counter(self._blocks.values()).most_common(1):
            mixtures = (find_mixture(block) for block in find_blocks(model))
            yield from ((mixture[1], usual) for mixture in mixtures if mixture and mixture[1] is not None)


def _before(precision: str, block: int, _module: nn.Module, given: tuple[Any, ...]) -> tuple[Any, ...]:
    return (_round(given[0], precision, block), *given[1:])


def _round(values: Tensor, precision: str, block: int) -> Tensor:
    size = block if block and values.shape[-1] % block == 0 else values.shape[-1]
    groups = values.float().unflatten(-1, (-1, size))
    largest = 127 if precision == "int8" else torch.finfo(torch.float8_e4m3fn).max
    scales = groups.abs().amax(-1, keepdim=True).clamp_min(1e-30) / largest
    codes = (groups / scales).round() if precision == "int8" else (groups / scales).to(torch.float8_e4m3fn).float()
    return (codes * scales).flatten(-2).to(values.dtype)
