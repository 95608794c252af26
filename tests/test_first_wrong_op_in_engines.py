"""The first wrong op in real dumps of llama.cpp, MLX and ONNX Runtime, with one op spoiled as the engine runs."""

from __future__ import annotations

from unittest.mock import patch

import pytest

import logitdiff
from engine_dumps import Fault, llama_cpp, read_dump
from support import random_tokens, tiny_model

(TOKENS,) = random_tokens(31)
HEAD_SIZE = 32


@pytest.fixture(autouse=True)
def without_the_catalogue():
    with patch("logitdiff._diagnose.search.Search.run"):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    tiny_model("llama", hidden_size=4 * HEAD_SIZE, initializer_range=0.1).save_pretrained(folder / "model")
    return folder


@pytest.fixture(scope="module")
def llama_cpp_with(folder):
    if not llama_cpp.CAN_BUILD:
        pytest.skip(llama_cpp.CANNOT_BUILD)
    program, weights = llama_cpp.build(folder), llama_cpp.write_llama(folder / "model", folder / "model.gguf")
    return lambda *flags: llama_cpp.LlamaCpp(program, weights, *flags)


def wrong_op(reference, dump, precision):
    return logitdiff.diagnose(reference, dump, precision=precision).diagnosis.get("first_wrong_op", {})


def assert_named(engine, folder, name, precision, fault=Fault("scale", "head")):  # noqa: B008 (it is frozen)
    """Against the model and against the correct dump, which must itself name none."""
    good, bad, model = folder / "good.safetensors", folder / "bad.safetensors", f"hf:{folder}/model"
    engine.dump(good, TOKENS)
    engine.dump(bad, TOKENS, fault.changes(read_dump(good), [name], HEAD_SIZE))
    assert not wrong_op(model, good, precision)
    for reference in (model, good):
        op = wrong_op(reference, bad, precision)
        assert (op["tensor"], op["layer"]) == (name, 1)
    return op


@pytest.mark.parametrize("name", ["Qcur-1/rope", "kq_soft_max-1/soft_max"])
def test_llama_cpp(llama_cpp_with, folder, name):
    op = assert_named(llama_cpp_with("--cache-type", "f32"), folder, name, "fp32")
    assert len(op["heads"]) == 1


def test_llama_cpps_cache_in_16_bits_does_not_hide_a_later_fault_in_fp32(llama_cpp_with, folder):
    engine, good, bad = llama_cpp_with(), folder / "good.safetensors", folder / "bad.safetensors"
    engine.dump(good, TOKENS)
    engine.dump(bad, TOKENS, Fault("noise").changes(read_dump(good), ["ffn_up-1/mul_mat"], HEAD_SIZE))
    assert wrong_op(f"hf:{folder}/model", bad, "fp32")["tensor"] == "ffn_up-1/mul_mat"


def test_a_decoding_step_of_llama_cpp(llama_cpp_with, folder):
    assert_named(llama_cpp_with("--last-step"), folder, "kqv-1/mul_mat", "fp16")


def test_llama_cpp_with_flash_attention_on_and_off(llama_cpp_with, folder):
    off, on, engine = folder / "off.safetensors", folder / "on.safetensors", llama_cpp_with("--flash-attn", "on")
    llama_cpp_with().dump(off, TOKENS)
    engine.dump(on, TOKENS)
    assert logitdiff.diagnose(off, on, precision="fp16").passed
    name = [name for name in read_dump(on) if name.endswith("flash_attn_ext")][1]
    engine.dump(on, TOKENS, Fault("scale", "head").changes(read_dump(on), [name], HEAD_SIZE))
    assert wrong_op(off, on, "fp16")["tensor"] == name


def test_mlx_in_bf16(folder):
    pytest.importorskip("mlx_lm")
    from engine_dumps.mlx_lm_models import Mlx

    assert_named(Mlx(folder / "model", "bf16"), folder, "model.layers.1.self_attn.k_proj/output", "bf16")


@pytest.mark.parametrize(
    ("op", "fault"),
    [("MatMul_1", Fault("scale", "head")), ("Mul_8", Fault("scale", "last positions")), ("Mul_8", Fault("skipped"))],
)
def test_onnx_runtime_in_fp16(folder, op, fault):
    """Mul_8 scales the scores just before fp16's mask is added."""
    from engine_dumps.onnx_runtime import OnnxRuntime, export

    engine = OnnxRuntime(export(folder / "model", folder / "model.onnx", "fp16"))
    assert_named(engine, folder, f"/model/layers.1/self_attn/{op}", "fp16", fault)
