"""The first wrong op, in dumps of torch models under names and layouts that the reference does not have."""

from __future__ import annotations

import copy
import json
import random
import sys
from unittest.mock import patch

import jsonschema
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers.models.llama import modeling_llama

import command
import logitdiff
from engine_dumps.hooked import dump_of, own_name
from streaming import streamed
from support import ROOT, random_tokens, tiny_model

IDS = torch.tensor(random_tokens(37))
HEAD_SIZE = 8
Q, V, UP = (f"model.layers.1.{path}" for path in ("self_attn.q_proj", "self_attn.v_proj", "mlp.up_proj"))


@pytest.fixture(autouse=True)
def without_the_catalogue(request):
    """The search for known mistakes follows that for the op, and takes far longer."""
    if "catalogue" in request.node.name:
        yield
        return
    with patch("logitdiff._diagnose.search.Search.run"):
        yield


@pytest.fixture(scope="module")
def model():
    model = tiny_model("llama")
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data.normal_(1, 0.3)
    return model


def scaled(factor, *where):
    def spoil(values):
        values[(slice(None), *where)] *= factor
        return values

    return spoil


def op_of(reference, dump, precision="fp32"):
    return logitdiff.diagnose(reference, dump, precision=precision).diagnosis.get("first_wrong_op")


def test_the_headline_has_the_ports_name_and_the_places(model, tmp_path):
    dump = dump_of(model, IDS, {V: scaled(1.2, slice(30, None), slice(HEAD_SIZE, None))})
    report = logitdiff.diagnose(model, dump, precision="fp32")
    assert report.summary == f"the first wrong op is {own_name(V)}, in head 1, at positions 30 to 36"
    op = report.diagnosis["first_wrong_op"]
    assert (op["layer"], op["partner"], op["other_layers"]) == (1, f"mm in {V}", [])
    assert report.diagnosis["pairing"]["unpaired"] == []
    schema = json.loads((ROOT / "docs/report.schema.json").read_text())
    jsonschema.validate(json.loads(report.to_json()), schema)


