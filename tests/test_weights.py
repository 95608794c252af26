"""Conventions that a faithful copy may have, and faults that it may not. test_weight_formats.py has the formats."""

from __future__ import annotations

import itertools
import json
import math
import os
import random
import re
import signal
import subprocess
import sys
import time

import jsonschema
import pytest
import torch
from safetensors.torch import save_file

import logitdiff
from command import report as command_report
from support import ROOT, random_tokens, tiny_model

HEADS, HEAD_SIZE = 4, 16
SIZES = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 4, "tie_word_embeddings": True}
OUT, UP, GATE = (f"model.layers.1.{name}_proj.weight" for name in ("self_attn.o", "mlp.up", "mlp.gate"))
NORM, QUERY = "model.layers.2.input_layernorm.weight", "model.layers.2.self_attn.q_proj.weight"


def trained(kind, **sizes):
    """Fresh norms and biases are all alike, as no real model's are."""
    model = tiny_model(kind, **SIZES | sizes)
    for weight in model.parameters():
        if weight.ndim == 1:
            weight.data += 0.2 * torch.randn_like(weight)
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen2")
    trained("qwen2").save_pretrained(folder)
    return folder


@pytest.fixture
def state():
    return {name: tensor for name, tensor in trained("qwen2").state_dict().items() if name != "lm_head.weight"}


@pytest.fixture
def check(folder, tmp_path):
    def check(tensors, reverse=False):
        save_file(
            {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()},
            tmp_path / "copy",
        )
        return logitdiff.weights(*[folder, tmp_path / "copy"][:: -1 if reverse else 1])

    return check


def renamed(state):
    return {
        name.replace("model.layers.", "net/block").replace("_proj", "").replace(".", "/"): own
        for name, own in state.items()
    }


def transposed(state):
    return {name: tensor.t() if "proj" in name else tensor for name, tensor in state.items()}


def joined(state, parts, whole, join):
    rest = {name: tensor for name, tensor in state.items() if not any(part in name for part in parts)}
    firsts = [name for name in state if parts[0] in name]
    return rest | {
        name.replace(parts[0], whole): join([state[name.replace(parts[0], part)] for part in parts]) for name in firsts
    }


def fused(state):
    state = joined(state, ["q_proj", "k_proj", "v_proj"], "all_proj", torch.cat)
    return joined(state, ["gate_proj", "up_proj"], "both_proj", torch.cat)


def interleaved(state):
    def by_group(parts):
        return torch.cat([part.unflatten(0, (2, -1)) for part in parts], 1).flatten(0, 1)

    state = joined(state, ["q_proj", "k_proj", "v_proj"], "all_proj", by_group)
    return joined(state, ["gate_proj", "up_proj"], "both_proj", lambda parts: torch.stack(parts, 1).flatten(0, 1))


