"""`capture` on ONNX Runtime."""

from __future__ import annotations

import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import logitdiff
from engine_dumps import Fault, read_dump
from engine_dumps.onnx_runtime import OnnxRuntime, export, session_of
from support import random_tokens

(TOKENS,) = random_tokens(13)
FEED = {"input_ids": np.array([TOKENS])}
SOFTMAX = "/model/layers.1/self_attn/Softmax"


@pytest.fixture(scope="module")
def model(tiny_llama, tmp_path_factory):
    return export(tiny_llama, tmp_path_factory.mktemp("onnx") / "model.onnx")


def session_of_text(graph):
    return session_of(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph).SerializeToString())


def test_a_spoiled_node_is_the_first_that_differs(model, tiny_llama, tmp_path):
    engine, good, bad = OnnxRuntime(model), tmp_path / "good.safetensors", tmp_path / "bad.safetensors"
    engine.dump(good, TOKENS)
    engine.dump(bad, TOKENS, Fault("scale", "head").changes(read_dump(good), [SOFTMAX], head_size=8))
    right, wrong = read_dump(good), read_dump(bad)
    assert list(right) == list(wrong)
    assert next(name for name in right if not np.array_equal(right[name], wrong[name])) == SOFTMAX
    verdicts = [logitdiff.compare(f"hf:{tiny_llama}", dump, precision="fp32").verdict for dump in (good, bad)]
    assert verdicts == ["noise", "diverged"]


def test_the_session_gives_what_it_gave_before(model):
    session = session_of(model)
    (before,) = session.run(None, FEED)
    with pytest.raises(logitdiff.InputError, match="called again"), logitdiff.capture(session, ops=True) as run:
        (within,) = session.run(["logits"], input_feed={"input_ids": [TOKENS]})
        session.run(None, FEED)
    assert np.array_equal(before, within) and np.array_equal(before, run["logits"])
    assert "run" not in vars(session)


@pytest.mark.parametrize("has_options", [False, True])
def test_external_data_behind_links(model, tmp_path, has_options):
    """The Hub's cache holds each file as a link."""
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshot").mkdir()
    onnx.save(onnx.load(model), blobs / "model.onnx", save_as_external_data=True, location="weights")
    for file in blobs.iterdir():
        (snapshot / file.name).symlink_to(file)
    for folder in (blobs, snapshot):
        path = folder / "model.onnx"
        session = session_of(path) if has_options else onnxruntime.InferenceSession(path)
        with logitdiff.capture(session, ops=True) as run:
            session.run(None, FEED)
        np.testing.assert_allclose(run["/lm_head/MatMul"], run["logits"], atol=1e-4)
        # This opens the model again, with the options that capture has borrowed.
        session.set_providers(["CPUExecutionProvider"])


def test_an_optimised_model_is_not_written_over_and_shows_its_fused_nodes(model, tmp_path):
    options, optimised = onnxruntime.SessionOptions(), tmp_path / "optimised.onnx"
    options.optimized_model_filepath = str(optimised)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session = onnxruntime.InferenceSession(model, options)
    written = optimised.read_bytes()
    with logitdiff.capture(session, ops=True):
        pass
    assert optimised.read_bytes() == written and options.optimized_model_filepath == str(optimised)

    with logitdiff.capture(session := session_of(optimised), ops=True) as run:
        session.run(None, FEED)
    assert any("SimplifiedLayerNorm" in name for name in run)


def test_weights_are_left_out_and_bf16_stays(tmp_path):
    session = session_of_text("""model (int64[1, N] tokens) => (float[1, N, 2] scores)
        <float[2, 3] stored = {1, 2, 3, 4, 5, 6}> {
            table = Transpose(stored)
            rows = Gather(table, tokens)
            narrow = Cast<to = 16>(rows)
            scores = Cast<to = 1>(narrow)
        }""")
    with logitdiff.capture(session, ops=True) as run:
        session.run(None, {"tokens": np.array([[2, 0, 1]])})
    logitdiff.save(tmp_path / "dump.safetensors", run)
    dump = read_dump(tmp_path / "dump.safetensors")
    assert list(dump) == ["input_ids", "rows/Gather", "narrow/Cast", "scores/Cast", "logits"]
    assert dump["narrow/Cast"].dtype.name == "bfloat16"
    assert dump["narrow/Cast"].tolist() == [[[3, 6], [1, 4], [2, 5]]]


@pytest.mark.parametrize(("ops", "rows"), [(False, 3), (True, 1)])
def test_steps_through_a_cache_are_one_batch(ops, rows):
    session = session_of_text("""model (int64[1, N] input_ids, int64[1, M] attention_mask, float[1, P, 2] past)
        => (float[1, N, 2] logits, float[1, M, 2] present) <float[3, 2] table = {1, 2, 3, 4, 5, 6}> {
            logits = Gather(table, input_ids)
            present = Concat<axis = 1>(past, logits)
        }""")
    past = np.zeros((1, 0, 2), np.float32)
    with logitdiff.capture(session, ops=ops) as run:
        for ids, length in (([[2, 0]], 2), ([[1]], 3)):
            (past,) = session.run(["present"], {"input_ids": ids, "attention_mask": [[1] * length], "past": past})
    assert (run["input_ids"].tolist(), run["attention_mask"].shape) == ([[2, 0, 1]], (1, 3))
    assert np.array_equal(run["logits"], past[:, -rows:])


def test_what_cannot_be_recorded_is_refused(model, monkeypatch):
    session = session_of(model)
    with pytest.raises(logitdiff.InputError, match="no modules"), logitdiff.capture(session, sublayers=True):
        pass
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(logitdiff.InputError, match="pip install onnx"), logitdiff.capture(session, ops=True):
        pass
    with logitdiff.capture(session) as run:
        session.run(None, FEED)
    assert list(run) == ["input_ids", "logits"]
