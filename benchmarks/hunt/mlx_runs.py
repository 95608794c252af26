"""Runs a twin in mlx-lm, in fp32."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path

import numpy as np
from paths import Chunks, save_runs
from tensors import rewrite_for_mlx


def release() -> str:
    return f"mlx-lm {version('mlx-lm')} on mlx {version('mlx')}"


def run(checkpoint: Path, folder: Path) -> dict[str, Path]:
    import mlx.core as mx
    from mlx_lm.models.cache import make_prompt_cache
    from mlx_lm.utils import load_config, load_model

    mx.set_default_device(mx.cpu)
    settings = load_config(checkpoint)
    rewrite_for_mlx(checkpoint / "model.safetensors", settings["model_type"])
    # Some families insist on this key, even where it is null.
    settings.get("text_config", settings).setdefault("rope_scaling", None)
    model, _ = load_model(checkpoint, model_config=settings)

    def logits_of(chunks: Chunks) -> np.ndarray:
        cache = make_prompt_cache(model)
        return np.concatenate([np.array(model(mx.array([ids]), cache=cache)[0].astype(mx.float32)) for ids in chunks])

    return save_runs(checkpoint, folder, lambda prompts: list(map(logits_of, prompts)))
