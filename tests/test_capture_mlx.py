"""`capture` on MLX."""

from __future__ import annotations

import numpy as np
import pytest

import logitdiff
from engine_dumps import Fault, copies_of, read_dump
from support import random_tokens

mx = pytest.importorskip("mlx.core")
mlx_lm_models = pytest.importorskip("engine_dumps.mlx_lm_models")

(TOKENS,) = random_tokens(13)
ATTENTION = "model.layers.1.self_attn/scaled_dot_product_attention"


@pytest.fixture(scope="module")
def engine(tiny_llama):
    return mlx_lm_models.Mlx(tiny_llama)


def test_layers_in_bf16_are_compared_and_saved(tiny_llama, tmp_path):
    model, ids = mlx_lm_models.Mlx(tiny_llama, "bf16").model, mx.array([TOKENS])
    with logitdiff.capture(model, sublayers=True) as run:
        logits = model(ids)
    assert list(run)[:4] == ["input_ids", "layers.0.attention", "layers.0.mlp", "layers.0"]
    assert run["logits"].dtype == mx.bfloat16 and mx.array_equal(run["logits"], logits)
    assert logitdiff.compare(f"hf:{tiny_llama}", run, precision="bf16").passed

    logitdiff.save(tmp_path / "run.safetensors", logits[:, ::2], input_ids=ids[:, ::2])
    assert mx.array_equal(mx.load(str(tmp_path / "run.safetensors"))["logits"], logits[:, ::2])


def test_a_spoiled_op_is_the_first_that_differs(engine, tiny_llama, tmp_path):
    good, bad = tmp_path / "good.safetensors", tmp_path / "bad.safetensors"
    engine.dump(good, TOKENS)
    engine.dump(bad, TOKENS, Fault("zeros", "head").changes(read_dump(good), [ATTENTION], head_size=8))
    right, wrong = read_dump(good), read_dump(bad)
    assert next(name for name in right if not np.array_equal(right[name], wrong[name])) == ATTENTION
    assert copies_of(ATTENTION, wrong) == [ATTENTION, "model.layers.1.self_attn.o_proj/input"]
    # A projection's input is stored only where no module gave it.
    assert "model.layers.1.mlp.down_proj/input" in right and "model.layers.1.mlp.up_proj/input" not in right
    verdicts = [logitdiff.compare(f"hf:{tiny_llama}", dump, precision="fp32").verdict for dump in (good, bad)]
    assert verdicts == ["noise", "diverged"]


@pytest.mark.parametrize(("ops", "rows"), [(False, 13), (True, 1)])
def test_steps_through_a_cache_are_one_batch(engine, ops, rows):
    from mlx_lm.models.cache import make_prompt_cache

    cache, ids = make_prompt_cache(engine.model), mx.array([TOKENS])
    with logitdiff.capture(engine.model, ops=ops) as run:
        for step in (ids[:, :11], ids[:, 11:12], ids[:, 12:]):
            engine.model(step, cache=cache)
    assert run["input_ids"].tolist() == [TOKENS]
    np.testing.assert_allclose(run["logits"], engine.model(ids)[:, -rows:], atol=1e-4)


def test_the_inside_of_a_compiled_function_is_left_out():
    from mlx import nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(4, 4)

        def __call__(self, values):
            return mx.compile(lambda given: self.inner(given))(values)

    with logitdiff.capture(model := Model(), ops=True) as run:
        output = model(mx.ones((3, 4)))
    assert list(run) == ["Model/input", "Model/output", "logits"]
    np.testing.assert_allclose(output, model.inner(mx.ones((3, 4))), atol=1e-6)


def test_the_model_is_left_as_it_was_after_an_exception(engine):
    def state():
        return [type(module) for module in engine.model.modules()], vars(mx.fast).copy(), mx.softmax

    before = state()
    with pytest.raises(ValueError), logitdiff.capture(engine.model, ops=True):
        engine.model(mx.ones((1, 3)))
    assert state() == before
