"""The recorder as its own process: killed, out of room, and without its packages."""

from __future__ import annotations

import json
import resource
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import pytest
from safetensors import SafetensorError, safe_open

import logitdiff
from recording import score_request
from support import random_tokens

EARLIER = b"an earlier recording"


@pytest.fixture
def output(tmp_path: Path) -> Path:
    (tmp_path / "run.safetensors").write_bytes(EARLIER)
    return tmp_path / "run.safetensors"


def start(model: Path, output: Path, launch=("-m", "logitdiff._worker"), **options) -> subprocess.Popen:
    """Starts a recording that takes many seconds."""
    request = {"score": asdict(score_request(model, output, random_tokens(*[500] * 40), mode="decode"))}
    process = subprocess.Popen(
        [sys.executable, *launch], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    )
    print(json.dumps({"version": logitdiff.__version__, "request": request}), file=process.stdin, flush=True)
    return process


def error_of(process: subprocess.Popen) -> dict[str, str]:
    """The worker answers, and goes on until its input ends."""
    answer = json.loads(next(line for line in process.stdout if line.strip()))
    process.stdin.close()
    assert process.wait() == 0
    return answer["error"]


def others(output: Path) -> list[Path]:
    return [path for path in output.parent.iterdir() if path != output]


def stop_midway(process: subprocess.Popen, output: Path, how: signal.Signals) -> int:
    while not any(path.stat().st_size > 300_000 for path in others(output)):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(how)
    return process.wait()


def test_a_kill_leaves_nothing_that_looks_whole(tiny_llama, output):
    assert stop_midway(start(tiny_llama, output), output, signal.SIGKILL) == -signal.SIGKILL
    assert output.read_bytes() == EARLIER
    with pytest.raises(SafetensorError):
        safe_open(others(output)[0], "np")


def test_a_request_to_end_leaves_nothing(tiny_llama, output):
    assert stop_midway(start(tiny_llama, output), output, signal.SIGTERM) == 130
    assert (output.read_bytes(), others(output)) == (EARLIER, [])


def test_running_out_of_room(tiny_llama, output):
    # A limit on file size fails a write midway as a full disk does, and needs no privileges.
    process = start(tiny_llama, output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2))
    assert f"{output}: it cannot be written: File too large" in error_of(process)["cause"]
    assert (output.read_bytes(), others(output)) == (EARLIER, [])


def test_a_missing_package_is_named(tiny_llama, output):
    hide = (
        "import runpy, sys; sys.modules['transformers'] = None; runpy.run_module('logitdiff._worker', {}, '__main__')"
    )
    process = start(tiny_llama, output, launch=("-c", hide))
    assert "pip install torch transformers" in error_of(process)["next_step"]


def test_an_unexpected_exception_is_the_answer(tiny_llama, output):
    spoil = "from logitdiff._worker import __main__, worker; worker.check = None; __main__.main()"
    assert "TypeError: 'NoneType' object is not callable" in error_of(start(tiny_llama, output, ("-c", spoil)))["cause"]
