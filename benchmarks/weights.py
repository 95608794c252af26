#!/usr/bin/env python3
"""Time `logitdiff weights` on a pair of 9 GB: a made-up Llama in bf16, and its Q4_0 and Q8_0 GGUF.

    weights.py FOLDER      needs torch, safetensors and gguf, and as much free memory for the page cache

Beside it are the time of only reading the files, and that of the gguf package with numpy computing each tensor's error.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import torch
from measuring import measured
from safetensors.torch import load_file, save_file

LAYERS, HIDDEN, WIDE = 16, 4096, 14336
SHAPES = {
    "attn_q": (HIDDEN, HIDDEN),
    "attn_k": (HIDDEN // 4, HIDDEN),
    "attn_v": (HIDDEN // 4, HIDDEN),
    "attn_output": (HIDDEN, HIDDEN),
    "ffn_gate": (WIDE, HIDDEN),
    "ffn_up": (WIDE, HIDDEN),
    "ffn_down": (HIDDEN, WIDE),
}


def layers(folder: Path) -> Iterator[tuple[int, Path]]:
    return ((layer, folder / f"model/model-{layer + 1:05}-of-{LAYERS:05}.safetensors") for layer in range(LAYERS))


def write(folder: Path) -> None:
    (folder / "model").mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(folder / "model.gguf", "none")
    for layer, path in layers(folder):
        tensors = {name: (0.02 * torch.randn(shape)).bfloat16() for name, shape in SHAPES.items()}
        save_file({f"layers.{layer}.{name}": tensor for name, tensor in tensors.items()}, path)
        for name, tensor in tensors.items():
            kind = gguf.GGMLQuantizationType["Q8_0" if name == "attn_v" else "Q4_0"]
            writer.add_tensor(f"blk.{layer}.{name}", gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read(path: Path) -> None:
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def only_reading(files: list[Path]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(read, files))
    return time.perf_counter() - start


def with_numpy(folder: Path) -> float:
    start = time.perf_counter()
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(folder / "model.gguf").tensors}
    for _, path in layers(folder):
        for name, tensor in load_file(path).items():
            values, own = tensor.float().numpy(), stored[name.replace("layers", "blk")]
            np.linalg.norm(gguf.dequantize(own.data, own.tensor_type) - values) / np.linalg.norm(values)
    return time.perf_counter() - start


def main(folder: Path) -> None:
    if not (folder / "model.gguf").exists():
        write(folder)
    files = [folder / "model.gguf", *(path for _, path in layers(folder))]
    reading = sorted(only_reading(files) for _ in range(3))[1]
    verdict, seconds, megabytes = sorted(measured("weights", folder / "model", files[0]) for _ in range(3))[1]
    print(f"{sum(path.stat().st_size for path in files) / 1e9:.1f} GB: {verdict}, {seconds:.2f} s, {megabytes:.0f} MB")
    print(f"{seconds / reading:.1f} times the {reading:.2f} s of reading the files", flush=True)
    print(f"{with_numpy(folder) / seconds:.0f} times as fast as gguf and numpy")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
