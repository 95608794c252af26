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


def gemini_reply(tokens, finish_reason="STOP"):
    chosen = [{"token": token, "tokenId": ord(token[-1]), "logProbability": -0.2} for token in tokens]
    tops = [{"candidates": [entry, {"token": "?", "tokenId": 63, "logProbability": -3.0}]} for entry in chosen]
    candidate = {
        "content": {"parts": [{"text": "".join(tokens)}]},
        "logprobsResult": {"chosenCandidates": chosen, "topCandidates": tops},
    }
    return {"candidates": [candidate | ({"finishReason": finish_reason} if finish_reason else {})]}


def test_geminis_replies_whole_and_streamed(tmp_path):
    tokens = [" a", " b", " c", " d", " e"]
    whole, stream, lost = tmp_path / "whole.json", tmp_path / "stream.sse", tmp_path / "lost.json"
    whole.write_text(json.dumps(gemini_reply(tokens)))
    events = [gemini_reply(tokens[:2], None), gemini_reply(tokens[2:])]
    stream.write_text("".join(f"data: {json.dumps(event)}\n\n" for event in events))
    assert report("audit", whole)["findings"] == report("audit", stream)["findings"] == []
    assert report("compare", whole, stream)["metrics"]["positions"] == 5

    reply = gemini_reply(tokens)
    for entries in reply["candidates"][0]["logprobsResult"].values():
        del entries[2]
    lost.write_text(json.dumps(reply))
    assert report("audit", lost, expect=1)["findings"][0]["index"] == 2


def responses_stream(path, deltas, last, counted, **more):
    def entries(tokens):
        return [{"token": token, "logprob": -0.1 * (1 + index)} for index, token in enumerate(tokens)]

    response = {
        "output": [{"type": "message", "content": [{"text": "".join(last), "logprobs": entries(last)}]}],
        "usage": {"output_tokens": counted},
        "incomplete_details": {"reason": "max_output_tokens"},
    }
    events = [
        {"type": "response.output_text.delta", "delta": "".join(deltas), "logprobs": entries(deltas)},
        {"type": "response.completed", "response": response | more},
    ]
    path.write_text("".join(f"data: {json.dumps(event)}\n\n" for event in events))
    return path


def test_a_stream_of_responses_that_drops_entries(tmp_path):
    path, whole, fragments = tmp_path / "stream.sse", ["a", "🦙"], ["a", "", "", "🦙"]
    # OpenAI counts tokens that frame the message, and vLLM does not.
    run("audit", responses_stream(path, whole, whole, 4))
    run("audit", responses_stream(path, whole, whole, 2, kv_transfer_params=None))
    run("audit", responses_stream(path, whole, whole, 4, kv_transfer_params=None), expect=1)
    findings = report("audit", responses_stream(path, whole, fragments, 4), expect=1)["findings"]
    assert "count" in [finding["check"] for finding in findings]
