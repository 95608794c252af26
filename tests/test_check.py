"""`check` on a real llama-server, which has faults of its own. The Rust tests plant many more in a simulated engine."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from huggingface_hub import snapshot_download

import logitdiff
from serving import LLAMA_SERVER, WITHOUT_PROXY, llama_server
from support import REAL_MODEL, ROOT, fields_of

pytestmark = pytest.mark.skipif(
    LLAMA_SERVER is None, reason="no real server was tested: llama-server is neither on the PATH nor in $LLAMA_CPP_BIN"
)
# A check ends soon after it has found a fault, so this only allows for a slow machine.
LONG_ENOUGH = 400


def quantised(original, folder):
    from to_gguf import convert

    convert(original, folder / "f32.gguf")
    quantise = Path(LLAMA_SERVER).with_name("llama-quantize")
    subprocess.run([quantise, folder / "f32.gguf", folder / "q8.gguf", "Q8_0"], check=True, capture_output=True)
    (folder / "f32.gguf").unlink()
    return folder / "q8.gguf"


@pytest.fixture(scope="module")
def model(shallow_model, tmp_path_factory):
    return quantised(shallow_model, tmp_path_factory.mktemp("check"))


@pytest.fixture(scope="module")
def sound(model):
    with llama_server(model) as url:
        yield url


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sound_server_passes_and_says_what_it_covers(tmp_path_factory):
    whole_model = Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    with llama_server(quantised(whole_model, tmp_path_factory.mktemp("whole"))) as url:
        report = logitdiff.check(url, budget=45)
    assert report.passed and "No self-check sees" in str(report), report
    fields = fields_of(report)
    jsonschema.validate(fields, json.loads((ROOT / "docs/check.schema.json").read_text()))
    coverage = {own["relation"]: own["coverage"] for own in fields["relations"]}
    assert "by the server's counts" in coverage["cache"] and "--lora" in coverage["adapter"], report
    assert not os.listdir()


def test_cache_reuse_is_named_and_its_replay_passes_without_it(model, sound):
    with llama_server(model, "--cache-reuse", "16") as url:
        report = logitdiff.check(url, budget=LONG_ENOUGH)
        (finding,) = report.findings
        assert finding["relation"] == "cache" and "--cache-reuse" in report.summary, report
        assert finding["requests"] == 2 and logitdiff.check(url, replay=finding["replay"]).verdict == "diverged"
        if shutil.which("curl"):
            replies = [subprocess.check_output(line, shell=True, env={"PATH": os.defpath}) for line in finding["curl"]]
            first, second, cold = (json.loads(reply)["timings"]["cache_n"] for reply in replies)
            assert second > 16 > cold, (first, second, cold)
    assert logitdiff.check(sound, replay=finding["replay"]).passed


def test_a_stale_cache_after_a_change_of_adapter_needs_the_flag_and_leaves_no_change(model, shallow_model):
    from to_gguf import write_random_adapter

    write_random_adapter(shallow_model, model.with_name("adapter.gguf"))
    with llama_server(model, "--lora", model.with_name("adapter.gguf")) as url:
        report = logitdiff.check(url, budget=LONG_ENOUGH, allow_changes=True)
        assert [finding["relation"] for finding in report.findings] == ["adapter", "cache"], report
        assert [adapter["scale"] for adapter in json.load(WITHOUT_PROXY.open(f"{url}/lora-adapters"))] == [1]
        with pytest.raises(logitdiff.InputError, match="allow_changes"):
            logitdiff.check(url, replay=report.findings[0]["replay"])


def test_ctrl_c_reports_what_there_is(sound):
    command = [sys.executable, "-m", "logitdiff", "check", sound, "--json", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        # The first line of progress comes after ten seconds.
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        report = json.load(process.stdout)
    assert process.returncode == 3 and "interrupted" in report["summary"] and report["metrics"]["requests"], report


@pytest.mark.parametrize(
    ("options", "words"),
    [({"url": "localhost:8000"}, "write http://localhost:8000"), ({"budget": 0}, "budget"), ({"seed": -1}, "seed")],
)
def test_bad_arguments_are_refused(sound, options, words):
    with pytest.raises(logitdiff.InputError, match=words):
        logitdiff.check(**{"url": sound} | options)
