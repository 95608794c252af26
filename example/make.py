#!/usr/bin/env python3
"""Write the bundled example: SmolLM2-135M-Instruct (Apache-2.0) on two prompts, cut to the first 1,024 token ids.

    example/make.py        needs torch and transformers 5

reference   transformers in fp32
baseline    transformers in bf16
correct     a second implementation in bf16
bug         the same with a sliding window of 64 tokens, which the model does not have
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "benchmarks" / "zoo"))

from make import Family  # noqa: E402
from port import Port  # noqa: E402

LENGTH, IDS = 96, 1024

with torch.inference_mode(), tempfile.TemporaryDirectory() as scratch:
    model = Family("dense", Path(scratch))
    model.prompts = [ids[:LENGTH] for ids in model.prompts[:2]]
    runs = {
        "reference": model.transformers("fp32"),
        "baseline": model.transformers("bf16"),
        "correct": model.port(Port(split_k=2), "bf16"),
        "bug": model.port(Port(window=64), "bf16"),
    }
    for name, run in runs.items():
        tensors = {"logits": torch.stack(run)[..., :IDS].contiguous(), "input_ids": torch.stack(model.prompts)}
        save_file(tensors, HERE / f"{name}.safetensors")
