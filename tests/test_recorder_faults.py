"""The recorder as its own process: killed, out of room, and without its packages."""

from __future__ import annotations

import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from safetensors import SafetensorError, safe_open

from support import random_tokens

EARLIER = b"an earlier recording"


@pytest.fixture
def output(tmp_path: Path) -> Path:
    (tmp_path / "run.safetensors").write_bytes(EARLIER)
    return tmp_path / "run.safetensors"


def start(model: Path, output: Path, launch=("-m", "logitdiff._record"), **options) -> subprocess.Popen:
    """Starts a recording that takes many seconds."""
    job = {"model": str(model), "output": str(output), "mode": "decode", "tokens": random_tokens(*[500] * 40)}
    process = subprocess.Popen(
        [sys.executable, *launch], stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )
    process.stdin.write(json.dumps(job))
    process.stdin.close()
    return process


def others(output: Path) -> list[Path]:
    return [path for path in output.parent.iterdir() if path != output]


def stop_midway(process: subprocess.Popen, output: Path, how: signal.Signals) -> int:
    while not any(path.stat().st_size > 300_000 for path in others(output)):
        assert process.poll() is None, process.stderr.read()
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
    assert f"error: {output}: it cannot be written: File too large" in process.stderr.read()
    assert process.wait() == 2
    assert (output.read_bytes(), others(output)) == (EARLIER, [])


def test_a_missing_package_is_named(tiny_llama, output):
    hide = (
        "import runpy, sys; sys.modules['transformers'] = None; runpy.run_module('logitdiff._record', {}, '__main__')"
    )
    process = start(tiny_llama, output, launch=("-c", hide))
    assert "pip install torch transformers" in process.stderr.read()
    assert process.wait() == 2
