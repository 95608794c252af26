"""tools/llama-dump, built against the installed llama.cpp."""

from __future__ import annotations

import subprocess

import numpy as np
import pytest

import logitdiff
from engine_dumps import Fault, llama_cpp, read_dump
from support import random_tokens, tiny_model

pytestmark = pytest.mark.skipif(not llama_cpp.CAN_BUILD, reason=llama_cpp.CANNOT_BUILD)

(TOKENS,) = random_tokens(13)
# A block of q8_0 has 32 values.
HEAD_SIZE = 32


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama-dump")
    tiny_model("llama", hidden_size=4 * HEAD_SIZE, initializer_range=0.1).save_pretrained(folder / "model")
    llama_cpp.write_llama(folder / "model", folder / "model.gguf")
    return folder


@pytest.fixture(scope="module")
def tool(folder):
    return llama_cpp.build(folder, llama_cpp.TOOL / "main.cpp")


@pytest.fixture
def dump(tool, folder, tmp_path):
    def made(*flags):
        llama_cpp.LlamaCpp(tool, folder / "model.gguf", *flags).dump(tmp_path / "dump.safetensors", TOKENS)
        return read_dump(tmp_path / "dump.safetensors")

    return made


def test_nodes_have_their_logical_shapes_in_order(dump, folder, tmp_path):
    from safetensors.numpy import load_file

    nodes = dump("--cache-type", "f32")
    assert load_file(tmp_path / "dump.safetensors").keys() == nodes.keys()
    assert logitdiff.compare(f"hf:{folder}/model", tmp_path / "dump.safetensors", precision="fp32").passed
    assert nodes["input_ids"].tolist() == [TOKENS]
    steps = ["l_out-0/add", "Qcur-1/mul_mat", "Qcur-1/rope", "kq-1/mul_mat", "result_output/mul_mat"]
    assert [name for name in nodes if name in steps] == steps
    assert nodes["Qcur-1/rope"].shape == (13, 4, HEAD_SIZE)
    assert np.array_equal(nodes["Qcur-1/permute"], nodes["Qcur-1/rope"].swapaxes(0, 1))
    assert np.array_equal(nodes["cache_v_l1/permute"][..., :13], nodes["Vcur-1/reshape"].transpose(1, 2, 0))


def test_names_stay_when_flash_attention_is_switched_on(dump):
    plain, flash = dump(), dump("--flash-attn", "on")
    assert any("flash_attn_ext" in name for name in flash) and not any("node_" in name for name in flash)
    for name in plain.keys() & flash.keys():
        if plain[name].shape == flash[name].shape:
            np.testing.assert_allclose(plain[name], flash[name], atol=0.1, err_msg=name)
    assert [name for name in plain if "norm" in name] == [name for name in flash if "norm" in name]


@pytest.mark.parametrize(("cache_type", "stored"), [("f16", "float16"), ("bf16", "bfloat16"), ("q8_0", "float32")])
def test_the_cache_in_other_types(dump, cache_type, stored):
    nodes = dump("--flash-attn", "on", "--cache-type", cache_type)
    keys = nodes["cache_k_l0/permute"]
    assert keys.dtype.name == stored
    # llama.cpp may rotate what it quantises, which keeps a head's length.
    lengths = np.linalg.norm(keys[:, :13].astype(np.float32), axis=-1)
    np.testing.assert_allclose(lengths.T, np.linalg.norm(nodes["Kcur-0/rope"], axis=-1), rtol=0.02)


def test_the_last_step(dump):
    whole, step = dump("--cache-type", "f32"), dump("--cache-type", "f32", "--last-step")
    assert step["input_ids"].tolist() == [TOKENS]
    np.testing.assert_allclose(step["logits"], whole["logits"][:, -1:], atol=1e-4)
    np.testing.assert_allclose(step["Qcur-2/rope"], whole["Qcur-2/rope"][-1:], atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tokens", "1,x"], '--tokens cannot take "x"'),
        (["--tokens", "1,211"], "no token 211"),
        (["--tokens", "[]"], "no tokens"),
        (["--text", "Hello"], "no tokenizer"),
        (["--tokens", "1", "--cache-type", "q8_0"], "needs --flash-attn on"),
        (["--tokens", "1", "--threads"], "--threads has no value"),
        (["--tokens", "1", "-m", "missing.gguf"], "cannot load missing.gguf"),
        (["--tokens", "1", "-o", "missing/dump"], "cannot write missing/dump"),
        (["--tokens", "1", "-o", "."], "cannot write ."),
    ],
)
def test_bad_input_leaves_no_file(tool, folder, tmp_path, flags, message):
    command = [tool, "-m", folder / "model.gguf", "-o", "dump", "--threads", "1", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_spoiled_node_is_the_first_that_differs(folder, tmp_path):
    engine, path = llama_cpp.LlamaCpp(llama_cpp.build(folder), folder / "model.gguf"), tmp_path / "dump.safetensors"
    engine.dump(path, TOKENS)
    right = read_dump(path)
    for fault in (Fault("heads swapped"), Fault("skipped")):
        engine.dump(path, TOKENS, fault.changes(right, ["Qcur-1/rope"], HEAD_SIZE))
        wrong = read_dump(path)
        differing = [name for name in right if not np.array_equal(right[name], wrong[name])]
        assert (differing[0], differing[-1]) == ("Qcur-1/rope", "logits")
