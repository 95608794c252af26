"""`diagnose` on small models of several families. Each port is made without the catalogue: by another configuration,
other weights or other inputs."""

from __future__ import annotations

import copy
import json
import re
import signal
import subprocess
import sys

import jsonschema
import pytest
import torch

import logitdiff
from command import run
from support import HIDDEN, ROOT, random_tokens, tiny_model

IDS = torch.tensor(random_tokens(48, 48))


def logits_of(model, **inputs):
    with torch.no_grad():
        return model(IDS, attention_mask=inputs.pop("mask", torch.ones_like(IDS)), **inputs).logits


def captured(model, ids=IDS):
    with logitdiff.capture(model) as recording, torch.no_grad():
        model(ids)
    return dict(recording)


def without(prefixes, recording):
    return {name: value for name, value in recording.items() if not name.startswith(prefixes)}


def diagnose(model, logits, **options):
    return logitdiff.diagnose(model, logits, input_ids=IDS, **{"precision": "fp32"} | options)


def assert_proven(report, *causes):
    assert report.verdict == "diverged" and report.diagnosis["proven"], report
    found = sorted(report.diagnosis["causes"], key=lambda cause: cause["kind"])
    assert [{key: own.get(key) for key in cause} for cause, own in zip(causes, found, strict=True)] == list(causes), (
        report
    )


def changed(model, name, change):
    port = copy.deepcopy(model)
    weight = port.get_parameter(name)
    weight.data = change(weight.data).contiguous()
    return port


def rope(base):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": base}}


@pytest.mark.parametrize(
    ("kind", "own", "ported", "cause"),
    [
        ("llama", {}, rope(37_000.0), {"kind": "rope", "value": 37_000}),
        ("qwen3", {"head_dim": 8}, {"rms_norm_eps": 1e-4}, {"kind": "norm", "value": 1e-4}),
        ("gpt2", {}, {"activation_function": "gelu"}, {"kind": "activation"}),
        ("gpt2", {}, {"scale_attn_weights": False}, {"kind": "attention-scale", "setting": "scale_attn_weights"}),
        ("gpt_neox", {}, {"hidden_act": "gelu_new"}, {"kind": "activation"}),
        ("mistral", {"sliding_window": None}, {"sliding_window": 20}, {"kind": "mask", "value": 20}),
        ("mistral", {"sliding_window": 20}, {"sliding_window": 21}, {"kind": "mask", "value": 21}),
        ("gemma2", {"head_dim": 8}, {"final_logit_softcapping": None}, {"kind": "logits"}),
        ("granite", {}, {"residual_multiplier": 0.7}, {"kind": "scale", "value": 0.7}),
        (
            "granite",
            {"embedding_multiplier": 4.0},
            {"embedding_multiplier": 1.0},
            {"setting": "embedding_multiplier", "value": 1},
        ),
        ("mixtral", {}, {"num_experts_per_tok": 1}, {"kind": "routing", "value": 1}),
    ],
)
def test_a_wrong_setting_is_proven(kind, own, ported, cause):
    assert_proven(diagnose(tiny_model(kind, **own), logits_of(tiny_model(kind, **own | ported))), cause)


@pytest.mark.parametrize(
    ("kind", "tensor", "change"),
    [
        ("llama", "model.layers.1.self_attn.o_proj.weight", torch.t),
        ("llama", "model.layers.2.mlp.down_proj.weight", lambda weight: 0.8 * weight),
        ("gpt2", "transformer.h.1.attn.c_proj.weight", lambda weight: weight * (torch.arange(HIDDEN) >= 8)[:, None]),
    ],
)
def test_a_wrong_tensor_is_proven(kind, tensor, change):
    model = tiny_model(kind)
    cause = {"kind": "weights", "tensor": tensor, "layer": int(tensor.split(".")[2])}
    assert_proven(diagnose(model, logits_of(changed(model, tensor, change))), cause)


