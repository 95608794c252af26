"""The audit of real replies with their model's real tokenizer."""

from __future__ import annotations

import json
from pathlib import Path

import pytest

from command import report, run
from skips import NO_SHARED_FOLDER
from support import REAL_MODEL, ROOT

RECORDED = ROOT / "crates" / "logitdiff" / "tests" / "recorded" / "vllm"
FIELD = ROOT.parent / "shared" / "field" / "replies"


def test_vllms_colliding_keys_are_repaired(tmp_path: Path) -> None:
    repaired = tmp_path / "repaired.json"
    run("audit", RECORDED / "cjk_echo.reply.json", "--tokenizer", REAL_MODEL, "--repair", repaired, expect=1)
    assert report("audit", repaired, "--tokenizer", REAL_MODEL)["findings"] == []
    logprobs = json.loads(repaired.read_text(encoding="utf-8"))["choices"][0]["logprobs"]
    assert logprobs["top_logprobs"][6][logprobs["tokens"][6]] == pytest.approx(-9.892, abs=1e-3)
    assert min(map(len, logprobs["top_logprobs"][1:])) == 5


def test_another_models_tokenizer_is_suspected() -> None:
    result = report("audit", RECORDED / "echo_max0_lp5.reply.json", "--tokenizer", "openai-community/gpt2", expect=1)
    assert any("check that the tokenizer" in note for note in result["notes"])


@pytest.mark.skipif(not FIELD.is_dir(), reason=NO_SHARED_FOLDER)
@pytest.mark.parametrize("name", ["vllm/seq_prompt_logprobs20", "vllm/chat_cjk_as_ids", "llama.cpp/native_cjk_grammar"])
def test_a_correct_replys_strings_agree_with_the_real_tokenizer(name: str) -> None:
    assert report("audit", FIELD / f"{name}.reply.json", "--tokenizer", REAL_MODEL)["findings"] == []
