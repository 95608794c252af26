"""A real model through every execution mode, judged against eager fp32."""

from __future__ import annotations

import json
import shutil
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM
from transformers.models.llama import modeling_llama

import logitdiff
import recording
from skips import NO_GPU
from support import REAL_MODEL

LENGTHS = (44, 31, 13)
CHUNK = 16
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason=NO_GPU)
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs g++")


@cache
def tokens() -> list[list[int]]:
    return [ids[:length] for ids, length in zip(recording.built_in_tokens(REAL_MODEL), LENGTHS, strict=False)]


def record(path: Path, precision: str, mode: str, device: str = "cpu", model: object = REAL_MODEL) -> Path:
    return recording.record(model, path, tokens(), precision, mode, device=device)


def judge_of(model: object, folder: Path):
    reference, baseline = (
        record(folder / precision, precision, "eager", model=model) for precision in ("fp32", "bf16")
    )
    return lambda candidate: logitdiff.compare(reference, candidate, baseline=baseline, precision="bf16")


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return judge_of(REAL_MODEL, tmp_path_factory.mktemp("eager"))


@pytest.mark.parametrize("mode", ["sdpa", "batched", "padded", f"chunked:{CHUNK}", "decode"])
def test_each_mode_is_noise(mode, judge, tmp_path):
    report = judge(record(tmp_path / "run", "bf16", mode))
    assert (report.verdict, report.metrics["positions"]) == ("noise", sum(LENGTHS)), report


@needs_compiler
def test_a_compiled_model_is_noise(shallow_model, tmp_path):
    report = judge_of(shallow_model, tmp_path)(record(tmp_path / "run", "bf16", "compiled", model=shallow_model))
    assert (report.verdict, report.metrics["positions"]) == ("noise", sum(LENGTHS)), report


@needs_gpu
def test_cuda_graphs_are_noise(judge, tmp_path):
    report = judge(record(tmp_path / "run", "bf16", "cuda-graph", "cuda"))
    assert report.verdict == "noise", report


def test_positions_that_restart_with_each_chunk_diverge(judge, tmp_path, monkeypatch):
    rotary = modeling_llama.LlamaRotaryEmbedding
    forward = rotary.forward
    monkeypatch.setattr(rotary, "forward", lambda self, x, position_ids: forward(self, x, position_ids % CHUNK))
    report = judge(record(tmp_path / "run", "bf16", f"chunked:{CHUNK}"))
    assert report.verdict == "diverged", report
    assert (report.findings[0]["pattern"], report.findings[0]["first_position"]) == ("onset", CHUNK), report


@pytest.mark.usefixtures("quick_bf16")
def test_a_model_as_the_reference_of_captured_layers_with_a_dead_head():
    model = AutoModelForCausalLM.from_pretrained(REAL_MODEL, dtype=torch.bfloat16)
    model.model.layers[14].self_attn.o_proj.weight.data[:, 256:320] = 0
    with torch.inference_mode(), logitdiff.capture(model) as candidate:
        for ids in tokens():
            model(torch.tensor([ids]))
    report = logitdiff.compare(f"hf:{REAL_MODEL},device=cpu", candidate)
    assert (report.verdict, report.layers["first_divergent"]) == ("diverged", 14), report


def test_the_installed_command_records_with_its_own_python(tiny_llama, tmp_path):
    (tmp_path / "prompts.jsonl").write_text("[5, 6, 7, 8, 9, 10]\n[11, 12]\n")
    program = Path(sysconfig.get_path("scripts"), "logitdiff")
    arguments = [f"hf:{tiny_llama},top_k=5", "--prompts=prompts.jsonl", "--precision=bf16", "-o", "run.jsonl"]
    subprocess.run([program, "record", *arguments], cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)
    report = json.loads(logitdiff.compare(tmp_path / "run.jsonl", tmp_path / "run.jsonl").to_json())
    assert (report["metrics"]["positions"], report["candidate"]["provenance"]["precision"]) == (6, "bf16")
