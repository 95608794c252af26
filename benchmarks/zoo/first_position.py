#!/usr/bin/env python3
"""Measure whether bf16's noise at position 0 harms later positions of the zoo's mixture of experts.

    first_position.py      needs torch and transformers 5

Only position 0 is computed in bf16: its keys and values go into the cache of the fp32 model, which does the rest.
Each prompt starts with one of the tokens at which bf16 is loudest, out of all those in the zoo's prompts.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import torch
from make import Family
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, DynamicCache

PROMPTS, LENGTH, GENERATED = 24, 24, 32


def error(reference: Tensor, other: Tensor) -> Tensor:
    return (other.float() - reference).std(-1)


def run(first: nn.Module, rest: nn.Module, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of the prompts from position 1 on, and their greedy continuations."""
    cache = DynamicCache()
    for index, layer in enumerate(first(ids[:, :1], use_cache=True).past_key_values.layers):
        cache.update(layer.keys.to(rest.dtype), layer.values.to(rest.dtype), index)
    logits = rest(ids[:, 1:], past_key_values=cache).logits
    tokens = [logits[:, -1:].argmax(-1)]
    while len(tokens) < GENERATED:
        tokens.append(rest(tokens[-1], past_key_values=cache).logits.argmax(-1))
    return logits, torch.cat(tokens, 1)


with torch.inference_mode(), tempfile.TemporaryDirectory() as scratch:
    family = Family("moe", Path(scratch))
    fp32, bf16 = (AutoModelForCausalLM.from_pretrained(family.repo, dtype=t) for t in (torch.float32, torch.bfloat16))
    text = torch.cat(family.prompts)
    at_first = error(fp32(text[:, None]).logits, bf16(text[:, None]).logits)[: len(text) - LENGTH, 0]
    loudest: dict[int, int] = {}
    for start in at_first.argsort(descending=True).tolist():
        loudest.setdefault(int(text[start]), start)
    starts = list(loudest.values())[:PROMPTS]
    ids = torch.stack([text[start : start + LENGTH] for start in starts])
    print(f"bf16 error at position 0: median {at_first[starts].median():.3f}, largest {at_first.max():.3f}")

    logits, tokens = run(fp32, fp32, ids)
    for name, rest in (("position 0 in bf16", fp32), ("everything in bf16", bf16)):
        own_logits, own_tokens = run(bf16, rest, ids)
        later = error(logits, own_logits)
        same_best = (logits.argmax(-1) == own_logits.argmax(-1)).float().mean()
        parted = int((tokens != own_tokens).any(1).sum())
        print(
            f"{name}: later error median {later.median():.4f}, largest {later.max():.3f}, same best token "
            f"{same_best:.1%}; {parted} of {PROMPTS} generations part within {GENERATED} tokens"
        )
