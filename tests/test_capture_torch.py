"""`capture(model, ops=True)` on torch."""

from __future__ import annotations

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import _get_current_dispatch_mode

import logitdiff
from engine_dumps import read_dump
from support import random_tokens, tiny_model

IDS = torch.tensor(random_tokens(13))


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.weight = function, nn.Parameter(torch.eye(4))

    def forward(self, values):
        return self.function(self, values)


def ops_of(function, values=None):
    model = Calls(function)
    with torch.no_grad(), logitdiff.capture(model, ops=True) as run:
        model(torch.arange(12.0).view(3, 4) if values is None else values)
    return {name.removeprefix("Calls/"): run[name] for name in run if "/" in name}


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
def test_a_dump_holds_the_inside_of_attention_in_order(mode, tiny_llama, tmp_path):
    model = tiny_model("llama")
    with mode(), logitdiff.capture(model, ops=True) as run:
        output = model(IDS, output_attentions=True)
    logitdiff.save(tmp_path / "dump.safetensors", run)
    dump = read_dump(tmp_path / "dump.safetensors")

    assert list(dump) == list(run)
    softmax = next(name for name in dump if name.startswith("model.layers.1.self_attn/") and "softmax" in name)
    assert run[softmax].equal(output.attentions[1])
    places = [list(dump).index(name) for name in ("layers.0", softmax, "model.layers.1.mlp/output", "logits")]
    assert places == sorted(places)
    assert not any(tensor.shape[-2:] in [(48, 32), (32, 48)] for tensor in dump.values()), "a weight was stored"
    assert output.logits.equal(model(IDS).logits)
    assert logitdiff.compare(f"hf:{tiny_llama}", run, precision="fp32").passed


def test_weights_views_and_new_buffers_are_left_out():
    def function(model, values):
        buffer = torch.empty_like(values)
        buffer.index_copy_(0, torch.tensor([0]), values[:1])
        values[:0].sin()
        return torch.mm(values.t().t(), (1 + model.weight.t()).double().float(), out=buffer).relu_()

    assert list(ops_of(function)) == ["input", "mm", "relu_", "output"]


def test_an_op_in_place_does_not_change_what_was_stored_before():
    ops = ops_of(lambda _, values: (values + 1).mul_(2).mul_(3), torch.ones(2, 4))
    assert [ops[name][0, 0] for name in ("add", "mul_", "mul_:2")] == [2, 4, 12]


@torch.library.custom_op("logitdiff_tests::double_into", mutates_args=["out", "key_cache"])
def double_into(out: torch.Tensor, values: torch.Tensor, key_cache: torch.Tensor) -> None:
    out.copy_(2 * values)


def test_what_a_custom_op_writes_is_stored():
    def function(_, values):
        double_into(out := torch.empty_like(values), values, torch.zeros(9, 4))
        return out

    ops = ops_of(function)
    assert list(ops) == ["input", "double_into", "output"]
    assert ops["double_into"].equal(2 * ops["input"])


def test_a_kernel_past_the_dispatcher_shows_in_the_next_input():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.projection = nn.Linear(4, 4)

        def forward(self, values):
            out = torch.empty_like(values)
            out.numpy()[:] = 7
            return self.projection(out)

    with torch.no_grad(), logitdiff.capture(model := Model(), ops=True) as run:
        model(torch.ones(3, 4))
    assert (run["projection/input"] == 7).all()


def test_the_hooks_for_routers_add_no_ops():
    model = tiny_model("mixtral")
    runs = []
    for blocks in (None, []):
        with torch.no_grad(), logitdiff.capture(model, blocks=blocks, ops=True) as run:
            model(IDS)
        runs.append(run)
    assert "gates.1" in runs[0]
    assert [name for name in runs[0] if "/" in name] == [name for name in runs[1] if "/" in name]


def test_a_shared_module_is_named_after_its_caller():
    model = tiny_model("llama")
    model.model.layers[2].mlp.act_fn = model.model.layers[0].mlp.act_fn
    with torch.no_grad(), logitdiff.capture(model, ops=True) as run:
        model(IDS)
    assert {"model.layers.0.mlp.act_fn/silu", "model.layers.2.mlp.act_fn/silu"} <= run.keys()


def test_a_generation_keeps_its_last_step_and_all_its_tokens(tiny_llama):
    model = tiny_model("llama", eos_token_id=None)
    with logitdiff.capture(model, ops=True) as run:
        tokens = model.generate(IDS, max_new_tokens=4)
    assert run["input_ids"].equal(tokens[:, :-1])
    assert run["logits"].shape[1] == run["model.layers.0.mlp/output"].shape[1] == 1
    assert logitdiff.compare(f"hf:{tiny_llama}", run, precision="fp32").verdict != "diverged"


def test_calls_that_make_no_single_dump_are_refused():
    model = tiny_model("llama")
    with logitdiff.capture(model, ops=True):
        cache = model(IDS).past_key_values
        with pytest.raises(logitdiff.InputError, match="called again on new sequences"):
            model(IDS)
    with logitdiff.capture(model, ops=True), pytest.raises(logitdiff.InputError, match="filled before capture"):
        model(IDS[:, :1], past_key_values=cache)


def test_the_model_is_left_as_it_was_after_an_exception():
    model = tiny_model("llama")
    with pytest.raises(IndexError), logitdiff.capture(model, ops=True):
        model(IDS + 1000)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert _get_current_dispatch_mode() is None


def test_something_else_than_a_model_is_refused():
    with pytest.raises(logitdiff.InputError, match="a function cannot be captured"), logitdiff.capture(lambda ids: ids):
        pass


def test_a_call_that_goes_past_the_hooks_is_explained(tmp_path):
    model = tiny_model("llama")
    with logitdiff.capture(model) as run:
        model.forward(IDS)
    with pytest.raises(logitdiff.InputError, match=r"as model\(ids\)"):
        logitdiff.save(tmp_path / "run.safetensors", run)