def to_neighbours(tensor):
    return tensor.unflatten(0, (-1, 2, HEAD_SIZE // 2)).transpose(1, 2).flatten(0, 2)


def permuted(state):
    return {name: to_neighbours(own) if "q_proj" in name or "k_proj" in name else own for name, own in state.items()}


def flax(state):
    def kernel(name, tensor):
        if tensor.ndim == 1 or "self_attn" not in name:
            return tensor
        return tensor.unflatten(0 if "o_proj" in name else 1, (-1, HEAD_SIZE))

    return {name: kernel(name, tensor) for name, tensor in transposed(state).items()}


def scanned(state):
    firsts = [name for name in state if ".0." in name and "proj.weight" in name]
    stacks = {
        name.replace(".0.", "."): torch.stack([state[name.replace(".0.", f".{n}.")] for n in range(4)])
        for name in firsts
    }
    return {name: tensor for name, tensor in state.items() if "proj.weight" not in name} | stacks


def padded(state):
    embeddings = torch.nn.functional.pad(state["model.embed_tokens.weight"], (0, 0, 0, 5))
    return state | {"model.embed_tokens.weight": embeddings, "lm_head.weight": embeddings}


def plus_one(state):
    return {name: tensor + 1 if "norm" in name else tensor for name, tensor in state.items()}


CONVENTIONS = {
    transposed: "matrices stored transposed",
    fused: "tensors fused",
    interleaved: "tensors fused",
    permuted: "Q and K in llama.cpp's order",
    flax: "matrices stored transposed",
    scanned: "experts or layers stacked",
    padded: "a padded vocabulary on one side",
    plus_one: "norms stored plus one",
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_convention_is_listed_and_passes_from_either_side(convention, state, check):
    port = renamed(convention(state))
    report = check(port)
    text = " ".join(str(report).split())
    assert report.passed and CONVENTIONS[convention] in text and "Only the" not in text, report
    assert check(port, reverse=True).passed, check(port, reverse=True)


def test_names_need_not_mean_anything(state, check):
    tensors = list(fused(state).values())
    random.Random(0).shuffle(tensors)
    assert check({f"arr_{number}": tensor.bfloat16() for number, tensor in enumerate(tensors)}).verdict == "noise"


def with_nan(tensor):
    return tensor.index_fill(1, torch.tensor(3), torch.nan)


FAULTS = [
    ("transposed", OUT, lambda state: {OUT: state[OUT].t()}),
    ("swapped", GATE, lambda state: {GATE: state[UP], UP: state[GATE]}),
    ("swapped", OUT, lambda state: {OUT: state[OUT.replace("1", "3")], OUT.replace("1", "3"): state[OUT]}),
    ("permuted", QUERY, lambda state: {QUERY: to_neighbours(state[QUERY])}),
    ("scaled", UP, lambda state: {UP: 1.05 * state[UP]}),
    ("offset", NORM, lambda state: {NORM: state[NORM] + 1}),
    ("non-finite", UP, lambda state: {UP: with_nan(state[UP])}),
    ("different", UP, lambda state: {UP: state[UP] * (torch.arange(160) >= 40)[:, None]}),
    ("different", NORM, lambda state: {NORM: torch.ones(64)}),
]


@pytest.mark.parametrize(("pattern", "tensor", "fault"), FAULTS)
def test_a_fault_is_named_under_any_conventions(pattern, tensor, fault, state, check):
    ports = [lambda same: same, lambda own: renamed(transposed(fused(own))), lambda own: renamed(plus_one(flax(own)))]
    for port in ports:
        report = check({name: own.bfloat16() for name, own in port(state | fault(state)).items()})
        assert report.verdict == "diverged", report
        assert (report.findings[0]["pattern"], report.findings[0]["tensor"]) == (pattern, tensor), report
        assert {finding["pattern"] for finding in report.findings} == {pattern}, report


def test_a_fault_in_every_layer_is_no_convention(state, check):
    def in_every_layer(part, change):
        return state | {name: change(name) for name in state if part in name}

    squares = in_every_layer("o_proj.weight", lambda name: state[name].t())
    only_queries = in_every_layer("q_proj", lambda name: to_neighbours(state[name]))
    swapped = in_every_layer("gate_proj", lambda name: state[name.replace("gate", "up")])
    swapped |= {name: state[name.replace("up", "gate")] for name in state if "up_proj" in name}
    cases = [
        (renamed(squares), "transposed"),
        (renamed(only_queries), "permuted"),
        (permuted(state), "permuted"),
        (plus_one(state), "offset"),
        ({name.replace("model.", "net."): tensor for name, tensor in swapped.items()}, "swapped"),
    ]
    for port, pattern in cases:
        report = check(port)
        assert {finding["pattern"] for finding in report.findings} == {pattern} and len(report.findings) <= 4, report


def test_a_port_keeps_its_layers_in_order_and_is_told_the_map_of_its_names(state, check):
    assumed = json.loads(check(renamed(state)).to_json())["assumed_map"]
    assert any("mlp.up_proj" in str(entry) and "mlp/up/weight" in str(entry) for entry in assumed), assumed
    for order in ([3, 2, 1, 0], [1, 2, 3, 0], [0, 1, 3, 2]):
        moved = {re.sub(r"\d", lambda own, order=order: str(order[int(own[0])]), name): state[name] for name in state}
        for candidate in (moved, renamed(moved), renamed(transposed(fused(moved)))):
            assert {finding["pattern"] for finding in check(candidate).findings} == {"swapped"}


ROPES = [
    {"rope_type": "default"},
    {"rope_type": "default", "rope_theta": 2e4},
    {"rope_type": "linear", "factor": 1.0},
    {"rope_type": "linear", "factor": 4.0},
    {"rope_type": "yarn", "factor": 4.0},
    {"rope_type": "yarn", "factor": 4.0, "beta_fast": 32, "attention_factor": 0.1 * math.log(4) + 1},
    {"rope_type": "yarn", "factor": 4.0, "attention_factor": 1.0},
    {"rope_type": "yarn", "factor": 4.0, "truncate": False},
    {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 2.0, "high_freq_factor": 4.0},
]


def test_two_settings_of_rope_agree_where_the_frequencies_in_transformers_do(tmp_path):
    results = []
    for number, rope in enumerate(ROPES):
        rope = {"rope_theta": 1e4, "original_max_position_embeddings": 512} | rope
        model = tiny_model("llama", hidden_size=64, rope_parameters=rope, max_position_embeddings=2048)
        model.save_pretrained(tmp_path / str(number))
        rotary = model.model.rotary_emb
        results.append(torch.tensor([*rotary.inv_freq, rotary.attention_scaling]))
    for one, other in itertools.combinations(range(len(ROPES)), 2):
        report = logitdiff.weights(tmp_path / str(one), tmp_path / str(other))
        expected = "identical" if torch.allclose(results[one], results[other]) else "diverged"
        assert report.verdict == expected, (ROPES[one], ROPES[other], report)


def test_what_is_missing_or_a_wrong_second_copy_fails(state, check):
    for name in (NORM, UP, "model.norm.weight"):
        findings = check(renamed({own: tensor for own, tensor in state.items() if own != name})).findings
        assert [(finding["pattern"], finding["tensor"]) for finding in findings] == [("missing", name)]
    assert check(state | {UP: state[UP][:80]}).findings[0]["pattern"] == "missing"
    assert check(state | {"lm_head.weight": torch.randn(211, 64)}).verdict == "diverged"


def test_another_model_gets_one_sentence(state, check):
    tuned = check({name: tensor * (1 + 0.02 * torch.randn_like(tensor)) for name, tensor in state.items()})
    assert len(tuned.findings) == 1 and "two versions of one model" in tuned.summary
    for port in (state, renamed(state)):
        unrelated = check({name: torch.randn_like(tensor) for name, tensor in port.items()})
        assert len(unrelated.findings) == 1 and "unrelated" in unrelated.summary


def test_experts_that_are_stacked_and_two_that_are_swapped(tmp_path):
    model = trained("mixtral")
    model.save_pretrained(tmp_path / "apart")
    stacked = {name: tensor for name, tensor in model.state_dict().items() if name != "lm_head.weight"}
    save_file(stacked, tmp_path / "stacked")
    assert logitdiff.weights(tmp_path / "apart", tmp_path / "stacked").verdict == "identical"
    name = "model.layers.2.mlp.experts.down_proj"
    save_file(stacked | {name: stacked[name][[1, 0, 2, 3, 4, 5]]}, tmp_path / "stacked")
    findings = logitdiff.weights(tmp_path / "apart", tmp_path / "stacked").findings
    assert [(finding["pattern"], len(finding["tensors"])) for finding in findings] == [("swapped", 2)]


def test_the_command_compares_settings_and_draws_a_map(folder, tmp_path):
    trained("qwen2", rms_norm_eps=1e-4).save_pretrained(tmp_path / "other")
    found = command_report("weights", folder, tmp_path / "other", "--html", tmp_path / "page", expect=1)
    assert [(own["pattern"], own["setting"], own["value"]) for own in found["findings"]] == [
        ("setting", "rms_norm_eps", 1e-4)
    ]
    jsonschema.validate(found, json.loads((ROOT / "docs/weights.schema.json").read_text()))
    assert (tmp_path / "page").read_text().count('class="sound"') == found["metrics"]["tensors"]


def in_fp8(state):
    """The checkpoint, and its values."""
    stored, values = dict(state), dict(state)
    for name in (name for name in state if "proj.weight" in name):
        scales = state[name].abs().amax(1, keepdim=True) / 448
        stored[name], stored[f"{name}_scale"] = (state[name] / scales).to(torch.float8_e4m3fn), scales
        values[name] = stored[name].float() * scales
    return stored, values


def test_an_engine_is_judged_on_its_checkpoints_weights(folder, state, tmp_path):
    stored, values = in_fp8(state)
    save_file(stored, tmp_path / "fp8")
    ids = torch.tensor(random_tokens(48, 48))

    def engine(**settings):
        model = trained("qwen2", **settings)
        model.load_state_dict(values, strict=False)
        return {"logits": model(ids).logits.detach(), "input_ids": ids}

    options = {"checkpoint": tmp_path / "fp8", "precision": "fp32"}
    report = logitdiff.compare(f"hf:{folder}", engine(), **options)
    assert report.passed and report.checkpoint["verdict"] == "noise" and report.checkpoint["cost"]["kl"] > 1e-4, report
    jsonschema.validate(json.loads(report.to_json()), json.loads((ROOT / "docs/report.schema.json").read_text()))

    wrong = engine(rope_parameters={"rope_type": "default", "rope_theta": 9000.0})
    assert logitdiff.diagnose(f"hf:{folder}", wrong, **options).summary.startswith("the port uses a RoPE base of 9,000")

    logitdiff.save(tmp_path / "reference", trained("qwen2")(ids).logits, input_ids=ids)
    assumed = logitdiff.compare(tmp_path / "reference", wrong, precision="int4")
    assert "hide a bug" in assumed.summary and "--checkpoint FILE" in " ".join(str(assumed).split())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_temporary_file(folder, tmp_path, ending):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "prompts.jsonl").write_text("[3, 4, 5]")
    command = [sys.executable, "-m", "logitdiff", "compare", f"hf:{folder}", f"hf:{folder}", "--checkpoint", folder]
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch"), "LOGITDIFF_CACHE_GB": "0"}
    with subprocess.Popen([*command, "--prompts", tmp_path / "prompts.jsonl"], env=environment) as process:
        # The folder for the first run is made before the worker imports torch, which takes seconds.
        while not list(tmp_path.glob("scratch/logitdiff-*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(ending)
    assert process.returncode == -ending and not list(tmp_path.glob("scratch/logitdiff-*"))
