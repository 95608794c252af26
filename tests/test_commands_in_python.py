"""`audit`, `inspect` and `record` give in Python what the commands give."""

from __future__ import annotations

import json
import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

import logitdiff
from command import report, run
from support import REAL_MODEL, ROOT, VOCABULARY, random_logits, random_tokens

RECORDED = ROOT / "crates" / "logitdiff" / "tests" / "recorded" / "vllm"
FAULTY = RECORDED / "cjk_echo.reply.json"
SOUND = RECORDED / "echo_max0_lp5.reply.json"
REPLY_FORMS = {
    "path": lambda: FAULTY,
    "bytes": FAULTY.read_bytes,
    "text": lambda: FAULTY.read_text(encoding="utf-8"),
    "dict": lambda: json.loads(FAULTY.read_bytes()),
    "client's object": lambda: SimpleNamespace(model_dump=lambda: json.loads(FAULTY.read_bytes())),
}


@pytest.mark.parametrize("form", REPLY_FORMS)
def test_each_form_of_a_reply_gets_the_commands_audit(form):
    audit = logitdiff.audit(REPLY_FORMS[form]())
    assert json.loads(audit.to_json()) == report("audit", FAULTY, expect=1)
    assert str(audit) == run("audit", FAULTY, expect=1).stdout.rstrip().replace("--json", ".findings")
    assert (audit.verdict, bool(audit), audit.findings[0]["check"]) == ("failed", False, "colliding-keys")
    assert pickle.loads(pickle.dumps(audit)).findings == audit.findings


def test_the_chunks_of_a_stream_are_one_reply():
    stream = RECORDED / "stream_echo.reply.sse"
    events = [line.removeprefix("data: ") for line in stream.read_text(encoding="utf-8").splitlines()]
    chunks = (json.loads(event) for event in events if event.startswith("{"))
    assert json.loads(logitdiff.audit(chunks).to_json()) == report("audit", stream)


def test_a_request_in_memory_shows_what_was_ignored():
    reply = {"choices": [{"text": "a", "logprobs": None}]}
    assert logitdiff.audit(reply).verdict == "nothing-to-check"
    audit = logitdiff.audit(reply, request={"prompt": "b", "logprobs": 5})
    assert [finding["check"] for finding in audit.findings] == ["ignored-parameter"]


def test_a_reply_in_memory_is_repaired(tmp_path):
    repaired = tmp_path / "repaired.json"
    assert not logitdiff.audit(FAULTY.read_bytes(), tokenizer=REAL_MODEL, repair=repaired)
    assert logitdiff.audit(repaired, tokenizer=REAL_MODEL)


class Replayer(BaseHTTPRequestHandler):
    """Lists one model, and answers every request with one recorded reply."""

    def do_GET(self):
        self.answer(200, b'{"data": [{"id": "model", "owned_by": "vllm"}]}')

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, FAULTY.read_bytes())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def test_a_request_is_sent_to_a_url(tmp_path):
    request = {"prompt": "a", "echo": True, "logprobs": 5}
    (tmp_path / "request.json").write_text(json.dumps(request))
    with HTTPServer(("127.0.0.1", 0), Replayer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        audit = logitdiff.audit(url, request=request)
        commands = report("audit", url, "--request", tmp_path / "request.json", expect=1)
        server.shutdown()
    assert json.loads(audit.to_json()) == commands


def test_inspect_gives_the_commands_text(tmp_path):
    np.save(tmp_path / "run.npy", random_logits(2, 5, 300))
    text = logitdiff.inspect(tmp_path / "run.npy")
    assert text == run("inspect", tmp_path / "run.npy").stdout and "10 scored positions" in text


def test_inspect_lists_the_tensors_of_what_is_no_run(tmp_path):
    np.savez(tmp_path / "other.npz", counts=np.arange(3))
    with pytest.raises(logitdiff.InputError, match=r"(?s)other\.npz.*Tensors\s+counts"):
        logitdiff.inspect(tmp_path / "other.npz")


def test_saved_replies_are_recorded_as_the_command_does(tmp_path):
    logitdiff.record(SOUND, tmp_path / "python.jsonl")
    run("record", SOUND, "-o", tmp_path / "command.jsonl")
    assert (tmp_path / "python.jsonl").read_bytes() == (tmp_path / "command.jsonl").read_bytes() != b""


def test_a_model_is_recorded_like_a_run_in_memory(tiny_llama, tmp_path):
    like = {"logits": random_logits(9, VOCABULARY), "input_ids": random_tokens(9)[0]}
    logitdiff.record(f"hf:{tiny_llama}", tmp_path / "run.safetensors", like=like, precision=np.float16, layers=True)
    text = logitdiff.inspect(tmp_path / "run.safetensors")
    assert all(part in text for part in ("9 scored positions", "precision: fp16", "layers.0"))


BAD_CALLS = {
    "reply: .*\nGive the body": lambda: logitdiff.audit({"no": "reply"}),
    "reply: a object in it": lambda: logitdiff.audit(object()),
    "missing.json: ": lambda: logitdiff.audit("missing.json"),
    "Give tokenizer= too": lambda: logitdiff.audit(SOUND, repair="repaired.json"),
    "path: a ndarray is not a path": lambda: logitdiff.inspect(np.zeros(3)),
    "mode= means nothing for a file": lambda: logitdiff.record(SOUND, "run.jsonl", mode="sdpa"),
    "like= and prompts= both": lambda: logitdiff.record("hf:model", "run", like=SOUND, prompts="prompts.txt"),
    "not a known precision": lambda: logitdiff.record("hf:model", "run", precision="bf17"),
    "writing there would destroy it": lambda: logitdiff.record("hf:model", "prompts.txt", prompts="prompts.txt"),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_is_explained_and_writes_nothing(message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.txt").write_text("The tide")
    with pytest.raises(logitdiff.InputError, match=message):
        BAD_CALLS[message]()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("prompts.txt", "The tide")]
