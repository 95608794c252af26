"""Saves a twin's tensors under the names of its family's published checkpoints, which are those that engines read.

transformers gets those names by undoing the conversion that it does as it loads. In a few families, undoing a rule also
hits tensors that it never changed, or misses some. Each of them has a function here that mends the file.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]

# These families are published with their experts stacked, and transformers would split them as their predecessors' are.
_PUBLISHED_AS_IN_MEMORY = {"qwen3_5_moe"}


def save_tensors(model: Any, model_type: str, folder: Path) -> None:
    model.to(torch.bfloat16).save_pretrained(folder, save_original_format=model_type not in _PUBLISHED_AS_IN_MEMORY)
    if mend := _MENDS.get(model_type):
        file = folder / "model.safetensors"
        # They are cloned because they would otherwise be mapped from the file that is replaced.
        tensors = mend({name: tensor.clone() for name, tensor in load_file(file).items()})
        save_file(tensors, file, metadata={"format": "pt"})


def _renamed(tensors: Tensors, pattern: str, replacement: str) -> Tensors:
    return {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}


def _kimi_k25(tensors: Tensors) -> Tensors:
    tensors = _renamed(tensors, r"^language_model\.model\.blocks\.", "language_model.model.layers.")
    return _renamed(tensors, r"^model\.mm_", "mm_")


def _kimi_linear(tensors: Tensors) -> Tensors:
    return _renamed(tensors, r"\.block_sparse_moe\.(?=(gate|up|down)_proj\.)", ".mlp.")


def _bailing_hybrid(tensors: Tensors) -> Tensors:
    """Only its layers of full attention call their output projection `dense`."""
    for recurrent in [name.removesuffix("A_log") for name in tensors if name.endswith(".A_log")]:
        tensors = _renamed(tensors, "^" + re.escape(f"{recurrent}dense."), f"{recurrent}o_proj.")
    return tensors


def _olmo_hybrid(tensors: Tensors) -> Tensors:
    """transformers cuts the convolution into equal thirds, although the values are wider than the queries and keys."""
    for layer in [name.removesuffix("q_conv1d.weight") for name in tensors if name.endswith(".q_conv1d.weight")]:
        names = [f"{layer}{part}_conv1d.weight" for part in "qkv"]
        widths = [len(tensors[f"{layer}{part}_proj.weight"]) for part in "qkv"]
        parts = torch.cat([tensors[name] for name in names]).split(widths)
        tensors |= {name: part.clone() for name, part in zip(names, parts, strict=True)}
    tensors = _renamed(tensors, r"\.attention_layer_norm\.", ".input_layernorm.")
    return _renamed(tensors, r"\.feedforward_layer_norm\.", ".post_attention_layernorm.")


def _qwen3_vl_moe(tensors: Tensors) -> Tensors:
    """Its experts are published transposed. transformers knows that by their shape, so a square one must stay."""
    for name, tensor in tensors.items():
        if name.endswith((".experts.gate_up_proj", ".experts.down_proj")) and tensor.shape[1] != tensor.shape[2]:
            tensors[name] = tensor.mT.contiguous()
    return tensors


_MENDS: dict[str, Callable[[Tensors], Tensors]] = {
    "bailing_hybrid": _bailing_hybrid,
    "kimi_k25": _kimi_k25,
    "kimi_linear": _kimi_linear,
    "olmo_hybrid": _olmo_hybrid,
    "qwen3_vl_moe": _qwen3_vl_moe,
}
