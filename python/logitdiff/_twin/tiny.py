"""Builds a twin in memory, as loud as bf16's noise allows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._executor.executor import Executor
from .._settings.family import Family
from .._settings.keys import Role, Settings, at, groups_in, role_of
from .levels import Levels, set_levels
from .shrinking import shrink
from .sizes import Heads
from .vocabulary import JUDGED_LOGITS, draw_prompts
from .weights import draw_weights

# The loudest first. Each block amplifies the noise of those before it, so a deeper twin needs calmer levels.
_LEVELS = (Levels(0.6, 1.5), Levels(0.4, 1.1), Levels(0.25, 0.8))
# The error of a correct bf16 run, over the logits' deviation. The judge assumes this much where it has no baseline.
_MOST_NOISE = 0.02
# Enough tokens to fill a window several times.
_TOKENS_FOR_LEVELS = 96


@dataclass(frozen=True)
class TinyModel:
    settings: Settings
    model: Any
    prompts: list[list[int]]


def tiny_model(family: Family, settings: Settings, tokenizer_bytes: int | None, seed: int) -> TinyModel:
    """`settings` have few layers already, and are otherwise the original's."""
    errors = []
    for heads in Heads:
        try:
            return _built(family, shrink(family, settings, tokenizer_bytes, heads), seed)
        except Exception as error:
            errors.append(error)
    raise errors[0]


def _built(family: Family, settings: Settings, seed: int) -> TinyModel:
    limits = _limits(at(settings, family.text))
    for levels in _LEVELS:
        model = _random_model(family, settings, seed)
        prompts = draw_prompts(settings, len(model.get_input_embeddings().weight), seed)
        executor, ids = Executor(model, torch.float32), torch.tensor([prompts[0]])
        with executor.computing_in("fp32"):
            set_levels(model, ids[:, :_TOKENS_FOR_LEVELS], limits, levels)
        for weight in model.parameters():
            weight.data.copy_(weight.data.bfloat16())
        if _noise(executor, ids) <= _MOST_NOISE:
            break
    return TinyModel(settings, model, prompts)


def _random_model(family: Family, settings: Settings, seed: int) -> Any:
    config = family.config(settings)
    # `levels` must see the scores of attention and each expert's products, which fused kernels hide.
    config._attn_implementation = config._experts_implementation = "eager"
    # The process may be the user's own, whose random numbers must go on as they would have.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        model = family.model_class(config).float().eval()
    draw_weights(model, seed)
    return model


def _limits(text: Settings) -> list[float]:
    limits = []
    for _, group in groups_in(text):
        for key, value in group.items():
            if role_of(key) is Role.LIMIT:
                limits += value if isinstance(value, list) else [value]
    return [limit for limit in limits if isinstance(limit, int | float) and limit > 0]


def _noise(executor: Executor, ids: Tensor) -> float:
    def logits_in(precision: str) -> Tensor:
        with executor.evaluating(), executor.computing_in(precision):
            return executor.call(ids, use_cache=False).logits[0, :, :JUDGED_LOGITS].float()

    reference = logits_in("fp32")
    return float((logits_in("bf16") - reference).std(-1).mean() / reference.std())
