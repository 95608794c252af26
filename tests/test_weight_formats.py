"""Every format of weights against its own library's decoder, and the files that checkpoints come in."""

from __future__ import annotations

import json

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import logitdiff
from support import ROOT, tiny_model
from to_gguf import finish

BLOCK_FORMATS = """Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S
    IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4"""


def write_gguf(path, tensors, **options):
    writer = gguf.GGUFWriter(path, "none", **options)
    for name, (values, kind) in tensors.items():
        writer.add_tensor(name, values, raw_dtype=kind)
    finish(writer)


@pytest.mark.parametrize("name", BLOCK_FORMATS.split())
def test_block_formats_decode_as_the_gguf_package_does(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (4000, size), np.uint8)
    with np.errstate(all="ignore"):
        is_sane = np.abs(gguf.dequantize(blocks, kind)).max(1) < 1e9
    blocks = blocks[is_sane][: 8 * 512 // values].reshape(8, -1)
    write_gguf(tmp_path / "blocks", {"w": (blocks, kind)})
    np.savez(tmp_path / "decoded.npz", w=gguf.dequantize(blocks, kind))
    report = logitdiff.weights(tmp_path / "decoded.npz", tmp_path / "blocks")
    assert report.metrics["values"] == 8 * 512 and report.metrics["error"] < 1e-6


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4"])
@pytest.mark.parametrize("tail", [3, 100])
def test_the_expected_error_follows_the_format_and_the_values(name, tail, tmp_path):
    kind, values = gguf.GGMLQuantizationType[name], np.random.default_rng(0).standard_t(tail, (64, 512)).astype("f")
    write_gguf(tmp_path / "blocks", {"w": (gguf.quantize(values, kind), kind)})
    np.savez(tmp_path / "values.npz", w=values)
    report = json.loads(logitdiff.weights(tmp_path / "values.npz", tmp_path / "blocks").to_json())
    assert report["verdict"] == "noise" and 0.75 < report["tensors"][0]["ratio"] < 1.25


def test_packed_formats_decode_as_their_libraries_do():
    folder = ROOT / "tests/checkpoints"
    report = json.loads(logitdiff.weights(folder / "decoded.safetensors", folder / "quantised.safetensors").to_json())
    assert len(report["tensors"]) == 9 and all(tensor["error"] < 1e-6 for tensor in report["tensors"]), report


def test_a_format_that_cannot_be_read_is_named_and_does_not_pass(tiny_llama, tmp_path):
    tensors = load_file(tiny_llama / "model.safetensors")
    tensors["model.layers.1.mlp.up_proj.weight"] = torch.zeros(768, 1, dtype=torch.uint8)
    save_file(tensors, tmp_path / "packed")
    report = logitdiff.weights(tiny_llama, tmp_path / "packed")
    assert report.verdict == "inconclusive" and "up_proj.weight in uint8" in report.summary


def test_every_container_is_read(tiny_llama, tmp_path):
    model = tiny_model("llama")
    state = model.state_dict()
    model.save_pretrained(tmp_path / "sharded", max_shard_size="30KB")
    torch.save({"model": {name: tensor.t().contiguous().t() for name, tensor in state.items()}}, tmp_path / "torch.pt")
    np.savez_compressed(tmp_path / "arrays.npz", **state)
    write_gguf(
        tmp_path / "split.gguf", {name: (tensor.numpy(), None) for name, tensor in state.items()}, split_max_tensors=12
    )
    one_shard = next((tmp_path / "sharded").glob("model-00002*"))
    for path in ["sharded", one_shard, "torch.pt", "arrays.npz", "split-00001-of-00003.gguf"]:
        assert logitdiff.weights(f"hf:{tiny_llama}", tmp_path / path).verdict == "identical", path

    for lost, given in [(one_shard, "sharded"), ("split-00002-of-00003.gguf", "split-00001-of-00003.gguf")]:
        (tmp_path / lost).unlink()
        with pytest.raises(logitdiff.InputError, match=r'the shard ".*00002-of.*" is missing'):
            logitdiff.weights(tiny_llama, tmp_path / given)


def test_damaged_files_are_refused(tiny_llama, tmp_path):
    kind = gguf.GGMLQuantizationType.Q8_0
    write_gguf(tmp_path / "blocks", {"w": (gguf.quantize(np.ones((8, 64), "f"), kind), kind)})
    damaged = {
        (tiny_llama / "model.safetensors").read_bytes()[:-100]: "the file is truncated",
        (tmp_path / "blocks").read_bytes()[:-100]: 'tensor "w": the file is truncated',
        b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n": "git lfs pull",
        b"": "the file is empty",
    }
    for contents, message in damaged.items():
        (tmp_path / "file").write_bytes(contents)
        with pytest.raises(logitdiff.InputError, match=message):
            logitdiff.weights(tiny_llama, tmp_path / "file")
