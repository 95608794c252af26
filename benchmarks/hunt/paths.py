"""The two paths that a twin's prompts take through an engine."""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

import logitdiff

# A prompt, in the pieces that the engine gets one after another.
Chunks = list[list[int]]
# For each prompt, the lengths of the chunks that fill the cache before its other tokens follow one by one.
_BEFORE_DECODING = ((150, 146), (20,), ())


def save_runs(twin: Path, folder: Path, logits_of: Callable[[list[Chunks]], list[np.ndarray]]) -> dict[str, Path]:
    """Returns each path's file."""
    prompts = json.loads((twin / "prompts.json").read_text())
    paths = {
        "prefill": [[ids] for ids in prompts],
        "decode": [_cut(ids, lengths) for ids, lengths in zip(prompts, _BEFORE_DECODING, strict=True)],
    }
    files = {path: folder / f"{path}.safetensors" for path in paths}
    for path, file in files.items():
        sequences = zip(prompts, logits_of(paths[path]), strict=True)
        logitdiff.save(file, [{"input_ids": np.array(ids), "logits": rows} for ids, rows in sequences])
    return files


def _cut(ids: list[int], lengths: tuple[int, ...]) -> Chunks:
    edges = accumulate([0, *lengths, *[1] * (len(ids) - sum(lengths))])
    return [ids[start:end] for start, end in pairwise(edges)]
