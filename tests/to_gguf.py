"""Converts a SmolLM2 folder to a float32 GGUF file, for tests against llama.cpp.

    python tests/to_gguf.py FOLDER OUT.gguf [--forget-permute]

--forget-permute makes the classic conversion bug: Q and K keep the half-split RoPE layout.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def convert(
    folder: Path, out: Path, *, permute: bool = True, edit: Callable[[gguf.GGUFWriter], object] = lambda _: None
) -> None:
    """`edit` may write some keys anew."""
    config, tokenizer, settings = (
        json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(out, "llama")
    add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    template = folder / "chat_template.jinja"
    writer.add_chat_template(template.read_text(encoding="utf-8") if template.exists() else settings["chat_template"])
    edit(writer)
    add_tensors(writer, folder, config, permute=permute)
    finish(writer)


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], *, permute: bool = True) -> None:
    from safetensors.torch import load_file

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(folder / "model.safetensors").items():
        values = tensor.float().numpy()
        heads = rotated_heads.get(name.split(".")[-2])
        if heads and permute:
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)


def write_random_adapter(folder: Path, out: Path) -> None:
    """A LoRA adapter on each layer's values, strong enough to change what the model writes."""
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    hidden = config["hidden_size"]
    values = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    writer, random = gguf.GGUFWriter(out, "llama"), np.random.default_rng(0)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 8)
    for layer in range(config["num_hidden_layers"]):
        for part, shape in [("a", (8, hidden)), ("b", (values, 8))]:
            writer.add_tensor(f"blk.{layer}.attn_v.weight.lora_{part}", 0.12 * random.standard_normal(shape, "f"))
    finish(writer)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = [gguf.TokenType.NORMAL] * len(vocabulary)
    for token in added:
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token((tokenizer["post_processor"] or {}).get("type") == "TemplateProcessing")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--forget-permute", action="store_true")
    arguments = parser.parse_args()
    convert(arguments.folder, arguments.out, permute=not arguments.forget_permute)