def test_wrong_inputs_are_proven():
    model = tiny_model("llama")
    restarted = logits_of(model, position_ids=(torch.arange(48) % 24).expand(2, -1))
    assert_proven(diagnose(model, restarted), {"kind": "positions", "value": 24})
    with torch.no_grad():
        after_bos = model(torch.nn.functional.pad(IDS, (1, 0), value=1)).logits[:, 1:]
    assert_proven(diagnose(model, after_bos), {"kind": "input"})


def test_two_mistakes_at_once():
    model, port = tiny_model("granite"), tiny_model("granite", attention_multiplier=1.1, **rope(15_000.0))
    assert_proven(
        diagnose(model, logits_of(port)), {"kind": "attention-scale", "value": 1.1}, {"kind": "rope", "value": 15_000}
    )


def test_the_first_of_two_mistakes_is_held_against_its_alternatives_too():
    port = tiny_model("llama", hidden_act="gelu_pytorch_tanh", **rope(4000.0)).bfloat16()
    diagnosis = diagnose(tiny_model("llama"), logits_of(port), precision="bf16").diagnosis
    fitting = str([diagnosis["causes"], diagnosis["equally"]])
    assert re.search("tanh form|gelu_pytorch_tanh", fitting) and re.search('exact GELU|"gelu"', fitting)
    assert "fp32" in diagnosis["tell_apart"]


def test_a_correct_run_passes_without_a_search_and_the_model_is_left_as_it_was():
    model = tiny_model("llama").train()
    before = logits_of(model)
    report = diagnose(model, logits_of(copy.deepcopy(model).bfloat16()), precision=None)
    assert report.verdict == "noise" and report.diagnosis["tried"] == {}
    diagnose(model, before.roll(5, -1))
    assert torch.equal(logits_of(model), before) and model.training and model.config._attn_implementation == "eager"
    assert all(weight.requires_grad for weight in model.parameters())


def test_top_logprobs_are_enough():
    best = logits_of(tiny_model("llama", **rope(500.0))).log_softmax(-1).topk(20)
    assert_proven(
        diagnose(tiny_model("llama"), {"topk_logprobs": best.values, "topk_ids": best.indices}),
        {"kind": "rope", "value": 500},
    )


def test_a_live_module_is_asked_to_score_the_prompts(tmp_path):
    (tmp_path / "prompts.json").write_text(json.dumps(IDS.tolist()))
    model, port = tiny_model("llama"), tiny_model("llama", **rope(500.0))
    report = logitdiff.diagnose(model, port, prompts=tmp_path / "prompts.json", precision="fp32")
    assert_proven(report, {"kind": "rope", "value": 500})


def test_a_fault_in_no_catalogue_is_not_proven_and_its_blocks_are_named():
    model = port = tiny_model("llama")
    for layer in (0, 2):
        port = changed(
            port, f"model.layers.{layer}.mlp.up_proj.weight", lambda weight: weight + 0.05 * torch.randn_like(weight)
        )
    report = logitdiff.diagnose(model, captured(port), precision="fp32")
    assert (report.verdict, report.diagnosis["proven"], report.diagnosis["bad_blocks"]) == ("diverged", False, [0, 2])
    assert "leads and not proof" in " ".join(str(report).split())
    assert {"mistake": "routing", "reason": "the model has no experts"} in report.diagnosis["not_tried"]


def mixtures_with_a_near_tie(layer):
    """A model and its port with another RoPE base. For one token, the port's second and third experts are within
    fp32's noise of each other, and the model with that base would choose the other one."""
    model, port = tiny_model("mixtral"), tiny_model("mixtral", **rope(500.0))
    router, router_inputs = port.model.layers[layer].mlp.gate, []
    with router.register_forward_pre_hook(lambda _, given: router_inputs.append(given[0])):
        logits_of(port)
    state = router_inputs[0].reshape(-1, HIDDEN)[30]
    scores, experts = (router.weight.data @ state).sort(descending=True)
    for mixture, margin in ((model, 5e-6), (port, -5e-6)):
        rise = scores[1] - scores[2] - margin
        mixture.model.layers[layer].mlp.gate.weight.data[experts[2]] += rise * state / state.dot(state)
    return model, port


