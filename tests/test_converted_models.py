"""Tiny models as llama.cpp's converter wrote them, sound and spoiled. benchmarks/converting.py makes them."""

from __future__ import annotations

import json
import shutil

import gguf
import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import logitdiff
from spoiling import SPOILERS, File, spoil
from support import ROOT
from to_gguf import finish

CONVERTED = ROOT / "tests/checkpoints/converted"
FAMILIES = sorted(path.stem for path in CONVERTED.glob("*.gguf"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_sound_conversion_passes_from_either_side(family):
    sides = CONVERTED / family, CONVERTED / f"{family}.gguf"
    for report in (logitdiff.weights(*sides), logitdiff.weights(*sides[::-1])):
        assert report.verdict == "noise", report


@pytest.mark.parametrize("family", FAMILIES)
def test_no_spoiled_conversion_passes(family, tmp_path):
    for spoiler in SPOILERS:
        spoil(CONVERTED / f"{family}.gguf", spoiler, FAMILIES.index(family), tmp_path / "spoiled")
        assert not logitdiff.weights(CONVERTED / family, tmp_path / "spoiled").passed, spoiler.__name__


def test_an_architecture_that_is_not_known_is_in_doubt(tmp_path):
    file = File(CONVERTED / "llama.gguf", seed=0)
    file.architecture = "novel"
    file.settings = {key.replace("llama.", "novel."): value for key, value in file.settings.items()}
    file.types = {key.replace("llama.", "novel."): kinds for key, kinds in file.types.items()}
    file.write(tmp_path / "novel.gguf")
    report = logitdiff.weights(CONVERTED / "llama", tmp_path / "novel.gguf")
    assert report.verdict == "inconclusive" and "GGUF's novel is not known" in report.summary, report


def test_rope_scaling_that_is_lost_with_its_tensor_is_a_wrong_setting(tmp_path):
    file = File(CONVERTED / "llama.gguf", seed=0)
    del file.tensors["rope_freqs.weight"]
    file.write(tmp_path / "unscaled.gguf")
    report = logitdiff.weights(CONVERTED / "llama", tmp_path / "unscaled.gguf")
    assert [finding["pattern"] for finding in report.findings] == ["setting"] and "rope" in report.summary, report


@pytest.mark.parametrize(("tokens", "verdict"), [(None, "inconclusive"), (-2, "noise"), (-1, "diverged")])
def test_only_the_tokenizer_shows_that_rows_which_are_cut_off_are_padding(tokens, verdict, tmp_path):
    folder = shutil.copytree(CONVERTED / "llama", tmp_path / "llama")
    file = File(CONVERTED / "llama.gguf", seed=0)
    rows = len(file.tensors["token_embd.weight"])
    for name in ("token_embd.weight", "output.weight"):
        file.tensors[name] = file.tensors[name][:-2]
    file.write(tmp_path / "cut.gguf")
    if tokens:
        vocabulary = {f"t{number}": number for number in range(rows + tokens)}
        (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    assert logitdiff.weights(folder, tmp_path / "cut.gguf").verdict == verdict


def test_of_two_sets_of_weights_the_one_that_transformers_loads_is_read(tmp_path):
    folder = shutil.copytree(CONVERTED / "llama", tmp_path / "llama")
    tensors = load_file(folder / "model.safetensors")
    save_file(tensors, folder / "model-00001-of-00001.safetensors")
    index = {"weight_map": dict.fromkeys(tensors, "model-00001-of-00001.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    save_file(tensors | {"model.norm.weight": 2 * tensors["model.norm.weight"]}, folder / "model.safetensors")
    report = logitdiff.weights(CONVERTED / "llama", folder)
    assert report.verdict == "diverged" and "model.safetensors was read" in " ".join(str(report).split()), report


def test_nvfp4_in_gguf_has_a_scale_for_the_whole_matrix(tmp_path):
    kind = gguf.GGMLQuantizationType.NVFP4
    blocks = np.random.default_rng(0).integers(0, 127, (8, 8 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    writer = gguf.GGUFWriter(tmp_path / "blocks", "none")
    writer.add_tensor("w.weight", blocks, raw_dtype=kind)
    writer.add_tensor("w.scale", np.array([0.25], "f"))
    finish(writer)
    np.savez(tmp_path / "decoded.npz", **{"w.weight": 0.25 * gguf.dequantize(blocks, kind)})
    assert logitdiff.weights(tmp_path / "decoded.npz", tmp_path / "blocks").verdict == "identical"
