#!/usr/bin/env python3
"""Time `logitdiff weights` on mixtures of 4,600 and of 46,000 tensors.

    many_tensors.py FOLDER      needs numpy and safetensors, and 1 GB there

The candidates are a copy under the same names, a port under its own names with transposed matrices, and a copy whose
experts are out of order.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np
from measuring import measured
from safetensors.numpy import save_file

EXPERTS, HIDDEN, INNER = 256, 64, 32
LAYERS = (6, 60)
CANDIDATES = {
    "copy": lambda name, tensors: (name, tensors[name]),
    "port": lambda name, tensors: (name.replace("model.layers", "net").replace("_proj", ""), tensors[name].T.copy()),
    "shuffled": lambda name, tensors: (
        name,
        tensors[name.replace("experts.1", "experts.")] if is_moved(name) else tensors[name],
    ),
}


def is_moved(name: str) -> bool:
    return "experts.1" in name and 110 <= int(name.split(".")[5]) < 200


def write(folder: Path, layers: int) -> int:
    random, tensors = np.random.default_rng(0), {}
    for layer, expert in np.ndindex(layers, EXPERTS):
        for part, shape in [("gate", (INNER, HIDDEN)), ("up", (INNER, HIDDEN)), ("down", (HIDDEN, INNER))]:
            name = f"model.layers.{layer}.mlp.experts.{expert}.{part}_proj.weight"
            tensors[name] = random.standard_normal(shape, np.float32).astype(np.float16)
    (folder / "model").mkdir(parents=True, exist_ok=True)
    (folder / "model/config.json").write_text(json.dumps({"model_type": "qwen3_moe", "num_hidden_layers": layers}))
    save_file(tensors, folder / "model/model.safetensors")
    for kind, stored in CANDIDATES.items():
        save_file(dict(stored(name, tensors) for name in tensors), folder / kind)
    return len(tensors)


def main(folder: Path) -> None:
    counts = [write(folder / str(layers), layers) for layers in LAYERS]
    for kind in CANDIDATES:
        pairs = [(folder / f"{layers}/model", folder / f"{layers}/{kind}") for layers in LAYERS]
        (_, few, _), (verdict, many, megabytes) = (
            sorted(measured("weights", *pair) for _ in range(5))[2] for pair in pairs
        )
        print(f"{kind}: {verdict}; {counts[1]} tensors take {many:.2f} s in {megabytes:.0f} MB, ", end="")
        print(f"{many / few:.1f} times as long as {counts[0]}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
