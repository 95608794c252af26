"""`chat` on a real llama-server, with a tiny model that has tools and reasoning."""

from __future__ import annotations

import json
from contextlib import contextmanager

import jsonschema
import pytest

import logitdiff
from chat_models import FAULTS, assert_named, parts_of, write_gguf, write_usual_model
from serving import LLAMA_SERVER, gateway, llama_server
from support import ROOT, fields_of

pytestmark = pytest.mark.skipif(
    LLAMA_SERVER is None, reason="no real server was tested: llama-server is neither on the PATH nor in $LLAMA_CPP_BIN"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_usual_model(tmp_path_factory.mktemp("chat") / "model")


@contextmanager
def serving(model, *flags, fault=None):
    with llama_server(write_gguf(model, model.with_name(f"{fault}.gguf"), fault), "-c", 2048, *flags) as url:
        yield url


def test_a_sound_server_passes_in_every_part(model):
    with serving(model) as url:
        report = logitdiff.chat(f"hf:{model}", url)
    assert report.passed, report
    jsonschema.validate(fields_of(report), json.loads((ROOT / "docs/chat.schema.json").read_text()))
    parts = parts_of(report)
    assert [name for name, part in parts.items() if part["verdict"] is None] == ["images"], report
    assert "the vocabulary" in parts["tokens"]["coverage"] and not parts["template"]["gaps"], report
    assert "5 with calls, 2 with reasoning" in parts["parsers"]["coverage"], report
    assert "llama.cpp's own top_k 40, and not the model's top_k 20" in " ".join(fields_of(report)["notes"])
    assert report.to_junit().count("<testcase ") == 1 + len(parts) and "<table" in report.to_html()


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(model, fault):
    with serving(model, fault=fault) as url:
        assert_named(logitdiff.chat(f"hf:{model}", url), *FAULTS[fault])


def test_flags_that_change_what_a_client_gets(model):
    with serving(model, "--top-k", 5, "--reasoning", "off") as url:
        summaries = {own["pattern"]: own["summary"] for own in logitdiff.chat(f"hf:{model}", url).findings}
    assert "top_k 5 by default" in summaries["defaults"] and "enable_thinking=false" in summaries["template"]


def test_parsers_that_change_a_type_or_stream_something_else(model):
    def spoil(_, reply):
        if reply.startswith(b"data:"):
            return reply.replace(b"Lyon", b"Lyo")
        return reply.replace(rb"\"007\"", b"7") if b'"finish_reason":"tool_calls"' in reply else reply

    with serving(model) as url, gateway(url, routes=None, change=spoil) as spoiled:
        findings = logitdiff.chat(f"hf:{model}", spoiled).findings
    assert [(own["pattern"], own["summary"]) for own in findings] == [
        ("parser", 'the server changes the type of a call\'s argument, from "007" to 7'),
        ("parser", "only when it streams, the server changes the value of a call's argument"),
    ]


def test_a_stop_at_ordinary_text_is_found(model):
    with serving(model, "--reverse-prompt", "\n") as url:
        assert_named(logitdiff.chat(f"hf:{model}", url), "stop", r'"\n" (id 198), which is ordinary text')


def test_a_stop_inside_a_turn_is_found(model):
    with serving(model, "--override-kv", "tokenizer.ggml.eom_token_id=int:49155") as url:
        assert_named(logitdiff.chat(f"hf:{model}", url), "stop", '"</think>" (id 49155), which the template writes')


@pytest.mark.parametrize("fault", [None, "wrong splitter", "trimmed content"])
def test_counts_of_tokens_serve_where_nothing_else_is_shown(model, fault):
    with serving(model, fault=fault) as url, gateway(url) as chat_only:
        report = logitdiff.chat(f"hf:{model}", chat_only)
    if fault:
        assert_named(report, FAULTS[fault][0], "as if it trims" if fault == "trimmed content" else "split")
    else:
        assert report.verdict == "noise" and "weaker" in str(report), report
        assert "does not sample with the model's top_k 20" in " ".join(fields_of(report)["notes"]), report


def test_compare_notes_what_its_verdict_does_not_cover_and_check_judges_it(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(model, "-c", 256, fault="doubled BOS") as url:
        report = logitdiff.compare(f"hf:{model}", url, precision="fp16", input_ids=[list(range(100, 200))])
        (note,) = [note for note in fields_of(report)["notes"] if "logitdiff chat" in note]
        assert report.passed and "doubles the BOS" in note, report
        findings = logitdiff.check(url, reference=f"hf:{model}", precision="fp16", budget=1).findings
    of_chat = [own["summary"] for own in findings if own["relation"] == "chat"]
    assert of_chat == ['the server doubles the BOS, "<|begin|>"']


def test_an_ordinary_token_that_llama_cpp_knows_by_name_is_a_note(tmp_path):
    model = write_usual_model(tmp_path / "model")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    # As in Qwen's vocabulary, no merge leads to it.
    replaced = "".join(tokenizer["model"]["merges"].pop())
    tokenizer["model"]["vocab"]["</s>"] = tokenizer["model"]["vocab"].pop(replaced)
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    with serving(model) as url:
        report = logitdiff.chat(f"hf:{model}", url)
    assert report.passed and 'the ordinary token "</s>"' in " ".join(fields_of(report)["notes"]), report
