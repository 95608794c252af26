"""A model that is read from its files a piece at a time."""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
import torch

import logitdiff
from command import run
from families import load, run_of, save_tiny, tiny_config, tokens
from logitdiff._streaming import memory, recipes
from streaming import distance, recorded, streamed
from support import REAL_MODEL, ROOT

WHOLE = 1 << 30
IDS = [own[:length] for own, length in zip(tokens(), (48, 7, 30), strict=True)]
QUANTISED = ROOT / "tests/checkpoints/models"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")

    def save(kind):
        if not (folder / kind).exists():
            save_tiny(tiny_config(kind), folder / kind)
        return folder / kind

    return save


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGITDIFF_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LOGITDIFF_CACHE_GB", "1")


def logits_alone(model):
    with torch.no_grad():
        return {"input_ids": tokens(), "logits": model(tokens()).logits}


def readings(reads, name="layers.1.self_attn.o_proj"):
    return max(Counter(read for read in reads if name in read[0]).values())


@pytest.mark.parametrize("kind", ["llama", "gpt2", "qwen3_moe", "gpt_oss", "llama4_text", "gemma4_text", "mamba2"])
def test_streamed_equals_loaded(saved, kind, tmp_path):
    loaded = recorded(f"hf:{saved(kind)}", IDS, tmp_path / "loaded", layers=True)
    with streamed():
        assert distance(loaded, recorded(f"hf:{saved(kind)}", IDS, tmp_path / "streamed", layers=True)) < 1e-5


@pytest.mark.parametrize("options", ["precision=fp32", "precision=bf16", "mode=batched:2", "mode=chunked:20"])
def test_a_dense_model_is_the_same_bit_for_bit(saved, options, tmp_path):
    source = f"hf:{saved('llama')},{options}"
    with streamed(WHOLE):
        run = recorded(source, IDS, tmp_path / "streamed")
    assert torch.equal(run["logits"], recorded(source, IDS, tmp_path / "loaded")["logits"])


def test_lines_of_logprobs_keep_their_order(saved, tmp_path):
    like = [{"input_ids": own, "logits": torch.zeros(len(own), 2)} for own in IDS]
    with streamed():
        logitdiff.record(f"hf:{saved('llama')}", tmp_path / "run.jsonl", like=like)
    lines = [json.loads(line) for line in (tmp_path / "run.jsonl").read_text().splitlines()]
    assert [line["tokens"] for line in lines] == [own.tolist() for own in IDS]
    assert logitdiff.compare(f"hf:{saved('llama')}", tmp_path / "run.jsonl", precision="fp32").passed


@pytest.mark.parametrize(("precision", "is_stated"), [("fp32", True), ("bf16", True), ("bf16", False)])
def test_one_reading_serves_every_sequence_and_the_baseline(saved, precision, is_stated):
    folder = saved("mixtral")
    candidate = run_of(load(folder, precision))
    with streamed(WHOLE) as reads:
        report = logitdiff.compare(f"hf:{folder}", candidate, precision=precision if is_stated else None)
    assert report.passed and f"measured {precision} noise" in report.summary, report
    assert set(Counter(reads).values()) == {1}


def test_only_the_experts_that_are_chosen_are_read(saved, tmp_path):
    with streamed(WHOLE) as reads:
        recorded(f"hf:{saved('mixtral')}", [IDS[0][:1]], tmp_path / "run")
    experts = {name.split("experts.")[1][0] for name, _ in reads if "layers.0" in name and "experts." in name}
    assert len(experts) == 2


def test_lanes_that_have_no_room_take_another_reading(saved, tmp_path, capfd):
    folder, of = saved("llama"), memory.Shares.of

    def room_for_two(sizes, *rest):
        return memory.Shares(of(sizes, *rest).part, 2 * sizes.of_a_lane(48, WHOLE))

    with streamed(WHOLE) as reads, patch.object(memory.Shares, "of", room_for_two):
        run = recorded(f"hf:{folder}", [*tokens(), *tokens()], tmp_path / "streamed")
    assert readings(reads) == 3 and "about 3 times" in capfd.readouterr().err
    assert distance(run, recorded(f"hf:{folder}", [*tokens(), *tokens()], tmp_path / "loaded")) == 0


@pytest.mark.parametrize("kind", ["mixtral", "gemma4_text"])
def test_it_goes_on_after_an_interruption(kind, tmp_path, capfd):
    # In this Gemma, the last blocks take their keys and values from earlier ones, which must therefore run again.
    shares = {"num_kv_shared_layers": 2, "layer_types": ["sliding_attention", "full_attention"] * 2}
    save_tiny(tiny_config(kind, **shares if kind == "gemma4_text" else {}), tmp_path / "model")
    source = f"hf:{tmp_path / 'model'}"
    with streamed():
        read = recipes.Stored.read

        def interrupting(recipe, rows):
            if "layers.3.self_attn.o_proj" in recipe._name:
                raise KeyboardInterrupt
            return read(recipe, rows)

        with patch.object(recipes.Stored, "read", interrupting), pytest.raises(KeyboardInterrupt):
            recorded(source, IDS, tmp_path / "run", layers=True)
    assert not (tmp_path / "run").exists()
    with streamed() as reads:
        run = recorded(source, IDS, tmp_path / "run", layers=True)
    assert "goes on from where" in capfd.readouterr().err and not list((tmp_path / "cache").iterdir())
    assert not [name for name, _ in reads if "layers.2.self_attn.o_proj" in name]
    assert distance(run, recorded(source, IDS, tmp_path / "loaded", layers=True)) < 1e-5


