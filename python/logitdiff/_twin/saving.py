"""Saves a twin's tensors under the names of its family's published checkpoints, which are those that engines read."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

# transformers gets those names by undoing the renaming that it does as it loads. These families are published with
# their experts stacked, and it would split them as their predecessors' are.
_PUBLISHED_AS_IN_MEMORY = {"qwen3_5_moe"}
# In these, undoing a rule also hits tensors that it never renamed, or misses some. These are patterns and replacements.
_MISNAMED = {
    "kimi_k25": {r"^language_model\.model\.blocks\.": "language_model.model.layers.", r"^model\.mm_": "mm_"},
    "kimi_linear": {r"\.block_sparse_moe\.(?=(gate|up|down)_proj\.)": ".mlp."},
}


def save_tensors(model: Any, model_type: str, folder: Path) -> None:
    model.to(torch.bfloat16).save_pretrained(folder, save_original_format=model_type not in _PUBLISHED_AS_IN_MEMORY)
    if model_type in _MISNAMED:
        file = folder / "model.safetensors"
        # They are cloned because they would otherwise be mapped from the file that is replaced.
        tensors = {_mended(name, model_type): each.clone() for name, each in load_file(file).items()}
        save_file(tensors, file, metadata={"format": "pt"})


def _mended(name: str, model_type: str) -> str:
    for pattern, replacement in _MISNAMED[model_type].items():
        name = re.sub(pattern, replacement, name)
    return name
