#!/usr/bin/env python3
"""Time a comparison with a model beside the two plain forward passes that it needs, the reference and the baseline.

    waiting.py FOLDER [command] [python]      both by default; needs torch, transformers, the package, and 2 GB there

command: `logitdiff compare hf:MODEL RUN`, for SmolLM2's run in bf16 on the built-in prompts, with an empty cache and
with a full one.
python: `logitdiff.compare` in a process that has called it before, for a Llama of 1M parameters in bf16. Each call has
new tokens, so nothing comes from the cache.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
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
TINY_LLAMA = {
    "vocab_size": 2048,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
}
# The sequences of a call in Python, and the tokens of each.
SHAPES = [(4, 64), (8, 512)]
CALLS = 15


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def time_the_command(folder: Path) -> None:
    from safetensors.torch import load_file, save_file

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


@contextmanager
def timed(times: list[tuple[float, float]]) -> Iterator[None]:
    """Adds the milliseconds on the clock, and those of the processor, which other programs disturb less."""
    start, processor_start = time.perf_counter(), time.process_time()
    yield
    times.append((1000 * (time.perf_counter() - start), 1000 * (time.process_time() - processor_start)))


def time_calls_in_python(folder: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    import logitdiff

    tiny = folder / "tiny"
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(LlamaConfig(**TINY_LLAMA)).save_pretrained(tiny)
    in_fp32, in_bf16, port = (
        AutoModelForCausalLM.from_pretrained(tiny, dtype=dtype, attn_implementation=attention)
        for dtype, attention in [(torch.float32, "eager"), (torch.bfloat16, "eager"), (torch.bfloat16, "sdpa")]
    )
    for shape in SHAPES:
        times = defaultdict(list)
        for _ in range(1 + CALLS):
            ids = torch.randint(TINY_LLAMA["vocab_size"], shape)
            with torch.no_grad():
                candidate = {"input_ids": ids, "logits": port(ids).logits}
                with timed(times["the plain forward passes"]):
                    runs = [[model(one[None], use_cache=False).logits for one in ids] for model in (in_fp32, in_bf16)]
            with timed(times["judging their logits"]):
                logitdiff.assert_parity(torch.cat(runs[0]), candidate, baseline=torch.cat(runs[1]))
            for name, reference in {"compare with hf:": f"hf:{tiny}", "compare with a live module": in_fp32}.items():
                with timed(times[name]):
                    logitdiff.assert_parity(reference, candidate)

        print(f"{in_fp32.num_parameters():,} parameters, {shape[0]} sequences of {shape[1]} tokens:")
        # The first call imports what the others find ready.
        medians = {name: [*map(statistics.median, zip(*own[1:], strict=True))] for name, own in times.items()}
        plain_clock, plain_processor = medians["the plain forward passes"]
        for name, (clock, processor) in medians.items():
            print(f"  {name}: {clock:.0f} ms, {clock / plain_clock:.1f} times the passes", end="")
            print(f" (processor: {processor:.0f} ms, {processor / plain_processor:.1f} times)")


PARTS = {"command": time_the_command, "python": time_calls_in_python}


def main(folder: Path, parts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    os.environ |= {"LOGITDIFF_CACHE_DIR": str(folder / "cache"), "LOGITDIFF_PYTHON": sys.executable}
    for part in parts or PARTS:
        PARTS[part](folder)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PARTS.keys():
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
