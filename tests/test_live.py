"""Sides that run in the caller's own process: `hf:` models, live modules and functions."""

from __future__ import annotations

import copy
import json
import os
import subprocess
import sys
import threading

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from transformers.models.llama import modeling_llama

import logitdiff
from logitdiff._patches import is_patched
from support import HIDDEN, VOCABULARY, random_tokens, tiny_model

IDS = torch.tensor(random_tokens(48, 48, 48))
WRONG_BASE = {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}


def run_of(model):
    with torch.no_grad():
        return {"input_ids": IDS, "logits": model(IDS).logits}


def notes(report):
    return " ".join(json.loads(report.to_json())["notes"])


class Plain(torch.nn.Module):
    """A language model that knows nothing of transformers."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = torch.nn.Embedding(VOCABULARY, HIDDEN)
        self.blocks = torch.nn.ModuleList(torch.nn.Linear(HIDDEN, HIDDEN) for _ in range(3))
        self.dropout = torch.nn.Dropout(0.5)
        self.head = torch.nn.Linear(HIDDEN, VOCABULARY)

    def forward(self, ids):
        state = self.embedding(ids)
        for block in self.blocks:
            state = state + self.dropout(torch.tanh(block(state)))
        return self.head(state)


class Changed(Plain):
    """Its logits go through `change`."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, ids):
        return self.change(super().forward(ids))


def as_function(module):
    return lambda ids: module.eval()(ids)


as_module_and_as_function = pytest.mark.parametrize(
    "form", [lambda module: module, as_function], ids=["module", "function"]
)


def port_of_plain(activation):
    weights = {name: jnp.asarray(value) for name, value in Plain().state_dict().items()}

    def port(ids):
        state = weights["embedding.weight"][ids]
        for index in range(3):
            state = state + activation(state @ weights[f"blocks.{index}.weight"].T + weights[f"blocks.{index}.bias"])
        return state @ weights["head.weight"].T + weights["head.bias"]

    return port


def test_a_model_runs_in_this_process(tiny_llama, monkeypatch):
    monkeypatch.setenv("LOGITDIFF_CACHE_GB", "0")
    monkeypatch.delenv("LOGITDIFF_PYTHON", raising=False)
    candidate, called_by = run_of(tiny_model("llama").bfloat16()), set()
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: called_by.add(threading.get_ident())):
        report = logitdiff.compare(f"hf:{tiny_llama}", candidate)
    assert (report.verdict, called_by) == ("noise", {threading.get_ident()})


def test_a_kernel_that_is_patched_into_transformers_stays_out_of_the_reference(tiny_llama, monkeypatch):
    assert not is_patched()
    monkeypatch.setattr(modeling_llama, "apply_rotary_pos_emb", lambda query, key, *_: (query, key))
    assert logitdiff.compare(f"hf:{tiny_llama}", run_of(tiny_model("llama")), precision="fp32").verdict == "diverged"


def test_a_replaced_class_or_method_and_an_edited_file_count_as_patches(tmp_path):
    class OwnNorm(torch.nn.Module):
        def forward(self, state):
            return state

    (tmp_path / "edited.py").touch()
    patches = [
        (modeling_llama, "LlamaRMSNorm", OwnNorm),
        (modeling_llama.LlamaMLP, "forward", OwnNorm.forward),
        (torch.nn.functional, "silu", lambda state, inplace: state),
        (modeling_llama, "__file__", str(tmp_path / "edited.py")),
    ]
    for owner, name, value in patches:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, value)
            assert is_patched(), name
        assert not is_patched(), name


def test_the_callers_autocast_does_not_reach_the_reference(tiny_llama, monkeypatch):
    monkeypatch.setenv("LOGITDIFF_CACHE_GB", "0")
    candidate = run_of(tiny_model("llama"))
    with torch.autocast("cpu", torch.bfloat16):
        for reference in (f"hf:{tiny_llama}", tiny_model("llama")):
            assert logitdiff.compare(reference, candidate).metrics["max_abs_diff"] < 1e-4


