"""A port of SmolLM2-135M-Instruct to plain torch, in bf16. It has one bug, which docs/tutorial.md finds and fixes.

It scores a short text, and saves the tokens and their logits as port.safetensors in the current folder.
"""

from __future__ import annotations

import json
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

import logitdiff

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (
    "The lighthouse keeper wrote down the weather four times a day. He noted the wind, the height of the waves and the "
    "ships that passed, and in forty years he filled ninety books."
)

config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
head_size = config["hidden_size"] // config["num_attention_heads"]
rope_base = config.get("rope_base", 10_000)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Sums in fp32 and rounds once, as a GPU does. Many CPUs are very slow at a product in bf16 itself."""
    return (left.float() @ right.float()).bfloat16()


def linear(state: Tensor, name: str) -> Tensor:
    return matmul(state, weights[f"{name}.weight"].T)


def rms_norm(state: Tensor, name: str) -> Tensor:
    wide = state.float()
    unit = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + config["rms_norm_eps"])
    return unit.bfloat16() * weights[f"{name}.weight"]


def rope(heads: Tensor) -> Tensor:
    frequencies = rope_base ** (-torch.arange(0, head_size, 2) / head_size)
    angles = torch.arange(heads.shape[1])[:, None] * frequencies
    cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()
    first, second = heads.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def split_heads(state: Tensor) -> Tensor:
    """From [position, width] to [head, position, head_size]."""
    return state.unflatten(-1, (-1, head_size)).transpose(0, 1)


def attention(state: Tensor, name: str) -> Tensor:
    queries = rope(split_heads(linear(state, f"{name}.q_proj")))
    keys = rope(split_heads(linear(state, f"{name}.k_proj")))
    values = split_heads(linear(state, f"{name}.v_proj"))
    group = len(queries) // len(keys)
    keys, values = keys.repeat_interleave(group, 0), values.repeat_interleave(group, 0)

    scores = matmul(queries, keys.mT) * head_size**-0.5
    is_future = torch.ones(len(state), len(state), dtype=torch.bool).triu(1)
    shares = scores.masked_fill(is_future, -torch.inf).float().softmax(-1).bfloat16()
    return linear(matmul(shares, values).transpose(0, 1).flatten(1), f"{name}.o_proj")


def mlp(state: Tensor, name: str) -> Tensor:
    gate = torch.nn.functional.silu(linear(state, f"{name}.gate_proj"))
    return linear(gate * linear(state, f"{name}.up_proj"), f"{name}.down_proj")


def forward(input_ids: Tensor) -> Tensor:
    """The logits [position, vocabulary] of one sequence."""
    state = weights["model.embed_tokens.weight"][input_ids]
    for number in range(config["num_hidden_layers"]):
        block = f"model.layers.{number}"
        state = state + attention(rms_norm(state, f"{block}.input_layernorm"), f"{block}.self_attn")
        state = state + mlp(rms_norm(state, f"{block}.post_attention_layernorm"), f"{block}.mlp")
    return linear(rms_norm(state, "model.norm"), "model.embed_tokens")


tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
input_ids = torch.tensor(tokenizer.encode(TEXT).ids)
logitdiff.save("port.safetensors", forward(input_ids), input_ids=input_ids)
print(f"Saved the logits of {len(input_ids)} tokens in port.safetensors")
