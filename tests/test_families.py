"""`compare hf:` on tiny models of families that differ in their attention, their state and their routers."""

from __future__ import annotations

from itertools import product

import pytest
import torch
from safetensors.torch import load_file

import logitdiff
from families import DAMAGED_BLOCK, DTYPES, damage, load, run_of, save_tiny, tiny_config, tokens
from logitdiff._executor.executor import Executor
from logitdiff._host import Host
from recording import record

WITHOUT_SDPA = ["gemma2", "gpt_oss", "bloom"]
WITH_STATE = ["mamba", "rwkv", "jamba", "bamba", "recurrent_gemma"]
WITH_OWN_ROUTING = ["deepseek_v3", "glm4_moe", "nemotron_h", "ernie4_5_moe", "gemma4_text"]
WITH_LARGE_FLIPS = ["flex_olmo", "exaone_moe"]
FAMILIES = [*WITHOUT_SDPA, *WITH_STATE, *WITH_OWN_ROUTING, *WITH_LARGE_FLIPS, "gemma3n_text", "gpt2"]


@pytest.fixture
def folder(kind, tmp_path):
    save_tiny(tiny_config(kind), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_correct_and_a_damaged_run(folder):
    for precision in DTYPES:
        model = load(folder, precision)
        correct = logitdiff.compare(f"hf:{folder}", run_of(model), precision=precision)
        assert correct.passed, correct
        damaged = logitdiff.compare(f"hf:{folder}", run_of(damage(model)), precision=precision)
        assert (damaged.verdict, damaged.layers["first_divergent"]) == ("diverged", DAMAGED_BLOCK), damaged


@pytest.mark.parametrize("kind", FAMILIES)
def test_narrowing_a_loaded_model_gives_what_loading_it_would(folder):
    model = load(folder, "fp32")
    in_fp32, in_bf16 = run_of(model)["logits"], run_of(load(folder, "bf16"))["logits"]
    with Executor(model).computing_in("bf16", in_a_graph=True):
        assert torch.equal(run_of(model)["logits"], in_bf16)
    assert torch.equal(run_of(model)["logits"], in_fp32)
    assert Executor(model).narrow_for_good(torch.bfloat16)
    assert torch.equal(run_of(model)["logits"], in_bf16)


@pytest.mark.parametrize("kind", ["deepseek_v3"])
def test_a_router_with_a_bias(folder):
    model = load(folder, "fp32")
    without_gates = {name: state for name, state in run_of(model).items() if not name.startswith("gates")}
    assert logitdiff.compare(f"hf:{folder}", without_gates).passed
    model.model.layers[2].mlp.gate.e_score_correction_bias.zero_()
    lost = logitdiff.compare(f"hf:{folder}", run_of(model))
    assert (lost.verdict, lost.layers["first_divergent"]) == ("diverged", 2), lost


@pytest.mark.parametrize("kind", ["mixtral"])
@pytest.mark.parametrize("block", [0, 2, 3])
def test_large_flips_do_not_excuse_a_wrong_expert(folder, block):
    model = load(folder, "bf16")
    model.model.layers[block].mlp.experts.down_proj.data[3] *= -1
    report = logitdiff.compare(f"hf:{folder}", run_of(model), precision="bf16")
    assert report.verdict == "diverged", report


@pytest.mark.parametrize("kind", ["phimoe"])
def test_gates_that_jump_at_a_near_tie_are_no_bug(folder):
    model = load(folder, "bf16")
    for seed in range(1, 5):
        ids = torch.randint(3, 300, (3, 48), generator=torch.Generator().manual_seed(seed))
        report = logitdiff.compare(f"hf:{folder}", run_of(model, input_ids=ids, use_cache=False), precision="bf16")
        assert report.verdict != "diverged", report


@pytest.mark.parametrize("kind", ["mixtral"])
def test_experts_in_fp64(folder, tmp_path):
    record(folder, tmp_path / "run", tokens().tolist(), "fp64")
    assert load_file(tmp_path / "run")["logits"].dtype == torch.float64
    assert logitdiff.compare(tmp_path / "run", run_of(load(folder, "fp32")), precision="fp32").verdict == "noise"


MODES = ["chunked:16", "decode", "batched"]


@pytest.mark.parametrize(
    ("kind", "mode"), [*product(["mamba", "jamba", "bamba"], MODES), ("recurrent_gemma", "batched")]
)
def test_a_mode_is_either_noise_or_refused_as_a_baseline(folder, mode, tmp_path):
    sequences = [ids[:length] for ids, length in zip(tokens().tolist(), (48, 30, 41), strict=True)]
    eager, other = tmp_path / "eager", tmp_path / "other"
    record(folder, eager, sequences)
    record(folder, other, sequences, mode=mode)
    if not logitdiff.compare(eager, other).passed:
        with pytest.raises(logitdiff.InputError, match="computes another function"):
            logitdiff.compare(eager, other, baseline=other)
    record(folder, other, sequences, "bf16", mode)
    with pytest.raises(logitdiff.InputError, match="too coarse to tell"):
        logitdiff.compare(eager, other, baseline=other)


@pytest.mark.parametrize("kind", ["llama"])
def test_a_mode_that_loses_its_state_is_not_chosen_as_a_baseline(folder, monkeypatch):
    model = load(folder, "fp32")
    candidate, forward = run_of(model), type(model).forward
    monkeypatch.setattr(type(model), "_supports_sdpa", False)

    def forgetful(self, cache=None, past_key_values=None, **given):
        return forward(self, **given)

    monkeypatch.setattr(type(model), "forward", forgetful)
    # A patched transformers is otherwise left for a fresh process.
    monkeypatch.setattr(Host, "other_python", None)
    report = logitdiff.compare(f"hf:{folder}", candidate, precision="fp32")
    assert report.passed, report
    assert "mode chunked" not in str(report)
