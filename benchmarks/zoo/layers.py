#!/usr/bin/env python3
"""Plant faults in known layers of the zoo's models, and check which layer logitdiff names.

    layers.py OUT [dense] [moe]      needs torch and transformers 5, and a release build

Exits 1 if a fault is placed wrongly or a correct run has a divergent layer.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from make import BUGS, DTYPES, MODELS, NOISE, Family
from port import Port
from safetensors.torch import save_file
from score import compare
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

LAYERS = {
    "dense": {"dead-head": 14, "stray-adapter": 17, "kv-heads-tiled": 20},
    "moe": {"experts-swapped": 12, "one-expert-short": 0, "gates-unnormalized": 0},
}

States = list[dict[str, Tensor]]  # one a prompt


def transformers_states(family: Family, precision: str, attention: str) -> States:
    model = AutoModelForCausalLM.from_pretrained(family.repo, dtype=DTYPES[precision], attn_implementation=attention)
    seen: dict[str, Tensor] = {}
    for index, block in enumerate(model.model.layers):
        # A block's output has a batch axis, and a router's is a tuple that starts with its logits.
        block.register_forward_hook(lambda _, __, out, name=f"layers.{index}": seen.update({name: out[0]}))
        if family.name == "moe":
            router = block.block_sparse_moe.router
            router.register_forward_hook(lambda _, __, out, name=f"routers.{index}": seen.update({name: out[0]}))
    return [{"logits": model(ids[None]).logits[0], **seen} for ids in family.prompts]


def port_states(family: Family, port: Port, precision: str) -> States:
    port = replace(port, dtype=DTYPES[precision])
    return [port.states(family.config, family.weights, ids) for ids in family.prompts]


def save(family: Family, name: str, make: Callable[[], States]) -> Path:
    path = family.folder / f"layers-{name}.safetensors"
    if not path.exists():
        rows = [
            {**states, "input_ids": ids, "attention_mask": torch.ones_like(ids)}
            for states, ids in zip(make(), family.prompts, strict=True)
        ]
        tensors = {key: pad_sequence([row[key] for row in rows], batch_first=True) for key in rows[0]}
        experts = getattr(family.config, "num_experts_per_tok", None)
        save_file(tensors, path, {"experts_per_token": str(experts)} if experts else None)
    return path


def check(family: Family) -> bool:
    reference = save(family, "reference", partial(transformers_states, family, "fp32", "eager"))
    right, cases = True, []
    for precision, attention in (("fp32", "sdpa"), ("bf16", "eager")):
        baseline = save(family, f"{precision}-baseline", partial(transformers_states, family, precision, attention))
        correct = {name: (port, None) for name, port in NOISE.items() if precision != "fp32" or not port.fused}
        faulty = {name: (BUGS[family.name][name][0], layer) for name, layer in LAYERS[family.name].items()}
        for name, (port, layer) in (correct | faulty).items():
            candidate = save(family, f"{precision}-{name}", partial(port_states, family, port, precision))
            report = compare(reference, candidate, "--baseline", baseline, "--precision", precision)
            found = report["layers"]["first_divergent"]
            right &= found == layer and report["verdict"] == ("noise" if layer is None else "diverged")
            routing = report.get("routing", {}).get("summary", "")
            print(f"{family.name}/{precision}-{name}: {report['verdict']}, layer {found}, planted {layer}. {routing}")
            sides = {"reference": reference, "baseline": baseline, "candidate": candidate}
            cases.append(
                {side: f"{family.name}/{path.name}" for side, path in sides.items()}
                | {"name": f"{family.name}/{precision}-{name}", "precision": precision, "layer": layer}
                | {"answer": "noise" if layer is None else "bug"}
            )
    family.folder.with_suffix(".json").write_text(json.dumps(cases, indent=1) + "\n")
    return right


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
        sys.exit(__doc__)
    with torch.inference_mode():
        results = [check(Family(name, Path(sys.argv[1]))) for name in sys.argv[2:] or MODELS]
    sys.exit(not all(results))
