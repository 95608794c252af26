#!/usr/bin/env python3
"""Time `logitdiff compare` on 10 and 100 million actual-token logprobs a side, beside numpy.

    logprobs.py FOLDER      needs numpy and safetensors, and 3 GB there

numpy reads the same two files, and computes k3 and two quantiles.
"""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import numpy as np
from measuring import measured
from safetensors import safe_open
from safetensors.numpy import save_file

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from policies import batch

LENGTH, PART = 2000, 500


def write(folder: Path, millions: int) -> list[Path]:
    paths = [folder / f"{millions}-{side}.safetensors" for side in ("reference", "candidate")]
    if not paths[1].exists():
        sequences = millions * 1_000_000 // LENGTH
        parts = [batch((PART, LENGTH), seed) for seed in range(sequences // PART)]
        ids = np.random.default_rng(0).integers(0, 100_000, (sequences, LENGTH))
        for path, side in zip(paths, parts[0], strict=True):
            save_file({"input_ids": ids, "logprobs": np.concatenate([part[side] for part in parts])}, path)
    return paths


def as_lines(path: Path) -> Path:
    lines = path.with_suffix(".jsonl")
    if not lines.exists():
        tensors = safe_open(path, "np")
        with lines.open("w") as file:
            for ids, logprobs in zip(tensors.get_tensor("input_ids"), tensors.get_tensor("logprobs"), strict=True):
                print(json.dumps({"tokens": ids.tolist(), "logprobs": [None, *logprobs[1:].tolist()]}), file=file)
    return lines


def logprobs_in(path: Path) -> np.ndarray:
    if path.suffix == ".safetensors":
        return safe_open(path, "np").get_tensor("logprobs")
    with path.open() as file:
        return np.array([np.array(json.loads(line)["logprobs"][1:], np.float32) for line in file])


def with_numpy(reference: Path, candidate: Path) -> float:
    start = time.perf_counter()
    d = logprobs_in(candidate) - logprobs_in(reference)
    np.mean(np.expm1(d) - d), np.quantile(np.abs(d), [0.5, 0.99])
    return time.perf_counter() - start


def show(paths: list[Path]) -> float:
    verdict, seconds, megabytes = sorted(measured("compare", *paths, "--precision=bf16") for _ in range(3))[1]
    ratio = seconds / sorted(with_numpy(*paths) for _ in range(3))[1]
    print(f"{paths[0].name}: {verdict}, {seconds:.2f} s, {ratio:.2f} times numpy's, {megabytes:.0f} MB", flush=True)
    return seconds


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    small = write(folder, 10)
    seconds = show(small)
    show([as_lines(path) for path in small])
    print(f"Ten times the logprobs take {show(write(folder, 100)) / seconds:.1f} times as long.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
