"""Runs a twin in mlx-lm, in fp32."""

from __future__ import annotations

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file, save_file

import logitdiff

# For each prompt, the lengths of the chunks that fill the cache. Its other tokens follow one by one.
_CHUNKS = ((150, 146), (20,), ())


def release() -> str:
    return f"mlx-lm {version('mlx-lm')} on mlx {version('mlx')}"


def run(checkpoint: Path, folder: Path) -> dict[str, Path]:
    """Saves a run for each path through the engine."""
    import mlx.core as mx
    from mlx_lm.utils import load_model

    # Apple's GPUs may multiply fp32 with fewer bits.
    mx.set_default_device(mx.cpu)
    widen(checkpoint / "model.safetensors")
    model, _ = load_model(checkpoint)
    prompts = json.loads((checkpoint / "prompts.json").read_text())
    logits = {
        "prefill": [_through_cache(model, ids, (len(ids),)) for ids in prompts],
        "decode": [_through_cache(model, ids, chunks) for ids, chunks in zip(prompts, _CHUNKS, strict=True)],
    }
    files = {path: folder / f"{path}.safetensors" for path in logits}
    for path, file in files.items():
        sequences = zip(prompts, logits[path], strict=True)
        logitdiff.save(file, [{"input_ids": np.array(ids), "logits": rows} for ids, rows in sequences])
    return files


def widen(weights: Path) -> None:
    """mlx-lm computes in the type of the file, and changes some weights in that type as it loads them."""
    tensors = {name: each.float() if each.is_floating_point() else each for name, each in load_file(weights).items()}
    weights.unlink()
    save_file(tensors, weights)


def _through_cache(model: Any, ids: list[int], chunks: tuple[int, ...]) -> np.ndarray:
    import mlx.core as mx
    from mlx_lm.models.cache import make_prompt_cache

    cache, rows, start = make_prompt_cache(model), [], 0
    for length in (*chunks, *[1] * (len(ids) - sum(chunks))):
        rows.append(np.array(model(mx.array([ids[start : start + length]]), cache=cache)[0].astype(mx.float32)))
        start += length
    return np.concatenate(rows)
