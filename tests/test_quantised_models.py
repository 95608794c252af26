"""Whole models in each quantised format, as its library wrote them. checkpoints/make_models.py makes them."""

from __future__ import annotations

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import logitdiff
from support import ROOT, tiny_model

MODELS = ROOT / "tests/checkpoints/models"
FORMATS = sorted(path.name for path in MODELS.glob("*.*"))
SCALES = ("scales", "weight_scale", "_scale_inv", "SCB", ".absmax")


def original(name):
    return MODELS / name.partition(".")[0]


def run_of(name, which):
    stored = np.load(MODELS / name / "logits.npz")
    return {"logits": stored[which], "input_ids": stored["input_ids"]}


def changed_copy(name, folder, change):
    with safe_open(MODELS / name / "model.safetensors", "pt") as file:
        metadata = file.metadata()
    tensors = load_file(MODELS / name / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors", metadata)
    shutil.copy(MODELS / name / "config.json", folder)
    return folder


@pytest.mark.parametrize("name", FORMATS)
def test_the_weights_pass_with_the_error_that_their_format_gives(name):
    report = json.loads(logitdiff.weights(original(name), MODELS / name).to_json())
    ratios = [tensor["ratio"] for tensor in report["tensors"] if "float32" not in tensor["format"] and tensor["ratio"]]
    assert report["verdict"] == "noise" and ratios and 0.8 < np.median(ratios) < 1.25, report
    assert logitdiff.weights(MODELS / name, original(name)).passed


@pytest.mark.parametrize("name", FORMATS)
def test_the_librarys_logits_pass_on_its_checkpoint_and_a_bug_does_not(name):
    options = {"checkpoint": MODELS / name, "precision": "fp32"}
    report = logitdiff.compare(f"hf:{original(name)}", run_of(name, "right"), **options)
    assert report.passed, report
    assert logitdiff.compare(f"hf:{original(name)}", run_of(name, "wrong"), **options).verdict == "diverged"


# Nested scales are stored as their distance from the mean, so 0 does not lose one.
@pytest.mark.parametrize("share", [0, 0.3, 1])
@pytest.mark.parametrize("name", [name for name in FORMATS if name != "llama.bnb_nf4"])
def test_lost_scales_do_not_pass(name, share, tmp_path):
    def change(tensors):
        scales = tensors[next(own for own in tensors if "1.mlp" in own and "_proj" in own and own.endswith(SCALES))]
        bits = scales.view({1: torch.uint8, 2: torch.int16, 4: torch.int32}[scales.element_size()]).view(-1)
        bits[: max(4, int(share * len(bits)))] = 0

    assert not logitdiff.weights(original(name), changed_copy(name, tmp_path, change)).passed


def test_zero_points_that_are_off_by_one_are_named(tmp_path):
    folder = changed_copy("llama.auto_round", tmp_path, lambda _: None)
    config = (folder / "config.json").read_text()
    (folder / "config.json").write_text(config.replace('"auto_round"', '"auto_round:auto_gptq"'))
    report = logitdiff.weights(original("llama"), folder)
    assert {finding["pattern"] for finding in report.findings} == {"offset"} and "zero points" in str(report), report


@pytest.mark.parametrize("name", ["llama.fp8_e8m0", "llama.modelopt_nvfp4", "llama.mlx_4bit"])
def test_codes_with_a_part_that_is_not_known_are_not_decoded(name, tmp_path):
    folder = changed_copy(
        name, tmp_path, lambda own: own.update({"model.layers.0.mlp.up_proj.smoothing": torch.ones(64)})
    )
    report = logitdiff.weights(original(name), folder)
    assert report.verdict == "inconclusive" and "cannot be read" in report.summary and "smoothing" in report.summary
    with pytest.raises(logitdiff.InputError, match="cannot be read"):
        logitdiff.compare(f"hf:{original(name)}", run_of(name, "right"), checkpoint=folder, precision="fp32")


def test_an_original_in_fp8_keeps_its_scales_where_transformers_would_keep_fp8(monkeypatch):
    # It is this check that finds no GPU, and so has the weights decoded.
    quantiser = transformers.quantizers.quantizer_finegrained_fp8.FineGrainedFP8HfQuantizer
    monkeypatch.setattr(quantiser, "validate_environment", lambda *_, **__: None)
    report = logitdiff.diagnose(f"hf:{MODELS}/llama.fp8_e8m0", run_of("llama.fp8_e8m0", "wrong"), precision="fp32")
    assert report.summary.startswith("the port uses a RoPE base of 5,000"), report


def test_an_original_whose_scales_transformers_drops_is_refused():
    folder, run = MODELS / "qwen3_moe.fp8_stacked", run_of("qwen3_moe.fp8_stacked", "right")
    with pytest.raises(logitdiff.InputError, match="without their scales"):
        logitdiff.compare(f"hf:{folder}", run, precision="fp32")


def test_a_setting_of_infinity_reaches_the_decoded_model(tmp_path):
    model = tiny_model("mamba2", num_heads=4, head_dim=16, n_groups=1, state_size=8, chunk_size=16)
    model.save_pretrained(tmp_path)
    config = (tmp_path / "config.json").read_text()
    (tmp_path / "config.json").write_text(json.dumps(json.loads(config) | {"time_step_limit": [0.0, float("inf")]}))
    ids = torch.arange(3, 35)[None]
    run = {"logits": model(ids).logits.detach(), "input_ids": ids}
    assert logitdiff.compare(f"hf:{tmp_path}", run, checkpoint=tmp_path, precision="fp32").passed