def test_a_near_tie_does_not_spoil_a_proof_where_the_port_holds_its_routers():
    model, port = mixtures_with_a_near_tie(layer=2)
    recording = captured(port)
    for held in (recording, without(("gates.", "layers.", "experts_per_token"), recording)):
        assert_proven(logitdiff.diagnose(model, held, precision="fp32"), {"kind": "rope", "value": 500})

    # Without the routers nothing explains that token's error, so the right cause is named and not proven.
    diagnosis = logitdiff.diagnose(model, without(("routers.", "gates."), recording), precision="fp32").diagnosis
    assert not diagnosis["reproduced"] and diagnosis["causes"][0]["value"] == 500


def test_swapped_experts_are_proven_although_the_ports_gates_are_right():
    model = port = tiny_model("mixtral")
    for tensor in ("gate_up_proj", "down_proj"):
        port = changed(port, f"model.layers.1.mlp.experts.{tensor}", lambda weight: weight[[0, 4, 2, 3, 1, 5]])
    report = logitdiff.diagnose(model, captured(port), precision="fp32")
    assert_proven(report, {"description": "in layer 1, the port has experts 1 and 4 swapped"})


def test_a_replays_routing_has_its_mistakes_in_it():
    model = tiny_model("mixtral")
    one_expert = captured(tiny_model("mixtral", num_experts_per_tok=1))
    assert_proven(logitdiff.diagnose(model, one_expert, precision="fp32"), {"kind": "routing", "value": 1})

    with_bos = without("experts_per_token", captured(model, torch.nn.functional.pad(IDS, (1, 0), value=1)))
    after_bos = {name: rows.reshape(2, 49, -1)[:, 1:] for name, rows in with_bos.items()} | {"input_ids": IDS}
    assert_proven(logitdiff.diagnose(model, after_bos, precision="fp32"), {"kind": "input"})


def test_a_mistake_that_the_ports_gates_contradict_is_not_proven():
    model, port = tiny_model("mixtral"), tiny_model("mixtral")
    for block in port.model.layers:
        block.mlp.gate.register_forward_hook(lambda _, given, output: (output[0], output[1] / 2, output[2]))
    # Halved gates give the same logits as a halved output of the MLP.
    assert_proven(diagnose(model, logits_of(port)), {"kind": "scale", "value": 0.5})
    diagnosis = logitdiff.diagnose(model, captured(port), precision="fp32").diagnosis
    assert not diagnosis["reproduced"] and diagnosis["causes"][0]["value"] == 0.5


def test_a_mistake_of_ones_own_and_a_tie_with_it():
    model = tiny_model("llama")

    def leak(model, share):
        return model.model.layers[1].mlp.register_forward_hook(lambda _, given, output: output + (share - 1) * given[0])

    with leak(model, 1.25):
        leaking = logits_of(model)
    own = logitdiff.Mistake("leak", "leaks {value} of an MLP's input", leak, value=1.0)
    assert_proven(diagnose(model, leaking, mistakes=[own]), {"kind": "leak", "value": 1.25})

    twin = logitdiff.Mistake(
        "twin", "doubles the output", lambda model: model.lm_head.register_forward_hook(lambda *x: 2 * x[2])
    )
    tied = diagnose(model, 2 * logits_of(model), mistakes=[twin])
    assert not tied.diagnosis["proven"] and tied.diagnosis["reproduced"] and tied.summary.startswith("either")
    assert "To tell them apart" in str(tied)


def test_a_mistake_that_gives_nothing_but_nan_explains_nothing():
    def overflow(model):
        return model.lm_head.register_forward_hook(lambda *given: given[2] * torch.nan)

    own = logitdiff.Mistake("overflow", "overflows", overflow)
    report = diagnose(tiny_model("llama"), logits_of(tiny_model("llama", **rope(500.0))), mistakes=[own])
    assert_proven(report, {"kind": "rope", "value": 500})


