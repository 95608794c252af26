"""The package as a guest in someone's process: threads, Ctrl-C, fork, and nothing but numpy."""

from __future__ import annotations

import subprocess
import sys
import textwrap

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import logitdiff
row = np.random.default_rng(0).standard_normal(1000, dtype=np.float32)
"""


def run(code: str) -> str:
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout.strip()


def test_another_thread_runs_and_can_interrupt_hours_of_work():
    code = """
        # A job that a shell starts in the background ignores Ctrl-C, and its children with it.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = np.broadcast_to(np.resize(row, 4_000_000), (1, 100_000, 4_000_000))
        logitdiff.compare(row, row)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            logitdiff.compare(endless, endless)
        except KeyboardInterrupt:
            print("interrupted, then", logitdiff.compare(row, row).verdict)
    """
    assert run(code) == "interrupted, then identical"


def test_comparing_works_after_a_fork():
    code = """
        logits = np.tile(row, (100, 1))
        logitdiff.compare(logits, logits)
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        print(logitdiff.compare(logits, logits).verdict)
    """
    assert run(code) == "identical"


def test_no_framework_is_imported():
    code = """
        [getattr(logitdiff, name) for name in dir(logitdiff)]
        logitdiff.assert_parity(row, row)
        print(sorted({"torch", "jax", "transformers", "ray", "fsspec", "typing_extensions"} & set(sys.modules)))
    """
    assert run(code) == "[]"


def test_ctrl_c_ends_a_worker_in_another_process_too(tiny_llama, tmp_path, monkeypatch):
    # The worker itself presses Ctrl-C for its parent, in the middle of a request that would never end.
    (tmp_path / "torch.py").write_text("import os, signal\nos.kill(os.getppid(), signal.SIGINT)\nsignal.pause()\n")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}:$PYTHONPATH" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("LOGITDIFF_PYTHON", str(python))
    code = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            logitdiff.compare("hf:{tiny_llama}", dict(logits=np.tile(row, (3, 1)), input_ids=[3, 4, 5]))
        except KeyboardInterrupt:
            try:
                while True:
                    os.wait()
            except ChildProcessError:
                print("no child is left")
    """
    assert run(code) == "no child is left"