@pytest.mark.parametrize("name", ["gpt_oss.mxfp4", "llama.fp8_e8m0", "qwen3_moe.fp8_stacked", "llama.ct_nvfp4"])
def test_quantised_weights_are_decoded_as_they_are_read(name):
    quantised, stored = QUANTISED / name, np.load(QUANTISED / name / "logits.npz")
    logits = {"logits": stored["right"], "input_ids": stored["input_ids"]}
    with streamed():
        alone = logitdiff.compare(f"hf:{quantised}", logits, precision="fp32")
        as_checkpoint = logitdiff.compare(
            f"hf:{QUANTISED / name.split('.')[0]}", logits, checkpoint=quantised, precision="fp32"
        )
    assert alone.passed, alone
    assert as_checkpoint.passed, as_checkpoint


@pytest.mark.parametrize(("base", "precision"), [(500_000, "fp32"), (37_000, "fp32"), (1_000, "bf16")])
def test_diagnose_proves_a_wrong_rope_base_in_five_readings(saved, base, precision):
    folder = saved("llama")
    port = load(folder, precision)
    port.config.rope_parameters["rope_theta"] = float(base)
    port.model.rotary_emb = type(port.model.rotary_emb)(port.config)
    with streamed(WHOLE) as reads:
        diagnosis = logitdiff.diagnose(f"hf:{folder}", logits_alone(port), precision=precision, budget=0.001).diagnosis
    assert diagnosis["proven"] and diagnosis["causes"][0]["value"] == base, diagnosis
    assert readings(reads, "lm_head") <= 5


def test_diagnose_changes_streamed_weights_after_a_comparison_from_the_cache(saved):
    port = load(saved("mixtral"), "fp32")
    for block in port.model.layers:
        block.mlp.experts.gate_up_proj.data = block.mlp.experts.gate_up_proj.data.roll(96, 1)
    logitdiff.compare(f"hf:{saved('mixtral')}", logits_alone(port), precision="fp32")
    with streamed(WHOLE) as reads:
        diagnosis = logitdiff.diagnose(f"hf:{saved('mixtral')}", logits_alone(port), precision="fp32").diagnosis
    assert readings(reads, "lm_head") <= 5
    assert diagnosis["proven"] and "halves" in diagnosis["causes"][0]["description"], diagnosis


def test_what_cannot_fit_is_refused_before_any_weights_are_looked_for(tmp_path):
    tiny_config("llama", hidden_size=16384, num_hidden_layers=126, intermediate_size=53248).save_pretrained(tmp_path)
    with pytest.raises(logitdiff.InputError, match=r"even streamed it needs about .* 20 MB are allowed"):
        logitdiff.compare(f"hf:{tmp_path}", torch.zeros(3, 48, 320), input_ids=tokens(), memory="20MB")


@pytest.mark.parametrize("size", ["8", "much", "-1GB"])
def test_a_size_needs_its_unit(size):
    result = run("record", "hf:model", "-o", "run", f"--memory={size}", expect=2)
    assert "such as 8GB" in result.stderr


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/memory.max": "3000", "a/memory.stat": "anon 1000", "a/b/memory.max": "max"}),
        ("0::/outside", {"memory.max": "3000", "memory.stat": "anon 1000\nfile 1900"}),
        ("4:memory:/a", {"memory/memory.limit_in_bytes": "3000", "memory/memory.stat": "total_rss 1000"}),
    ],
)
def test_free_memory_follows_a_containers_limit(membership, files, tmp_path):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.free_memory(tmp_path, tmp_path / "cgroup") == 2000


@pytest.mark.skipif(sys.platform != "linux", reason="the peak of memory is in kilobytes only on Linux")
def test_the_command_keeps_to_its_bound(tmp_path):
    """With no patch: a real model, and a bound a little above what importing the libraries takes."""
    peak = "import resource; print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"

    def peak_of(code):
        # A child starts with its parent's peak, so a small process in between does the measuring.
        between = f"import subprocess, sys; subprocess.run([sys.executable, *{code!r}], check=True); {peak}"
        done = subprocess.run([sys.executable, "-c", between], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return int(done.stdout), done.stderr

    bound = peak_of(["-c", "from transformers import LlamaForCausalLM"])[0] + 450_000_000
    (tmp_path / "prompts.json").write_text(json.dumps(tokens().tolist()))
    flags = ["--prompts", str(tmp_path / "prompts.json"), "--memory", str(bound), "-o", str(tmp_path / "run")]
    used, said = peak_of(["-m", "logitdiff", "record", f"hf:{REAL_MODEL}", *flags])
    assert "is streamed" in said and used < bound - 50_000_000