def test_a_reference_uses_no_tf32_in_convolutions():
    model, seen, convolutions = tiny_model("llama"), set(), torch.backends.cudnn.conv
    candidate = run_of(model)
    model.register_forward_hook(lambda *_: seen.add(convolutions.fp32_precision))
    assert logitdiff.compare(model, candidate).passed
    assert (seen, convolutions.fp32_precision) == ({"ieee"}, "tf32")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_live_reference_gives_its_own_baseline_and_is_left_as_it_was(dtype):
    model = tiny_model("llama").to(dtype).train()
    model.set_attn_implementation("sdpa")
    before = copy.deepcopy(model)
    report = logitdiff.compare(model, run_of(copy.deepcopy(model).bfloat16()))
    assert report.verdict == "noise" and "this model in bf16" in notes(report), report
    assert logitdiff.compare(model, run_of(tiny_model("llama", **WRONG_BASE).bfloat16())).verdict == "diverged"
    assert model.training and (model.dtype, model.config._attn_implementation) == (dtype, "sdpa")
    assert torch.equal(run_of(model)["logits"], run_of(before)["logits"])


def test_a_reference_in_the_middle_of_training_goes_on_as_it_would_have():
    def collector_of_gradients(weight):
        """DistributedDataParallel has its hooks there."""
        return weight.view_as(weight).grad_fn.next_functions[0][0]

    model, untouched = (tiny_model("llama", tie_word_embeddings=True).train() for _ in range(2))
    model.model.layers[0].eval()
    loss, weight = model(IDS, labels=IDS).loss, model.lm_head.weight
    collector = collector_of_gradients(weight)
    port = tiny_model("llama", tie_word_embeddings=True, **WRONG_BASE).bfloat16()
    random_state = torch.get_rng_state()
    assert logitdiff.compare(model, port, input_ids=IDS).verdict == "diverged"
    assert logitdiff.diagnose(model, port, input_ids=IDS).diagnosis["proven"]

    assert model.model.embed_tokens.weight is weight and collector_of_gradients(weight) is collector
    assert (model.training, model.model.layers[0].training, weight.grad) == (True, False, None)
    assert torch.equal(torch.get_rng_state(), random_state)
    loss.backward()
    untouched(IDS, labels=IDS).loss.backward()
    assert torch.equal(weight.grad, untouched.lm_head.weight.grad)


def test_a_table_that_a_reference_builds_in_our_precision_does_not_stay():
    class Lazy(Plain):
        def __init__(self):
            super().__init__()
            self.tables = {}

        def forward(self, ids):
            self.tables.setdefault("identity", torch.eye(VOCABULARY, dtype=self.head.weight.dtype))
            self.last_logits = super().forward(ids) @ self.tables["identity"]
            return self.last_logits

    model = Lazy().bfloat16()
    assert logitdiff.compare(model, Lazy().bfloat16(), input_ids=IDS).verdict == "noise"
    assert model.tables == {} and not hasattr(model, "last_logits")


@pytest.mark.parametrize(("raised", "caught"), [(KeyboardInterrupt,) * 2, (ZeroDivisionError, logitdiff.InputError)])
def test_a_reference_that_is_stopped_midway_is_left_as_it_was(raised, caught):
    def stop_in_bf16(logits):
        if logits.dtype == torch.bfloat16:
            raise raised
        return logits

    model = Changed(stop_in_bf16)
    with pytest.raises(caught):
        logitdiff.compare(model, Plain().bfloat16(), input_ids=IDS)
    assert model.training and all(map(torch.equal, model.parameters(), Plain().parameters()))


def test_a_reference_that_was_made_in_inference_mode():
    with torch.inference_mode():
        model = tiny_model("llama")
    assert logitdiff.compare(model, tiny_model("llama").bfloat16(), input_ids=IDS).verdict == "noise"


