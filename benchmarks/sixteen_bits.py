#!/usr/bin/env python3
"""Time `compare hf:` with a baseline in 16 bits against one in fp32, with and without the CPU's instructions for them.

    sixteen_bits.py FOLDER [MODEL...]

It gives CPU seconds on one thread, for the built-in prompts and no cache.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
from pathlib import Path

from measuring import PROGRAM
from safetensors.torch import load_file, save_file

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
CPUS = {
    "this CPU": {},
    "AVX-512 alone": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE"},
    "AVX2 alone": {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"},
}
PRECISIONS = ["fp32", "bf16", "fp16"]


def timed(*arguments: object, **variables: str) -> tuple[str, float]:
    environment = os.environ | {"LOGITDIFF_CACHE_GB": "0", "OMP_NUM_THREADS": "1"} | variables
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run([PROGRAM, *map(str, arguments)], env=environment, capture_output=True, text=True).stdout
    return output.partition(" ")[0], sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for model in sys.argv[2:] or MODELS:
        for precision in PRECISIONS:
            timed("record", f"hf:{model},precision={precision},mode=chunked:200", "-o", folder / "recorded")
            # As a port saves it, with no word of how it was made.
            save_file(load_file(folder / "recorded"), folder / precision)
        for cpu, variables in CPUS.items():
            runs = [
                timed("compare", f"hf:{model}", folder / own, "--precision", own, **variables) for own in PRECISIONS
            ]
            cells = [
                f"{own} {verdict} {seconds:.1f} s ({seconds / runs[0][1]:.2f})"
                for own, (verdict, seconds) in zip(PRECISIONS, runs, strict=True)
            ]
            print(f"{model}, {cpu}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
