"""The configuration that each family's twin is made from: its class's defaults, with more features turned on."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from unittest.mock import patch

import transformers
from twins import STATED

import logitdiff
from logitdiff._twin.proof import Proof


def _yarn(base: float, factor: float, context: int, **more: float) -> dict[str, Any]:
    rope = {"rope_type": "yarn", "rope_theta": base, "factor": factor, "original_max_position_embeddings": context}
    return {"rope_parameters": rope | more, "max_position_embeddings": int(factor * context)}


def _long_rope(pairs: int, **more: float) -> dict[str, Any]:
    rope = {
        "rope_type": "longrope",
        "rope_theta": 1e4,
        "short_factor": [1 + pair / pairs for pair in range(pairs)],
        "long_factor": [1.0 + pair for pair in range(pairs)],
        "original_max_position_embeddings": 4096,
    }
    return {"rope_parameters": rope | more, "max_position_embeddings": 131072}


_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


def _mrope(sections: list[int], **more: float) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": sections} | more}


_SHARED_KEYS = {"num_key_value_heads": 8}
_GRANITE = _SHARED_KEYS | {
    "attention_multiplier": 0.015625,
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "logits_scaling": 8.0,
}
# Features that a class's defaults leave off, and that an engine's code for the family has to deal with.
FEATURES: dict[str, dict[str, Any]] = {
    "deepseek_v2": _yarn(1e4, 40.0, 4096, mscale=0.707, mscale_all_dim=0.707)
    | {"topk_method": "group_limited_greedy", "n_group": 8, "topk_group": 3, "routed_scaling_factor": 16.0},
    "glm4v": {"text_config": _mrope([8, 12, 12], partial_rotary_factor=0.5)},
    "glm4v_moe": {"text_config": _mrope([8, 12, 12], partial_rotary_factor=0.5) | {"head_dim": 128}},
    "glm_ocr": {"text_config": _mrope([8, 12, 12], partial_rotary_factor=1.0)},
    "granite": _GRANITE,
    "granitemoe": _GRANITE,
    "granitemoehybrid": _GRANITE | {"position_embedding_type": "nope"},
    "granitemoeshared": _GRANITE | {"shared_intermediate_size": 1024},
    "hunyuan_v1_moe": {"moe_topk": [8] * 32},
    "kimi_k25": {"tie_word_embeddings": False},
    "llama": _SHARED_KEYS | {"rope_parameters": _LLAMA3_ROPE, "max_position_embeddings": 131072},
    "mellum": {"layer_types": (["sliding_attention"] * 3 + ["full_attention"]) * 7},
    "minicpm3": _long_rope(16),
    "minimax_m3_vl": {"text_config": {"layer_types": ["full_attention"] * 3 + ["indexed_attention"] * 57}},
    "nemotron_h": {"layers_block_type": ["linear_attention", "moe", "full_attention", "moe"]},
    "olmo": {"clip_qkv": 8.0},
    "paddleocr_vl": {"text_config": _mrope([16, 24, 24])},
    "phi3": _long_rope(48),
    "phimoe": _long_rope(64, short_mscale=1.243, long_mscale=1.243) | {"attention_bias": True, "lm_head_bias": True},
    "qwen2": {"num_key_value_heads": 4},
    "qwen2_5_vl": {"text_config": _mrope([16, 24, 24])},
    "qwen2_vl": {"text_config": _mrope([16, 24, 24])},
    "qwen3": _SHARED_KEYS | _yarn(1e6, 4.0, 32768),
    "qwen3_moe": {"head_dim": 128, "norm_topk_prob": True},
    "qwen3_vl": {"text_config": _mrope([24, 20, 20], mrope_interleaved=True)},
    "qwen3_vl_moe": {"text_config": _mrope([24, 20, 20], mrope_interleaved=True)},
    "recurrent_gemma": {"num_key_value_heads": 1},
    "starcoder2": {"sliding_window": 4096},
}


def make_twin(original: str, twin: Path) -> None:
    """`original` is a family, or a folder with a config.json."""
    if original in transformers.CONFIG_MAPPING:
        config = transformers.CONFIG_MAPPING[original](**STATED.get(original, {}) | FEATURES.get(original, {}))
        original = str(twin.with_name("original"))
        config.save_pretrained(original)
    # The proof that a twin's mistakes show takes longer than all else here. twins.py measures that.
    with patch("logitdiff._twin.making.prove", return_value=Proof(correct_run="noise")):
        logitdiff.twin(original, twin)
