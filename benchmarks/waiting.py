#!/usr/bin/env python3
"""Time `logitdiff compare hf:MODEL RUN` beside a plain script that makes the same two forward passes.

    waiting.py FOLDER      needs torch, transformers and the Python package, and 2 GB there

The run is SmolLM2's in bf16, on the built-in prompts. The command is timed with an empty cache and with a full one.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import PROGRAM

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLAIN = """
import sys, torch
from safetensors import safe_open
from transformers import AutoModelForCausalLM
run = safe_open(sys.argv[2], "pt")
sequences = run.get_tensor("input_ids").split(run.get_tensor("sequence_lengths").tolist())
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32, attn_implementation="eager")
for dtype in (torch.float32, torch.bfloat16):
    model.to(dtype)
    with torch.inference_mode():
        logits = [model(ids[None], use_cache=False).logits for ids in sequences]
"""


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def main(folder: Path) -> None:
    from safetensors.torch import load_file, save_file

    folder.mkdir(parents=True, exist_ok=True)
    os.environ |= {"LOGITDIFF_CACHE_DIR": str(folder / "cache"), "LOGITDIFF_PYTHON": sys.executable}
    recorded, run = folder / "recorded.safetensors", folder / "port.safetensors"
    seconds(PROGRAM, "record", f"hf:{MODEL},precision=bf16,mode=sdpa", "-o", recorded)
    # As a port saves it, with no word of its precision.
    save_file(load_file(recorded), run)
    rounds = []
    for _ in range(3):
        seconds(PROGRAM, "cache", "--clear")
        plain = seconds(sys.executable, "-c", PLAIN, MODEL, run)
        rounds.append([plain, *(seconds(PROGRAM, "compare", f"hf:{MODEL}", run) for _ in range(2))])
    plain, first, again = map(statistics.median, zip(*rounds, strict=True))
    print(f"the plain script: {plain:.1f} s")
    print(f"compare: {first:.1f} s, {first / plain:.2f} times that")
    print(f"compare again: {again:.1f} s, {again / plain:.2f} times that")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
