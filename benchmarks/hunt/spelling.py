"""Spells a twin's configuration as engines read it.

Engines are written against published checkpoints. Those have keys that transformers has since renamed or never read,
and a class's defaults lack them. Each key that is added here states what transformers computes, so it changes no model.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

import transformers

Settings = dict[str, Any]
# Where a checkpoint names the class in its own code, and transformers has called it otherwise.
PUBLISHED_CLASSES = {
    "bailing_hybrid": "BailingMoeV3ForCausalLM",
    "kimi_k25": "KimiK25ForConditionalGeneration",
    "minimax": "MiniMaxText01ForCausalLM",
    "mpt": "MPTForCausalLM",
    "phimoe": "PhiMoEForCausalLM",
    "sarvam_moe": "SarvamMoEForCausalLM",
}


def _sliding_period(text: Settings) -> Settings:
    return {"sliding_window_pattern": text["layer_types"].index("full_attention") + 1}


def _gemma3(text: Settings) -> Settings:
    return _sliding_period(text) | {"rope_local_base_freq": text["rope_parameters"]["sliding_attention"]["rope_theta"]}


def _rotary_size(text: Settings) -> int:
    return int(text["head_dim"] * text.get("partial_rotary_factor", 1.0))


def _granite_hybrid(text: Settings) -> Settings:
    return {"layer_types": ["mamba" if kind == "linear_attention" else "attention" for kind in text["layer_types"]]}


def _linear_attention(text: Settings) -> Settings:
    numbered = list(enumerate(text["layer_types"], start=1))
    linear = {
        "kda_layers": [number for number, kind in numbered if kind == "linear_attention"],
        "full_attn_layers": [number for number, kind in numbered if kind != "linear_attention"],
        "head_dim": text["linear_head_dim"],
        "num_heads": text["linear_num_heads"],
        "short_conv_kernel_size": text["linear_conv_kernel_dim"],
        "gate_lower_bound": text.get("linear_lower_bound"),
    }
    more = {"mla_use_nope": True, "rope_theta": 1e4, "moe_router_activation_func": "sigmoid"}
    return {"linear_attn_config": linear} | more


def _flint(text: Settings) -> Settings:
    full_layers = [layer for layer, kind in enumerate(text["layer_types"]) if kind == "full_attention"]
    return {"no_rope_layer_indices": full_layers, "router_expert_bias": False, "scoring_func": "sigmoid"}


def _minimax_m3(text: Settings) -> Settings:
    sparse_attention = {
        "sparse_num_index_heads": text["index_n_heads"],
        "sparse_index_dim": text["index_head_dim"],
        "sparse_topk_blocks": text["index_topk_blocks"],
        "sparse_block_size": text["index_block_size"],
        "sparse_local_block": text["index_local_blocks"],
        "sparse_attention_freq": [int(kind != "full_attention") for kind in text["layer_types"]],
    }
    return {
        "sparse_attention_config": sparse_attention,
        "moe_layer_freq": [int(kind == "sparse") for kind in text["mlp_layer_types"]],
        "n_shared_experts": 1,
        "scoring_func": "sigmoid",
    }


def _mimo(text: Settings) -> Settings:
    return _SIGMOID_ROUTER | {
        "hybrid_layer_pattern": [int(kind == "sliding_attention") for kind in text["layer_types"]],
        "moe_layer_freq": [int(kind == "sparse") for kind in text["mlp_layer_types"]],
        "add_swa_attention_sink_bias": True,
        "add_full_attention_sink_bias": False,
        # transformers adds one to this key.
        "sliding_window_size": text["sliding_window"] - 1,
        "sliding_window": text["sliding_window"] - 1,
        "n_shared_experts": None,
        # With this, the converter takes RoPE's settings from the top, where it looks for them.
        "rope_scaling": None,
        "layernorm_epsilon": text["rms_norm_eps"],
        "swa_rope_theta": text["rope_parameters"]["sliding_attention"]["rope_theta"],
        "swa_num_attention_heads": text["num_attention_heads"],
        "swa_num_key_value_heads": 2 * text["num_key_value_heads"],
        "swa_head_dim": text["head_dim"],
        "swa_v_head_dim": text["v_head_dim"],
    }


_LONGCAT = {
    "attention_method": "MLA",
    "zero_expert_type": "identity",
    "mla_scale_q_lora": True,
    "mla_scale_kv_lora": True,
}
_SIGMOID_ROUTER = {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "moe_layer_freq": 1}
# By the type of the decoder of text.
_OWN_KEYS: dict[str, Callable[[Settings], Settings]] = {
    "afmoe": lambda _: {"route_norm": True},
    "apertus": lambda _: {"mlp_bias": False, "post_norm": False, "qk_norm": True},
    "bailing_hybrid": lambda text: {
        "moe_shared_expert_intermediate_size": text["moe_intermediate_size"],
        "score_function": "sigmoid",
        "no_kda_lora": True,
        "gated_attention_proj_granularity_type": "head_wise",
        "head_dim": text["linear_head_dim"],
    },
    "bamba": lambda text: {"attn_rotary_emb": _rotary_size(text)},
    "cohere2": lambda text: _sliding_period(text) | {"rotary_pct": 1.0},
    "deepseek_v3": lambda _: _SIGMOID_ROUTER,
    "deepseek_v32": lambda _: _SIGMOID_ROUTER,
    "dots1": lambda _: _SIGMOID_ROUTER,
    "dots3_note_text": lambda _: _SIGMOID_ROUTER,
    "ernie4_5_moe": lambda _: {"moe_capacity": [], "moe_use_aux_free": True},
    "exaone4": lambda text: {"sliding_window_pattern": "L" * text["layer_types"].index("full_attention") + "G"},
    "exaone_moe": lambda text: (
        _SIGMOID_ROUTER | {"is_moe_layer": [kind == "sparse" for kind in text["mlp_layer_types"]]}
    ),
    "falcon": lambda text: {"num_kv_heads": text["num_key_value_heads"]},
    "flint": _flint,
    "gemma3_text": _gemma3,
    "gemma3n_text": _gemma3,
    "gemma4_unified_text": lambda _: {"hidden_size_per_layer_input": 0},
    "glm4_moe_lite": lambda _: _SIGMOID_ROUTER,
    "glm5_next_text": _linear_attention,
    "glm_moe_dsa": lambda _: _SIGMOID_ROUTER,
    "gpt2": lambda text: {"n_ctx": text["n_positions"]},
    "gpt_bigcode": lambda text: {"n_inner": 4 * text["n_embd"]},
    "gpt_neox": lambda text: {"rotary_emb_base": text["rope_theta"], "rotary_pct": text["partial_rotary_factor"]},
    "granitemoehybrid": _granite_hybrid,
    "hunyuan_v1_moe": lambda text: {"moe_intermediate_size": [text["intermediate_size"]], "num_shared_expert": [1]},
    "kimi_linear": _linear_attention,
    "lfm2": lambda text: {"block_dim": text["hidden_size"], "block_ff_dim": text["intermediate_size"]},
    "longcat_flash": lambda _: _LONGCAT,
    "mamba2": lambda text: {"intermediate_size": text["expand"] * text["hidden_size"]},
    "mimo_v2_flash": _mimo,
    "minimax_m2": lambda text: _SIGMOID_ROUTER | {"shared_intermediate_size": 0, "rotary_dim": _rotary_size(text)},
    "minimax_m3_vl_text": _minimax_m3,
    "qwen3_vl_moe_text": lambda _: {"norm_topk_prob": True},
    "sarvam_moe": lambda text: {
        "score_function": "sigmoid",
        "num_experts": text["n_routed_experts"],
        "num_shared_experts": text["n_shared_experts"],
    },
    "solar_open": lambda text: {
        "first_k_dense_replace": 0,
        "intermediate_size": text["moe_intermediate_size"],
        "partial_rotary_factor": 1.0,
    },
}


def as_published(twin: Path) -> Settings:
    settings = json.loads((twin / "config.json").read_text())
    config = transformers.AutoConfig.from_pretrained(twin)
    text = settings.get("text_config", settings)
    if name := PUBLISHED_CLASSES.get(config.model_type):
        settings["architectures"] = [name]
    if "tie_word_embeddings" in settings:
        # Beside a tower, transformers goes by the value at the top, and engines by the text's.
        text["tie_word_embeddings"] = settings["tie_word_embeddings"]
    text_config = config.get_text_config(decoder=True)
    _add(text, json.loads(text_config.to_json_string(use_diff=False)))
    _add(text, {alias: text[key] for alias, key in text_config.attribute_map.items() if key in text})
    _add(text, _older_rope(text.get("rope_parameters") or {}))
    if kinds := text.get("mlp_layer_types"):
        _add(text, {"first_k_dense_replace": len(list(takewhile("dense".__eq__, kinds)))})
    if text.get("hidden_size") and text.get("num_attention_heads"):
        _add(text, {"head_dim": text["hidden_size"] // text["num_attention_heads"]})
    if own_keys := _OWN_KEYS.get(text_config.model_type):
        text |= own_keys(text)
    return settings


def _add(settings: Settings, more: Settings) -> None:
    settings |= {key: value for key, value in more.items() if settings.get(key) is None and value is not None}


def _older_rope(rope: Settings) -> Settings:
    has_kinds_of_layer = "full_attention" in rope
    rope = rope.get("full_attention", rope) or {}
    at_top = {key: rope.get(key) for key in ("rope_theta", "partial_rotary_factor", "original_max_position_embeddings")}
    if has_kinds_of_layer or rope.get("rope_type", "default") == "default":
        return at_top
    return at_top | {"rope_scaling": {"type": rope["rope_type"]} | rope}