FAULTS = {
    "faint": scaled(1.001),
    "one value": scaled(3, 20, 5),
    "zeros": torch.zeros_like,
    "garbage": lambda values: 50 * torch.randn_like(values),
    "channels out of order": lambda values: values.roll(1, -1),
    "a row of NaN": scaled(torch.nan, 30),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("path", ["model.layers.0.self_attn.v_proj", UP])
def test_a_fault_of_any_size_is_named(model, path, fault):
    torch.manual_seed(0)
    assert op_of(model, dump_of(model, IDS, {path: FAULTS[fault]}))["tensor"] == own_name(path)


@pytest.mark.parametrize("seed", range(6))
def test_any_module_is_named_in_bf16_under_sorted_and_meaningless_names(model, tmp_path, seed):
    rng, port = random.Random(seed), copy.deepcopy(model).bfloat16()
    path = rng.choice([path for path, _ in port.named_modules() if path.endswith(("proj", "norm", "act_fn"))])
    dump = dump_of(port, IDS, {path: lambda values: values * (1 + 0.3 * torch.randn_like(values))})
    names = {name: f"t{rng.getrandbits(32):x}" if name.startswith("port") else name for name in dump}
    save_file({names[name]: values.clone() for name, values in dump.items()}, tmp_path / "dump")
    assert op_of(model, tmp_path / "dump", "bf16")["tensor"] == names[own_name(path)]


def test_a_kernel_that_is_wrong_throughout_is_named_in_its_first_layer(model):
    spoiled = {path: scaled(0.9) for path, _ in model.named_modules() if path.endswith("act_fn")}
    op = op_of(model, dump_of(model, IDS, spoiled))
    assert (op["layer"], op["other_layers"]) == (0, list(range(1, len(spoiled))))


def in_other_layouts(dump):
    """Q and K fused, with RoPE's pairs as neighbours; V with its heads first and padded; gate and up fused."""
    port = {}
    for name, values in dump.items():
        if name.endswith(".Q"):
            port[name] = values.unflatten(-1, (-1, 2, HEAD_SIZE // 2)).transpose(-1, -2).flatten(2)
        elif name.endswith(".V"):
            heads_first = values[0].unflatten(-1, (-1, HEAD_SIZE)).transpose(0, 1)
            port[name] = torch.nn.functional.pad(heads_first, (0, 0, 0, 64 - IDS.numel()))
        elif name.endswith(".UP"):
            port[name] = torch.cat([dump[name.replace(".UP", ".GATE")], values], -1)
        elif not name.endswith(".GATE"):
            port[name] = values
    return port


@pytest.mark.parametrize("path", [None, Q, V, UP])
def test_other_layouts_pair(model, path):
    dump = in_other_layouts(dump_of(model, IDS, {path: scaled(1.1)}))
    dump["port/UNKNOWN"] = torch.randn(1, IDS.numel(), 5)
    diagnosis = logitdiff.diagnose(model, dump, precision="fp32").diagnosis
    assert diagnosis.get("first_wrong_op", {}).get("tensor") == (path and own_name(path))
    assert diagnosis["pairing"]["unpaired"] == ["port/UNKNOWN"]


def test_a_wrong_rope_is_named_inside_attention_beside_its_cause_from_the_catalogue(model):
    port = tiny_model("llama", rope_parameters={"rope_type": "default", "rope_theta": 500.0})
    port.load_state_dict(model.state_dict())
    dump, rotate = {"input_ids": IDS}, modeling_llama.apply_rotary_pos_emb

    def keeping(*arguments, **named):
        layer = len(dump) // 2
        dump[f"rotated_q-{layer}"], dump[f"rotated_k-{layer}"] = rotated = rotate(*arguments, **named)
        return rotated

    with patch.object(modeling_llama, "apply_rotary_pos_emb", keeping), torch.no_grad():
        dump["logits"] = port(IDS).logits
    report = logitdiff.diagnose(model, dump, precision="fp32")
    assert report.diagnosis["proven"] and report.summary.startswith("the first wrong op is rotated_q-0")
    assert "the port uses a RoPE base of 500" in report.summary


def test_an_op_that_does_nothing_is_named_and_not_the_next(model):
    port, path = copy.deepcopy(model), "model.layers.1.mlp.act_fn"
    port.get_submodule(path).forward = torch.clone
    assert op_of(model, dump_of(port, IDS))["tensor"] == own_name(path)


def test_the_next_op_is_not_blamed_for_a_skipped_norm_whose_input_is_not_in_the_dump(model):
    port, path = copy.deepcopy(model), "model.layers.0.post_attention_layernorm"
    port.get_submodule(path).forward = torch.clone
    assert op_of(model, dump_of(port, IDS))["tensor"] == own_name(path)


def ops_of(port):
    with torch.no_grad(), logitdiff.capture(port, ops=True) as run:
        port(IDS)
    return dict(run)


def test_a_tensor_that_is_computed_later_is_not_taken_for_a_right_input(model):
    port, path = copy.deepcopy(model), "model.layers.1.post_attention_layernorm"
    norm = port.get_submodule(path)
    norm.forward = lambda states: (states / 1) * norm.weight
    # As the final norm gives where a skipped one has silenced the last MLP.
    dump = ops_of(port) | {"final/normalised": ops_of(model)[f"{path}/mul"]}
    assert op_of(model, dump)["tensor"] == f"{path}/div"


def test_a_step_that_only_the_port_has_is_blamed_only_in_the_layer_where_it_is_wrong(model, monkeypatch):
    code, port = sys.modules[type(model).__module__], copy.deepcopy(model)
    attend = code.eager_attention_forward

    def scale_the_queries_early(module, query, *others, scaling, **options):
        divisors = torch.full(query.shape[-1:], 1 / scaling)
        divisors[: 3 * (module.layer_idx == 1)] = torch.inf
        return attend(module, query / divisors, *others, scaling=1, **options)

    with monkeypatch.context() as patch:
        patch.setattr(code, "eager_attention_forward", scale_the_queries_early)
        dump = ops_of(port)
    assert op_of(model, dump)["tensor"] == "model.layers.1.self_attn/div"


def test_no_op_is_named_where_the_fault_may_lie_in_a_tensor_without_a_partner(model):
    dump = {}
    for name, values in dump_of(model, IDS, {UP: scaled(1.5)}).items():
        if name == own_name(UP):
            dump["port/BLK.1.LOW_RANK"] = torch.randn(1, IDS.numel(), 6)
        dump[name] = values
    report = logitdiff.diagnose(model, dump, precision="fp32")
    assert "first_wrong_op" not in report.diagnosis and "LOW_RANK" in report.diagnosis["pairing"]["doubt"]


@pytest.mark.parametrize("spoiled", [None, "transformer.h.1.mlp.c_fc"])
def test_a_difference_that_the_model_ignores_is_no_fault(spoiled):
    """TransformerLens centres all that is written to the residual stream, and moves the bias of V."""
    model = tiny_model("gpt2")
    port = copy.deepcopy(model)
    for name, weight in port.named_parameters():
        if "c_proj" in name or "wpe" in name:
            weight.data += 0.1 - weight.data.mean(-1, keepdim=True)
    op = op_of(model, dump_of(port, IDS, {spoiled: scaled(1.2)}))
    assert (op and op["tensor"]) == (spoiled and own_name(spoiled))


@pytest.mark.parametrize("kind", ["mixtral", "gemma2"])
def test_a_correct_dump_of_every_op_in_bf16_names_none(kind):
    model = tiny_model(kind)
    port = copy.deepcopy(model).bfloat16()
    with logitdiff.capture(port, ops=True) as dump, torch.no_grad():
        port(IDS)
    diagnosis = logitdiff.diagnose(model, dump, precision="bf16").diagnosis
    assert "first_wrong_op" not in diagnosis and diagnosis["pairing"]["right"] > 0.9 * diagnosis["pairing"]["tensors"]


def test_an_experts_activation_is_named_although_its_rows_are_sorted_by_expert(tmp_path):
    tiny_model("mixtral").save_pretrained(tmp_path)
    port, path = type(tiny_model("mixtral")).from_pretrained(tmp_path), "model.layers.1.mlp.experts.act_fn"
    assert op_of(f"hf:{tmp_path}", dump_of(port, IDS, {path: scaled(1.3)}))["tensor"] == own_name(path)


def test_the_wrong_sequence_of_a_padded_batch_is_found(model):
    ids, mask = torch.tensor(random_tokens(37, 37, 37)), torch.ones(3, 37, dtype=torch.long)
    mask[1, 30:] = 0

    def spoil(values):
        values[1, 11] *= 2
        return values

    op = op_of(model, dump_of(model, ids, {UP: spoil}, attention_mask=mask))
    assert (op["tensor"], op["sequence"], op["positions"]) == (own_name(UP), 1, [11])


def test_a_streamed_model_finds_it_too(model, tmp_path):
    model.save_pretrained(tmp_path)
    with streamed() as reads:
        assert op_of(f"hf:{tmp_path}", dump_of(model, IDS, {UP: scaled(1.2)}))["tensor"] == own_name(UP)
    assert reads


def test_the_model_is_left_as_it_was(model):
    before = copy.deepcopy(model.state_dict()) | dict(copy.deepcopy(model).named_buffers())
    op_of(model, dump_of(model, IDS, {V: torch.zeros_like}))
    after = model.state_dict() | dict(model.named_buffers())
    assert all(torch.equal(before[name], after[name]) for name in before)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


def save_npz(path, dump):
    np.savez(
        path,
        **{name: values.float().numpy() if values.is_floating_point() else values for name, values in dump.items()},
    )
    return path


@pytest.mark.parametrize("fault", FAULTS)
def test_between_two_dumps_it_needs_no_model(model, tmp_path, fault):
    good = save_npz(tmp_path / "good.npz", dump_of(model, IDS))
    bad = save_npz(tmp_path / "bad.npz", dump_of(model, IDS, {V: FAULTS[fault]}))
    op = command.report("diagnose", good, bad, "--precision", "fp32", expect=1)["diagnosis"]["first_wrong_op"]
    assert (op["tensor"], op["layer"]) == (own_name(V), 1)


def test_between_two_dumps_an_input_that_is_out_of_order_is_not_taken_for_a_copy(model):
    """It stands for the ops before it, which a dump of modules does not hold."""

    def with_v_as_an_input(dump):
        return {name + "/input" if name == own_name(V) else name: values for name, values in dump.items()}

    good = with_v_as_an_input(dump_of(model, IDS)) | {"only_with_the_flag": torch.ones(1, 37, 3)}
    bad = with_v_as_an_input(dump_of(model, IDS, {V: FAULTS["channels out of order"]}))
    assert op_of(good, bad)["tensor"] == own_name(V) + "/input"


def test_between_two_dumps_noise_is_passed_over(model):
    good, port = dump_of(model, IDS), copy.deepcopy(model).bfloat16()
    assert logitdiff.diagnose(good, dump_of(port, IDS), precision="bf16").passed
    assert op_of(good, dump_of(port, IDS, {UP: torch.zeros_like}), "bf16")["tensor"] == own_name(UP)


def test_between_two_dumps_no_op_is_named_without_their_order(model, tmp_path):
    for name, spoiled in [("good", None), ("bad", {V: scaled(2)})]:
        save_file(dump_of(model, IDS, spoiled), tmp_path / name)
    report = logitdiff.diagnose(tmp_path / "good", tmp_path / "bad")
    assert report.verdict == "diverged" and "first_wrong_op" not in report.diagnosis
    assert "does not keep the order" in report.diagnosis["pairing"]["doubt"]


def test_two_runs_that_are_no_dumps_of_one_call_are_refused(model):
    dump = dump_of(model, IDS)
    with pytest.raises(logitdiff.InputError, match="holds no activations"):
        logitdiff.diagnose(dump, {"input_ids": IDS, "logits": dump["logits"]})
    with pytest.raises(logitdiff.InputError, match="not those of"):
        logitdiff.diagnose(dump, dump_of(model, IDS[:, :20]))


def test_a_model_that_cannot_be_traced_still_gets_the_catalogue(model):
    dump = dump_of(model, IDS, {"model.layers.1.mlp.down_proj": scaled(0.5)})
    with patch("logitdiff._diagnose.ops.tracing.Tracer._compute", side_effect=RuntimeError("no kernel")):
        diagnosis = logitdiff.diagnose(model, dump, precision="fp32").diagnosis
    assert diagnosis["proven"] and "no kernel" in diagnosis["not_tried"][0]["reason"]


def test_a_cause_from_the_catalogue_that_only_imitates_the_wrong_op_is_not_proven(model):
    report = logitdiff.diagnose(model, dump_of(model, IDS, {UP: scaled(0.5)}), precision="fp32")
    assert report.diagnosis["first_wrong_op"]["tensor"] == own_name(UP)
    assert not report.diagnosis["proven"] and "MLP" in report.diagnosis["causes"][0]["description"]


def test_ops_that_were_not_checked_in_time_forbid_a_pass(model):
    report = logitdiff.diagnose(model, dump_of(model, IDS), precision="fp32", budget=1e-6)
    assert report.verdict == "inconclusive" and "time ran out" in report.diagnosis["pairing"]["doubt"]


@pytest.mark.parametrize("spoiled", [None, V])
def test_between_two_dumps_another_way_to_the_same_result_is_no_fault(model, spoiled):
    port = copy.deepcopy(model)
    for block in port.model.layers:
        block.mlp.up_proj.weight.data *= 3
        block.mlp.down_proj.weight.data /= 3
    op = op_of(dump_of(model, IDS), dump_of(port, IDS, {spoiled: scaled(1.2)}))
    assert (op and op["tensor"]) == (spoiled and own_name(spoiled))
