"""The families whose tensors transformers would not save as their checkpoints are published."""

from __future__ import annotations

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from families import EXPERTS, HIDDEN, tiny_config
from logitdiff._twin.saving import save_tensors

WITH_A_TOWER = ("kimi_k25", "qwen3_vl_moe")
SETTINGS = {"olmo_hybrid": {"linear_key_head_dim": 8, "linear_value_head_dim": 16}}


@pytest.mark.parametrize(
    ("kind", "tensor", "start_of_its_shape"),
    [
        ("kimi_k25", "language_model.model.layers.0.input_layernorm.weight", (HIDDEN,)),
        ("kimi_linear", "model.layers.0.mlp.down_proj.weight", (HIDDEN,)),
        ("bailing_hybrid", "model.layers.0.attention.o_proj.weight", (HIDDEN,)),
        ("olmo_hybrid", "model.layers.0.linear_attn.v_conv1d.weight", (64,)),
        ("olmo_hybrid", "model.layers.3.post_attention_layernorm.weight", (HIDDEN,)),
        ("qwen3_vl_moe", "model.language_model.layers.0.mlp.experts.down_proj", (EXPERTS, 32)),
    ],
)
def test_they_are_saved_as_published_and_transformers_loads_them_again(kind, tensor, start_of_its_shape, tmp_path):
    loader = AutoModelForImageTextToText if kind in WITH_A_TOWER else AutoModelForCausalLM
    model = loader.from_config(tiny_config(kind, **SETTINGS.get(kind, {})))
    save_tensors(model, kind, tmp_path)
    assert load_file(tmp_path / "model.safetensors")[tensor].shape[: len(start_of_its_shape)] == start_of_its_shape

    loaded = dict(loader.from_pretrained(tmp_path, dtype=torch.bfloat16).named_parameters())
    assert all(loaded[name].bfloat16().equal(weight) for name, weight in model.named_parameters())
