#!/usr/bin/env python3
"""Write tiny random models of many families, and their GGUF files as llama.cpp's own converter writes them.

    converting.py LLAMA_CPP FOLDER [FAMILY]...      LLAMA_CPP is its source, as in llama-cpp-python's source package

Those in tests/checkpoints/converted are a few of them.
"""

from __future__ import annotations

import json
import logging
import sys
from pathlib import Path

import torch
import transformers
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from families import tiny_config

MLA = {"num_key_value_heads": 4, "qk_nope_head_dim": 16}
GATED_DELTA = {"linear_num_key_heads": 2, "linear_num_value_heads": 6}
MAMBA_HYBRID = {"mamba_n_groups": 2}
YARN = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 512}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.1] * 8, "long_factor": [*range(1, 9)]}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
EVERY_OTHER_SLIDES = {"layer_types": ["sliding_attention", "full_attention"] * 2}

# Each family's model type, and what it needs beyond `tiny_config` to have all of its features.
FAMILIES = {
    "llama": {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 512}},
    "llama4_text": {},
    "mistral": {"sliding_window": None},
    "mixtral": {"sliding_window": None},
    "ministral3": {"sliding_window": None},
    "qwen2": {"rope_parameters": YARN, "max_position_embeddings": 2048},
    "qwen2_moe": {},
    "qwen3": {"tie_word_embeddings": True},
    "qwen3_moe": {"norm_topk_prob": True},
    "qwen3_next": GATED_DELTA,
    "qwen3_5_text": GATED_DELTA,
    "qwen3_5_moe_text": GATED_DELTA,
    "gemma": {},
    "gemma2": {"query_pre_attn_scalar": 16},
    "gemma3_text": {"query_pre_attn_scalar": 16, "num_hidden_layers": 6},
    "gemma3n_text": {**EVERY_OTHER_SLIDES, "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0]},
    "gemma4_text": {"global_head_dim": 32},
    "glm4": {},
    "glm4_moe": {"use_qk_norm": True, "attention_bias": True, "num_nextn_predict_layers": 0},
    "glm4_moe_lite": MLA | {"num_nextn_predict_layers": 0},
    "glm_moe_dsa": MLA | {"index_head_dim": 16, "num_nextn_predict_layers": 0},
    "deepseek_v2": MLA,
    "deepseek_v3": MLA
    | {"rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}, "max_position_embeddings": 2048},
    "deepseek_v32": MLA | {"index_head_dim": 16, "num_nextn_predict_layers": 0},
    "gpt_oss": {},
    "granite": {"attention_multiplier": 0.1, "embedding_multiplier": 12.0, "residual_multiplier": 0.2},
    "granitemoe": {"logits_scaling": 6.0},
    "granitemoeshared": {},
    "granitemoehybrid": MAMBA_HYBRID | {"layer_types": ["mamba", "attention"] * 2},
    "bamba": MAMBA_HYBRID,
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2, "block_auto_adjust_ff_dim": False},
    "lfm2_moe": {},
    "olmo": {"clip_qkv": 8.0},
    "olmo2": {},
    "olmo3": {},
    "olmoe": {},
    "smollm3": {},
    "phi": {"intermediate_size": 256, "num_key_value_heads": 4},
    "phi3": {"rope_parameters": LONG_ROPE, "max_position_embeddings": 8192, "sliding_window": None},
    "phimoe": {"sliding_window": None, "rope_parameters": {"rope_theta": 1e4, "original_max_position_embeddings": 512}},
    "gpt2": {},
    "starcoder2": {"sliding_window": None},
    "stablelm": {},
    "cohere": {},
    "cohere2": {},
    "mamba": {},
    "falcon_mamba": {},
    "mamba2": {"n_groups": 2},
    "jamba": {},
    "falcon_h1": {},
    "nemotron": {},
    "nemotron_h": {},
    "exaone4": {},
    "ernie4_5": {},
    "ernie4_5_moe": {},
    "hunyuan_v1_dense": {},
    "seed_oss": {},
    "arcee": {},
    "apertus": {},
    "dots1": {},
    "minimax_m2": {},
}
# What the families' published config.json files hold, and the converter needs, but transformers no longer writes.
PUBLISHED = {
    "phimoe": {"architectures": ["PhiMoEForCausalLM"]},
    "bamba": {"attn_rotary_emb": 8},
    "gpt2": {"n_ctx": 1024},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "cohere2": {"rotary_pct": 1.0},
    "falcon_h1": {"head_dim": 16},
    "minimax_m2": {"rotary_dim": 16},
}


def save_family(kind: str, folder: Path, **more: object) -> None:
    """Every tensor is random, norms and biases too, so that no two are alike."""
    config = tiny_config(kind, **{"num_key_value_heads": 2} | FAMILIES[kind] | more)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1 and "A_log" not in name:
            tensor.normal_(0, 0.05)
        elif tensor.is_floating_point():
            tensor.add_(0.2 * torch.randn_like(tensor))
    model.bfloat16().save_pretrained(folder)
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | PUBLISHED.get(kind, {}), indent=2))
    (folder / "generation_config.json").unlink(missing_ok=True)


def convert(source: Path, folder: Path, output: Path, **options: bool) -> None:
    """`source` is llama.cpp's. A tiny model has no tokenizer, so that step is left out."""
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    import gguf
    from conversion import ModelBase, ModelType, get_model_architecture, get_model_class

    logging.disable(logging.WARNING)
    settings = ModelBase.load_hparams(folder, False)
    converter = get_model_class(get_model_architecture(settings, ModelType.TEXT))
    # transformers saves no layers that predict further tokens, and Qwen's converter insists on them.
    converter.no_mtp = converter.supports_mtp_export
    # Gemma's converter counts the tokens in this file.
    tokenizer = folder / "tokenizer.json"
    tokenizer.write_text(json.dumps({"model": {"vocab": [*range(settings["vocab_size"])]}, "added_tokens": []}))
    try:
        model = converter(folder, gguf.LlamaFileType.MOSTLY_Q8_0, output, eager=True, **options)
        for part in (model, getattr(model, "impl", model)):
            part.set_vocab = lambda: None
        model.write()
    finally:
        tokenizer.unlink()


def main(source: Path, folder: Path, kinds: list[str]) -> None:
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    for kind in kinds or FAMILIES:
        save_family(kind, folder / kind)
        convert(source, folder / kind, folder / f"{kind}.gguf")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