def test_a_module_without_layers_gives_no_nudged_baseline():
    class Table(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.logits = torch.nn.Parameter(Plain().head.weight @ Plain().embedding.weight.T)

        def forward(self, ids):
            return self.logits[ids]

    report = logitdiff.compare(Table(), Table(), input_ids=IDS)
    assert report.verdict == "identical" and "Recorded no baseline" in notes(report), report


def test_a_candidate_in_training_mode_runs_without_dropout_and_the_report_says_so():
    port = Plain().train()
    report = logitdiff.compare(Plain(), port, input_ids=IDS)
    assert report.verdict == "identical" and "out of training mode" in notes(report) and port.training
    assert "training mode" not in notes(logitdiff.compare(Plain(), port.eval(), input_ids=IDS))
    assert not logitdiff.compare(Plain(), lambda ids: port.train()(ids), input_ids=IDS).passed


def test_one_module_may_be_both_sides_but_not_its_own_baseline():
    model = tiny_model("llama").bfloat16()
    report = logitdiff.compare(model, model, input_ids=IDS)
    assert report.verdict == "noise" and report.metrics["max_abs_diff"] > 0
    with pytest.raises(logitdiff.InputError, match="it is the candidate itself"):
        logitdiff.compare(tiny_model("llama"), model, baseline=model, input_ids=IDS)


@as_module_and_as_function
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_values_that_are_no_numbers_never_pass(form, value):
    broken = form(Changed(lambda logits: torch.full_like(logits, value)))
    assert logitdiff.compare(Plain(), broken, input_ids=IDS).verdict == "diverged"
    assert not logitdiff.compare(broken, broken, input_ids=IDS).passed


@as_module_and_as_function
@pytest.mark.parametrize(
    ("change", "passes"),
    [
        (lambda logits: logits.log_softmax(-1), True),
        (lambda logits: {"logprobs": logits.log_softmax(-1)}, True),
        (lambda logits: (logits, None), True),
        (lambda logits: logits.detach().numpy(), True),
        (lambda logits: logits.softmax(-1), False),
        (lambda logits: logits[..., :100], False),
        (lambda logits: logits.roll(1, 1), False),
    ],
)
def test_each_form_of_a_result_is_judged(form, change, passes):
    assert logitdiff.compare(Plain(), form(Changed(change)), input_ids=IDS, precision="fp32").passed == passes


@as_module_and_as_function
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda logits: None, "no logits, but an object of the type NoneType"),
        (lambda logits: (), "no logits, but an object of the type tuple"),
        (lambda logits: {"scores": logits}, "no logits, but scores"),
        (lambda logits: logits.long(), "gives int64, and logits are floats"),
        (lambda logits: (logits.sum(), logits), r"gives the shape \[\]"),
        (lambda logits: logits[:, -1:], r"gives the shape \[1, 1, 211\]"),
        (lambda logits: logits.mT, r"gives the shape \[1, 211, 48\]"),
        (lambda logits: logits[..., :0], r"gives the shape \[1, 48, 0\]"),
    ],
)
def test_a_result_that_is_no_logits_is_refused(form, change, message):
    with pytest.raises(logitdiff.InputError, match=rf"^(candidate|Changed): .*{message}.\nReturn the logits"):
        logitdiff.compare(Plain(), form(Changed(change)), input_ids=IDS)


@as_module_and_as_function
def test_a_side_that_overwrites_its_ids_reaches_neither_the_users_nor_the_references(form):
    class Overwriting(Plain):
        def forward(self, ids):
            return super().forward(ids.fill_(3))

    ids = IDS.clone()
    assert logitdiff.compare(Plain(), form(Overwriting()), input_ids=list(ids)).verdict == "diverged"
    assert torch.equal(ids, IDS)


