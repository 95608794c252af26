#!/usr/bin/env python3
"""Give the CPU time of the search on SmolLM2-135M in bf16, over that of one plain fp32 pass of the same tokens.

search_time.py
"""

from __future__ import annotations

import json
import statistics
import time
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import logitdiff

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MISTAKES: dict[str, dict[str, Any]] = {
    "RoPE's base": {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4}},
    "a linear factor": {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e5, "factor": 2.0}},
    "GELU": {"hidden_act": "gelu"},
    "ReLU": {"hidden_act": "relu"},
    "epsilon": {"rms_norm_eps": 1e-2},
}


def cpu_seconds(function: Any) -> tuple[float, Any]:
    start = time.process_time()
    with redirect_stderr(StringIO()):
        result = function()
    return time.process_time() - start, result


@torch.no_grad()
def main() -> None:
    texts = json.loads(Path(__file__).with_name("prompts.json").read_text())
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    prompts = [tokenizer(text, return_tensors="pt").input_ids[:, :128] for text in texts]
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    plain = min(cpu_seconds(lambda: [model(ids) for ids in prompts])[0] for _ in range(3))
    ratios = []
    for name, settings in MISTAKES.items():
        port = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16, **settings)
        run = [{"input_ids": ids, "logits": port(ids).logits} for ids in prompts]
        comparing, _ = cpu_seconds(lambda run=run: logitdiff.compare(model, run, precision="bf16"))
        both, report = cpu_seconds(lambda run=run: logitdiff.diagnose(model, run, precision="bf16"))
        ratios.append((both - comparing) / plain)
        print(f"{name}: {ratios[-1]:.0f} times, {'proven' if report.diagnosis['proven'] else 'not proven'}", flush=True)
    tokens = sum(ids.numel() for ids in prompts)
    print(f"median {statistics.median(ratios):.0f} times a pass of {tokens} tokens, which takes {plain:.2f} s")


if __name__ == "__main__":
    main()