def test_a_search_that_runs_out_of_time_or_is_interrupted_says_so():
    model = tiny_model("llama")
    wrong = logits_of(model).roll(5, -1)
    assert diagnose(model, wrong, budget=1e-9).diagnosis["stopped"] == "budget"

    def press_ctrl_c(_model):
        raise KeyboardInterrupt

    report = diagnose(model, wrong, mistakes=[logitdiff.Mistake("stop", "stops", press_ctrl_c)])
    assert (report.verdict, report.diagnosis["stopped"]) == ("diverged", "interrupted")


@pytest.mark.parametrize(
    ("model", "candidate", "message"),
    [
        (ROOT / "example/reference.safetensors", {"logits": torch.ones(2, 9), "input_ids": [1, 2]}, "must be a model"),
        ("hf:absent", torch.ones(2, 9), "does not hold the id of every token"),
    ],
)
def test_bad_input_is_refused(model, candidate, message):
    with pytest.raises(logitdiff.InputError, match=message):
        logitdiff.diagnose(model, candidate)


def test_the_command_that_compare_offers_proves_the_cause(tiny_llama, tmp_path):
    port = tmp_path / "my port.safetensors"
    logitdiff.save(port, logits_of(tiny_model("llama", **rope(500.0))), input_ids=IDS)
    # This fills the cache, so that the command need not start torch to compare.
    logitdiff.compare(f"hf:{tiny_llama}", port, precision="fp32")
    compared = run("compare", f"hf:{tiny_llama}", port, "--precision", "fp32", expect=1)
    assert compared.stdout.splitlines()[-1] == f"  logitdiff diagnose hf:{tiny_llama} '{port}' --precision fp32"

    reports = ["--json", "-", "--html", tmp_path / "page"]
    done = run("diagnose", f"hf:{tiny_llama}", port, *reports, expect=1)
    report = json.loads(done.stdout)
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    assert report["summary"] == "the port uses a RoPE base of 500, and the model's is 10,000"
    assert "Trying mistakes" in done.stderr and 'class="replayed"' in (tmp_path / "page").read_text()


def test_ctrl_c_ends_the_commands_search_with_a_report(tiny_llama, tmp_path):
    ids = torch.tensor(random_tokens(2000))
    with torch.no_grad():
        logits = tiny_model("llama")(ids).logits
    logits[:, -20:] = logits[:, -20:].roll(5, -1)
    logitdiff.save(tmp_path / "port", logits, input_ids=ids)
    arguments = [sys.executable, "-m", "logitdiff", "diagnose", f"hf:{tiny_llama}", tmp_path / "port"]
    arguments += ["--precision", "fp32", "--json", "-"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Trying" in line)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate()
    assert (process.returncode, json.loads(output)["diagnosis"]["stopped"]) == (1, "interrupted")


def test_a_live_port_is_asked_again_to_tell_two_mistakes_apart():
    model = tiny_model("llama")

    def mixing(late_factor):
        """The two mistakes differ only from position 48 on, which the first tokens do not reach."""

        def mix(_module, _inputs, output):
            factors = torch.where(torch.arange(output.shape[1]) < 48, 0.1, late_factor)
            return output + factors[:, None] * output.roll(1, -1)

        return lambda model: model.model.norm.register_forward_hook(mix)

    rivals = [logitdiff.Mistake("norm", "mixes", mixing(0.1)), logitdiff.Mistake("scale", "mixes more", mixing(0.3))]

    def port(ids):
        with rivals[1].commit(model), torch.no_grad():
            return model(ids).logits

    saved = diagnose(model, port(IDS), mistakes=rivals).diagnosis
    assert saved["reproduced"] and not saved["proven"] and saved["tell_apart"]
    asked = diagnose(copy.deepcopy(model), port, mistakes=rivals)
    assert_proven(asked, {"kind": "scale"})
    assert asked.diagnosis["asked_again"] > 48
