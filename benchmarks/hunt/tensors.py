"""Writes a twin's tensors as mlx-lm reads them, where that is not how transformers saves them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

Layout = Callable[[str, Tensor], Iterator[tuple[str, Tensor]]]


def _renaming(*changes: tuple[str, str]) -> Layout:
    def renamed(name: str, tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
        for pattern, replacement in changes:
            name = re.sub(pattern, replacement, name)
        yield name, tensor

    return renamed


def _gpt_oss(name: str, tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    """mlx-lm splits the experts itself only in MXFP4."""
    if found := re.fullmatch(r"(.*\.experts)\.(gate_up|down)_proj(_bias)?", name):
        experts, matrix, is_bias = found.groups()
        kind, tensor = ("bias", tensor) if is_bias else ("weight", tensor.mT)
        parts = {"down": tensor} if matrix == "down" else {"gate": tensor[:, ::2], "up": tensor[:, 1::2]}
        yield from ((f"{experts}.{part}_proj.{kind}", own.contiguous()) for part, own in parts.items())
    else:
        yield name, tensor


_LAYOUTS: dict[str, Layout] = {
    "gpt2": _renaming((r"^transformer\.", "")),
    "gpt_oss": _gpt_oss,
    "muse_glimmer": _renaming((r"^model\.vision", "vision")),
}


def rewrite_for_mlx(weights: Path, model_type: str) -> None:
    """Also in fp32, since mlx-lm computes in the type of the file, and changes some weights as it loads them."""
    layout = _LAYOUTS.get(model_type, _renaming())
    tensors = {}
    for name, tensor in load_file(weights).items():
        tensors |= layout(name, tensor.float() if tensor.is_floating_point() else tensor)
    weights.unlink()
    save_file(tensors, weights)
