#!/usr/bin/env python3
"""Show what layers add to the peak memory of `record` and `compare`, for a shallow and a deep model.

Needs the package with its `transformers` extra, and GNU time. It writes 1 GB to a temporary folder.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from transformers import LlamaConfig, LlamaForCausalLM

SEQUENCES, LENGTH, HIDDEN = 8, 256, 256


def peak_megabytes(*arguments: object) -> float:
    line = ["time", "-f", "%M", sys.executable, "-m", "logitdiff", *map(str, arguments)]
    return int(subprocess.run(line, check=True, capture_output=True, text=True).stderr.split()[-1]) * 1024 / 1e6


def measure(folder: Path, blocks: int) -> None:
    config = LlamaConfig(
        vocab_size=1000, hidden_size=HIDDEN, intermediate_size=HIDDEN, num_hidden_layers=blocks, num_attention_heads=4
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    prompts, plain, layered = folder / "prompts.jsonl", folder / "plain", folder / "layered"
    prompts.write_text("".join(f"{list(range(start, start + LENGTH))}\n" for start in range(SEQUENCES)))
    recording = [
        peak_megabytes("record", f"hf:{folder},device=cpu{option}", "--prompts", prompts, "-o", output)
        for option, output in (("", plain), (",layers=all", layered))
    ]
    comparing = [peak_megabytes("compare", run, run) for run in (plain, layered)]
    print(f"{blocks} blocks, {(layered.stat().st_size - plain.stat().st_size) / 1e6:.0f} MB of layers")
    for name, (without, with_layers) in {"record": recording, "compare": comparing}.items():
        print(f"  {name}: {without:.0f} MB without them, {with_layers:.0f} MB with them")


if __name__ == "__main__":
    for depth in (8, 80):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), depth)
