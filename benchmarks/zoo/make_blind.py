#!/usr/bin/env python3
"""Write ports of GPT-2 and Pythia with known mistakes, for diagnose.py.

    make_blind.py OUT      needs torch and transformers 5

Each mistake is made without the catalogue: by another configuration, other weights, hooks or other inputs. The last two
are in no catalogue, so a proof of any other place is a wrong answer.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from make import DTYPES
from make_second import LENGTHS, MODELS, PROMPTS, Change, Inputs, positions, split_sums, window
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer


@dataclass(frozen=True)
class Port:
    # What the first cause must say, or None for a correct port.
    cause: dict[str, Any] | None
    settings: dict[str, Any] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()
    inputs: Inputs | None = None


def weight(name: str, change: Callable[[Tensor], Tensor]) -> Change:
    def apply(model: nn.Module) -> None:
        for own_name, parameter in model.named_parameters():
            if own_name.endswith(name):
                parameter.data = change(parameter.data).contiguous()

    return apply


def output(name: str, change: Callable[[Tensor], Tensor]) -> Change:
    return lambda model: model.get_submodule(name).register_forward_hook(lambda _, __, result: change(result))


def rope(base: float, share: float) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": "default", "rope_theta": base, "partial_rotary_factor": share}}


def rounded_to_5_bits(values: Tensor) -> Tensor:
    step = values.abs().max() / 16
    return (values / step).round() * step


PORTS = {
    "gpt2/bf16-correct": Port(None),
    "gpt2/fp32-correct": Port(None),
    "pythia/fp32-correct": Port(None),
    "gpt2/fp32-exact-gelu": Port({"kind": "activation"}, {"activation_function": "gelu"}),
    "gpt2/bf16-relu": Port({"kind": "activation"}, {"activation_function": "relu"}),
    "gpt2/fp32-epsilon": Port({"kind": "norm", "value": 1e-12}, {"layer_norm_epsilon": 1e-12}),
    "gpt2/bf16-unscaled-scores": Port({"kind": "attention-scale", "value": 8}, {"scale_attn_weights": False}),
    "gpt2/bf16-transposed": Port({"layer": 7}, changes=(weight("h.7.attn.c_proj.weight", torch.t),)),
    "gpt2/bf16-qkv-bias-lost": Port({"kind": "weights"}, changes=(weight("c_attn.bias", torch.zeros_like),)),
    "gpt2/fp32-one-bias-lost": Port({"layer": 9}, changes=(weight("h.9.mlp.c_proj.bias", torch.zeros_like),)),
    "gpt2/bf16-positions-from-1": Port({"kind": "positions"}, inputs=positions(lambda ids: ids + 1)),
    "gpt2/fp16-window": Port({"kind": "mask", "value": 72}, inputs=window),
    "gpt2/fp16-loud-mlp": Port({"layer": 4}, changes=(output("transformer.h.4.mlp", lambda x: 1.3 * x),)),
    "gpt2/bf16-embedding-scaled": Port({"kind": "scale"}, changes=(output("transformer.wte", lambda x: 1.5 * x),)),
    "gpt2/fp32-gelu-and-epsilon": Port(
        {"kind": ["activation", "norm"]}, {"activation_function": "gelu", "layer_norm_epsilon": 1e-6}
    ),
    "pythia/fp32-rope-base": Port({"kind": "rope", "value": 5e4}, rope(5e4, 0.25)),
    "pythia/fp32-all-rotated": Port({"kind": "rope"}, rope(1e4, 1.0)),
    "pythia/fp16-relu-and-base": Port({"kind": ["rope", "activation"]}, rope(2e3, 0.25) | {"hidden_act": "relu"}),
    "pythia/fp32-norm-plus-one": Port(
        {"layer": 6}, changes=(weight("layers.6.input_layernorm.weight", lambda values: values + 1),)
    ),
    "pythia/fp32-half-rotated": Port({"kind": "rope"}, rope(1e4, 0.5)),
    "pythia/fp32-serial-residual": Port({"kind": "scale"}, {"use_parallel_residual": False}),
    "gpt2/bf16-scaled-by-depth": Port({"kind": "attention-scale"}, {"scale_attn_by_inverse_layer_idx": True}),
    "gpt2/fp32-one-tensor-rounded": Port({"layer": 5}, changes=(weight("h.5.mlp.c_fc.weight", rounded_to_5_bits),)),
    "gpt2/fp32-shard-lost": Port(
        {"layer": 8}, changes=(output("transformer.h.8.mlp.act", lambda x: x * (torch.arange(3072) >= 768)),)
    ),
}


def run(family: str, precision: str, port: Port) -> dict[str, Tensor]:
    dtype, tokenizer = DTYPES[precision], AutoTokenizer.from_pretrained(MODELS[family])
    prompts = [torch.tensor(tokenizer(text).input_ids[:n]) for text, n in zip(PROMPTS, LENGTHS, strict=True)]
    model = AutoModelForCausalLM.from_pretrained(MODELS[family], dtype=dtype, **port.settings)
    # A port has its own noise.
    split_sums(model)
    for change in port.changes:
        change(model)
    logits = [model(ids[None], **(port.inputs(len(ids), dtype) if port.inputs else {})).logits[0] for ids in prompts]
    tensors = {"logits": logits, "input_ids": prompts, "attention_mask": [torch.ones_like(ids) for ids in prompts]}
    return {name: pad_sequence(rows, batch_first=True) for name, rows in tensors.items()}


def main(out: Path) -> None:
    lines = []
    for name, port in PORTS.items():
        family, precision = name.split("/")[0], name.split("/")[1][:4]
        (out / family).mkdir(parents=True, exist_ok=True)
        save_file(run(family, precision, port), out / f"{name}.safetensors")
        lines.append(json.dumps({"name": name, "model": MODELS[family], "cause": port.cause}) + "\n")
    (out / "causes.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with torch.no_grad():
        main(Path(sys.argv[1]))
