"""`pack` as its own process, killed or out of room halfway through its output."""

from __future__ import annotations

import resource
import signal
import subprocess
import sys
from pathlib import Path

import command

REFERENCE = Path(__file__).parent.parent / "example" / "reference.safetensors"
EARLIER = b"an earlier golden"


def pack_within_a_limit(golden, on_limit):
    """A limit on file size fails a write as a full disk does, or else kills the writer at a known point."""
    golden.write_bytes(EARLIER)
    script = f"""
import runpy, signal
signal.signal(signal.SIGXFSZ, signal.{on_limit})
runpy.run_module("logitdiff", run_name="__main__")
"""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    line = [sys.executable, "-B", "-c", script, "pack", REFERENCE, "-o", golden]
    result = subprocess.run(line, preexec_fn=limit, capture_output=True, text=True)
    assert golden.read_bytes() == EARLIER
    return result, [path for path in golden.parent.iterdir() if path != golden]


def test_a_full_disk_leaves_nothing(tmp_path):
    result, left = pack_within_a_limit(tmp_path / "golden", "SIG_IGN")
    assert (result.returncode, left) == (2, [])
    assert "Free some space" in result.stderr


def test_a_kill_leaves_nothing_that_looks_whole(tmp_path):
    result, [left] = pack_within_a_limit(tmp_path / "golden", "SIG_DFL")
    assert result.returncode == -signal.SIGXFSZ
    assert "truncated" in command.run("compare", left, REFERENCE, expect=2).stderr