def test_a_package_that_only_the_module_needs_is_named():
    with pytest.raises(logitdiff.InputError, match=r"cannot import own_kernels.\nInstall the package that has it"):
        logitdiff.compare(Plain(), Changed(lambda _: __import__("own_kernels")), input_ids=IDS)


def test_a_live_candidate_runs_as_it_is(tiny_llama):
    port = tiny_model("llama").bfloat16()
    live = logitdiff.compare(f"hf:{tiny_llama}", port, input_ids=IDS)
    recorded = logitdiff.compare(
        f"hf:{tiny_llama}", [{"input_ids": ids, "logits": port(ids[None]).logits[0]} for ids in IDS]
    )
    assert live.verdict == "noise" and live.metrics == recorded.metrics
    assert logitdiff.compare(f"hf:{tiny_llama}", port, input_ids=IDS, precision="fp32").verdict == "diverged"


def test_a_port_in_jax_against_a_plain_module():
    ids = random_tokens(40, 25, 60)
    sound = logitdiff.compare(Plain(), port_of_plain(jnp.tanh), input_ids=ids)
    assert (sound.verdict, sound.metrics["positions"]) == ("noise", 125) and "mode nudged" in notes(sound), sound
    assert logitdiff.compare(Plain(), port_of_plain(jnp.sin), input_ids=ids).verdict == "diverged"


def test_a_function_gets_the_kind_of_ids_that_the_user_has_without_padding():
    model, given = tiny_model("llama"), []

    def port(ids):
        given.append(ids)
        return model(ids)

    mask = torch.ones_like(IDS)
    mask[0, :8] = 0
    assert logitdiff.compare(port, model, input_ids=IDS, attention_mask=mask).passed
    assert torch.equal(given[0], IDS[:1, 8:])


def test_a_function_may_reuse_its_buffer():
    model, buffer = tiny_model("llama"), np.empty((48, VOCABULARY), np.float32)

    def port(ids):
        buffer[:] = model(torch.from_numpy(ids)).logits[0].detach()
        return buffer

    assert logitdiff.compare(run_of(model), port).passed


def test_a_functions_own_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        logitdiff.compare(tiny_model("llama"), lambda ids: 1 / 0, input_ids=IDS)


@pytest.mark.parametrize(
    ("candidate", "options", "message"),
    [
        (lambda ids: np.zeros((1, VOCABULARY)), {"input_ids": IDS}, r"gives the shape \[1, 211\]"),
        (lambda ids: ids, {}, "Give the tokens as input_ids"),
        (Plain(), {}, "Give the tokens as input_ids"),
        (Plain(), {"input_ids": [[1, -2]]}, "whole numbers"),
        (Plain(), {"input_ids": IDS, "attention_mask": [1]}, "another shape"),
        (Plain(), {"input_ids": [[1, VOCABULARY]]}, "cannot run the model"),
        (lambda ids: ids, {"input_ids": [[1], [2]], "attention_mask": [[1], [0]]}, "no token of sequence 1"),
        (Plain(), {"input_ids": IDS, "prompts": "prompts.txt"}, "both say what to score"),
    ],
)
def test_bad_input_is_refused(candidate, options, message):
    with pytest.raises(logitdiff.InputError, match=message):
        logitdiff.compare(Plain(), candidate, **options)


def test_a_function_is_diagnosed(tiny_llama):
    port = tiny_model("llama", **WRONG_BASE)
    report = logitdiff.diagnose(f"hf:{tiny_llama}", lambda ids: port(ids), input_ids=IDS, precision="fp32")
    assert report.diagnosis["proven"] and report.diagnosis["causes"][0]["value"] == 500, report


def test_a_plain_module_needs_no_transformers():
    code = """
import sys
sys.modules["transformers"] = None
import logitdiff, torch
model = torch.nn.Sequential(torch.nn.Embedding(300, 16), torch.nn.Linear(16, 300))
print(logitdiff.compare(model, model, input_ids=list(range(40))).verdict)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ)
    assert done.stdout == "identical\n", done.stderr
