"""Mistakes in what is particular to a family, which `diagnose` derives from the model itself."""

from __future__ import annotations

import json
import shutil
from dataclasses import replace

import pytest
import torch

import logitdiff
from families import load, save_tiny, tiny_config, tokens
from logitdiff._diagnose import catalogue
from logitdiff._diagnose.attention import editable_attention
from logitdiff._diagnose.mistakes import Scope
from logitdiff._diagnose.model_parts import ModelParts
from support import ROOT

IDS = tokens()[:2]
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
PORTS = ROOT.parent / "shared" / "ports"


def saved(folder, kind, spelt=(), **settings):
    """`spelt` is put into config.json as it is, as an older file has it."""
    save_tiny(tiny_config(kind, **settings), folder)
    edit_config(folder, dict(spelt))
    return folder


def edit_config(folder, changes):
    settings = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({key: value for key, value in settings.items() if value != "none"}))


def port_with(folder, precision="fp32", **changes):
    copy = shutil.copytree(folder, folder.with_name("port"))
    edit_config(copy, changes)
    return load(copy, precision)


def causes_of(folder, port, precision="fp32", *, is_proven=True):
    with torch.no_grad():
        logits = port(IDS, use_cache=False).logits
    report = logitdiff.diagnose(f"hf:{folder}", logits, input_ids=IDS, precision=precision)
    assert report.verdict == "diverged" and report.diagnosis["proven"] == is_proven, report
    assert not [entry for entry in report.diagnosis["not_tried"] if "cannot run" in entry["reason"]], report
    return report.diagnosis["causes"]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_setting_is_named_as_its_file_spells_it_and_not_a_number_that_imitates_it(precision, tmp_path):
    spelt = {"rope_parameters": "none", "rope_theta": 10000.0, "rope_scaling": YARN}
    model = saved(tmp_path / "model", "qwen3", spelt)
    (cause,) = causes_of(model, port_with(model, precision, rope_scaling=YARN | {"factor": 2.0}), precision)
    assert (cause["kind"], cause["setting"], cause["value"]) == ("rope", "rope_scaling.factor", 2)


@pytest.mark.parametrize(
    ("kind", "key", "wrong", "of_kind"),
    [
        ("deepseek_v3", "routed_scaling_factor", 1.0, "routing"),
        ("deepseek_v3", "rope_interleave", False, "rope"),
        ("gemma2", "layer_types", ["full_attention", "sliding_attention"] * 2, "mask"),
    ],
)
def test_a_key_of_a_family_is_named(kind, key, wrong, of_kind, tmp_path):
    model = saved(tmp_path / "model", kind)
    (cause,) = causes_of(model, port_with(model, **{key: wrong}))
    assert (cause["kind"], cause["setting"]) == (of_kind, key)


def test_an_epsilon_in_one_kind_of_norm_is_not_taken_for_one_in_all(tmp_path):
    port = load(saved(tmp_path, "deepseek_v2"), "fp32")
    for block in port.model.layers:
        block.self_attn.q_a_layernorm.variance_epsilon = block.self_attn.kv_a_layernorm.variance_epsilon = 1e-3
    (cause,) = causes_of(tmp_path, port)
    assert cause["value"] == 1e-3 and "kv_a_layernorm" in cause["description"] and "setting" not in cause


def test_three_mistakes_at_once(tmp_path):
    model = saved(tmp_path / "model", "granite", logits_scaling=2.0, residual_multiplier=0.5, embedding_multiplier=3.0)
    wrong = {"logits_scaling": 2.2, "residual_multiplier": 0.6, "hidden_act": "gelu"}
    assert {cause["setting"] for cause in causes_of(model, port_with(model, **wrong))} == set(wrong)


def test_a_state_that_is_lost_when_decoding_starts(tmp_path):
    port = load(saved(tmp_path, "mamba2"), "fp32")
    with torch.no_grad():
        logits = torch.cat([port(part).logits for part in IDS.split(30, 1)], 1)
    diagnosis = logitdiff.diagnose(f"hf:{tmp_path}", logits, input_ids=IDS, precision="fp32").diagnosis
    assert diagnosis["proven"] and (diagnosis["causes"][0]["kind"], diagnosis["causes"][0]["value"]) == ("state", 30)


def test_a_known_mistake_beside_a_faint_unknown_one_is_not_proven(tmp_path):
    model = saved(tmp_path / "model", "llama", num_hidden_layers=2)
    port = port_with(model, rms_norm_eps=1e-2)
    weight = port.model.layers[1].mlp.down_proj.weight.data
    weight += 1e-5 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    assert causes_of(model, port, is_proven=False)[0]["setting"] == "rms_norm_eps"


def test_the_text_side_of_a_model_with_a_tower_is_searched(tmp_path):
    save_tiny(tiny_config("gemma3"), tmp_path / "model")
    text = json.loads((tmp_path / "model/config.json").read_text())["text_config"]
    port = port_with(tmp_path / "model", text_config=text | {"query_pre_attn_scalar": 16})
    (cause,) = causes_of(tmp_path / "model", port)
    assert (cause["setting"], cause["value"]) == ("text_config.query_pre_attn_scalar", 16)


@pytest.mark.skipif(not PORTS.exists(), reason="the recordings from the field are not part of the repository")
@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("lfm2_moe.mlx-lm-0.31.3.prefill", "with a softmax"),
        ("gpt2.mlx-lm-0.22.4.decode", "wpe.weight from position 24"),
    ],
)
def test_real_bugs_of_released_ports(run, words):
    model, file = PORTS / "models" / run.partition(".")[0], PORTS / "runs" / f"{run}.fp32.safetensors"
    report = logitdiff.diagnose(f"hf:{model}", file, precision="fp32")
    assert report.diagnosis["proven"] and words in report.summary, report


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("gemma4_text", {"global_head_dim": 32}), ("falcon_mamba", {}), ("inkling2_text", {"unpadded_vocab_size": 320})],
)
def test_families_with_unusual_heads_norms_or_activations_have_their_mistakes(kind, settings, tmp_path):
    model = load(saved(tmp_path, kind, **settings), "fp32")
    with editable_attention(model):
        scope = Scope(ModelParts(model), IDS.tolist())
        entries = [*catalogue.in_whole_model(scope), *catalogue.entries(catalogue.OF_A_LAYER, replace(scope, layer=0))]
    assert {None, 0} <= {entry.layer for entry in entries if getattr(entry, "kind", None) == "norm"}
