"""The checks themselves must not pass when they have checked less than they say."""

from __future__ import annotations

import os
import shutil
import subprocess

import pytest

import skips
from support import ROOT

SKIPPING_TESTS = """
    import pytest, skips

    @pytest.mark.skipif(True, reason=skips.NO_GPU)
    def test_expected(): ...

    @pytest.mark.xfail
    def test_known_to_fail(): assert False

    @pytest.mark.skipif(True, reason="there is no server")
    def test_marked(): ...

    def test_midway(): pytest.skip("there is no browser")
"""


@pytest.mark.parametrize(
    ("ci", "outcomes"), [("true", {"skipped": 1, "failed": 1, "errors": 2}), ("", {"skipped": 4})], ids=["ci", "local"]
)
def test_only_an_expected_skip_is_allowed_in_ci(ci, outcomes, pytester, monkeypatch):
    monkeypatch.setenv("CI", ci)
    pytester.makepyfile(test_some=SKIPPING_TESTS, test_whole_file="import pytest\npytest.importorskip('no_such_thing')")
    pytester.runpytest("--continue-on-collection-errors", plugins=[skips]).assert_outcomes(xfailed=1, **outcomes)


# Called as `micromamba create --quiet --yes --prefix FOLDER ...`.
MICROMAMBA = 'mkdir -p "$5/bin" && cp "$(command -v cargo)" "$5/bin/llama-server" && cp "$5"/bin/* "$5/bin/ollama"'


@pytest.mark.parametrize(
    ("program", "code", "passes"),
    [
        ("cargo", "true", True),
        ("micromamba", f'case "$*" in *llama.cpp=*) exit 1;; esac; {MICROMAMBA}', False),
        ("micromamba", f'case "$*" in *ollama=*) exit 1;; esac; {MICROMAMBA}', False),
        ("micromamba", "true", False),
        ("python", 'case "$*" in *--upgrade*) exit 1;; esac', False),
        ("ruff", '[ "$1" != format ]', False),
        ("pytest", "false", False),
    ],
    ids=["nothing", "llama.cpp", "ollama", "an empty install", "pip", "ruff", "pytest"],
)
def test_the_test_script_fails_if_any_step_does(program, code, passes, tmp_path):
    programs = tmp_path / ".venv" / "bin"
    programs.mkdir(parents=True)
    for name in ("bash", "cp", "dirname", "ln", "mkdir"):
        (programs / name).symlink_to(shutil.which(name))
    stand_ins = dict.fromkeys(["cargo", "maturin", "mypy", "pytest", "python", "ruff"], "true")
    for name, text in (stand_ins | {"micromamba": MICROMAMBA, program: code}).items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(ROOT / "scripts" / "test", tmp_path / "scripts")

    done = subprocess.run([script], env={"PATH": os.fspath(programs)}, capture_output=True, text=True)
    assert (done.returncode == 0, "Passed" in done.stdout) == (passes, passes), done.stdout + done.stderr
