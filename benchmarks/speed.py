#!/usr/bin/env python3
"""Time `logitdiff compare` against torch and against merely reading the files, in one run.

speed.py FOLDER [--positions N]      needs torch, GNU time and a release build; writes 8 GB at the default size
speed.py FOLDER --scaling            times ten times the positions, and reports peak memory; writes 6 GB
"""

from __future__ import annotations

import argparse
import json
import os
import struct
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

PROGRAM = os.environ.get("LOGITDIFF", "target/release/logitdiff")
VOCABULARY = 128_256
SEQUENCE = 512
# Rows at a time for torch. It is fastest from 2 to 16, and half as fast at 1 or 64.
BLOCK = 4
CORES = len(os.sched_getaffinity(0))


def torch_figures(reference: Tensor, candidate: Tensor) -> list[tuple[Tensor, ...]]:
    """KL, the largest difference, the RMS and both top 10s, in cache-sized blocks."""
    figures = []
    for left, right in zip(reference.flatten(0, -2).split(BLOCK), candidate.flatten(0, -2).split(BLOCK), strict=True):
        left, right = left.float(), right.float()
        p, q, difference = left.log_softmax(-1), right.log_softmax(-1), right - left
        kl = (p.exp() * (p - q)).sum(-1)
        rms = difference.square().mean(-1).sqrt()
        figures.append((kl, difference.abs().amax(-1), rms, left.topk(10).indices, right.topk(10).indices))
    return figures


def torch_job(reference: Path, candidate: Path) -> None:
    """The same job as the command's: from two files to their figures."""
    torch_figures(load_file(reference)["logits"], load_file(candidate)["logits"])


def write_runs(folder: Path, positions: int, dtype: torch.dtype, sides: int) -> list[Path]:
    """A reference, a candidate and a baseline with bf16's size of noise, written a sequence at a time."""
    name = {torch.float32: "F32", torch.bfloat16: "BF16"}[dtype]
    paths = [folder / f"{name}-{positions}-{side}.safetensors" for side in range(sides)]
    size = positions * VOCABULARY * dtype.itemsize
    shape = [positions // SEQUENCE, SEQUENCE, VOCABULARY]
    header = json.dumps({"logits": {"dtype": name, "shape": shape, "data_offsets": [0, size]}}).encode().ljust(120)
    for side, path in enumerate(paths):
        if path.exists() and path.stat().st_size > size:
            continue
        logits = 3 * torch.randn(SEQUENCE, VOCABULARY, generator=torch.Generator().manual_seed(0))
        if side:
            logits += 0.05 * torch.randn(logits.shape, generator=torch.Generator().manual_seed(side))
        with path.open("wb") as out:
            out.write(struct.pack("<Q", len(header)) + header)
            for sequence in range(shape[0]):
                out.write(logits.to(dtype).roll(997 * sequence, 1).view(torch.uint8).numpy().data)
    return paths


def read(paths: list[Path]) -> None:
    """Copies every byte into a buffer that fits the cache, on all cores."""

    def share(core: int) -> None:
        buffer = bytearray(1 << 19)
        for path in paths:
            size = path.stat().st_size
            with path.open("rb", buffering=0) as file:
                for offset in range(core * size // CORES, (core + 1) * size // CORES, len(buffer)):
                    os.preadv(file.fileno(), [buffer], offset)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(share, range(CORES)))


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments: str | Path) -> tuple[float, float]:
    """The seconds and the peak megabytes of a comparison that passes."""
    line = [PROGRAM, "compare", *arguments, "--precision", "bf16"]
    seconds = best_time(partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL))
    memory = subprocess.run(["time", "-f", "%M", *line], check=True, capture_output=True, text=True)
    return seconds, int(memory.stderr.split()[-1]) * 1024 / 1e6


def against_torch(folder: Path, positions: int) -> None:
    for dtype in (torch.float32, torch.bfloat16):
        reference, candidate, baseline = write_runs(folder, positions, dtype, 3)
        golden = folder / "golden.safetensors"
        subprocess.run([PROGRAM, "pack", reference, "--baseline", baseline, "-o", golden], check=True)
        in_torch = best_time(partial(torch_job, reference, candidate), 3)
        print(f"{dtype}: torch takes {in_torch:.2f} s for two runs")
        for name, files, flags in (
            ("two runs", [reference, candidate], []),
            ("with a baseline", [reference, candidate, baseline], ["--baseline", baseline]),
            ("against a golden", [golden, candidate], []),
        ):
            (seconds, megabytes), reading = command(*files[:2], *flags), best_time(partial(read, files))
            print(
                f"  {name}: {seconds:.3f} s and {megabytes:.0f} MB, {in_torch / seconds:.1f} times as fast as torch, "
                f"{seconds / reading:.1f} times the {reading:.3f} s of reading its files"
            )


def scaling(folder: Path) -> None:
    small, large = (command(*write_runs(folder, positions, torch.bfloat16, 2)) for positions in (1024, 10_240))
    print(f"1,024 positions: {small[0]:.3f} s and {small[1]:.0f} MB")
    print(f"10,240 positions: {large[0]:.3f} s and {large[1]:.0f} MB, {large[0] / small[0]:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--positions", type=int, default=2048, help=f"a multiple of {SEQUENCE}")
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(CORES)
    if options.scaling:
        scaling(options.folder)
    else:
        against_torch(options.folder, options.positions)
