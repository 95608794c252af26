"""How the recorder's process is started: under this Python, and under the oldest that the package supports."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import logitdiff
from command import run

PACKAGE = Path(logitdiff.__file__).parent


def find_python_3_10() -> str:
    """The oldest needs its own test, since PYTHONSAFEPATH and -P came only with 3.11."""
    of_pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.10*/bin/python")
    for python in filter(None, [*of_pyenv, shutil.which("python3.10")]):
        # A shim of pyenv is on the PATH even where it leads nowhere.
        if subprocess.run([python, "--version"], capture_output=True).returncode == 0:
            return str(python)
    pytest.skip("there is no Python 3.10, in pyenv or on the PATH")


@pytest.fixture(params=["this", "3.10"])
def installed(request, tmp_path, monkeypatch) -> Path:
    """A copy of the package, which the chosen Python finds when it is started as the recorder."""
    python = sys.executable if request.param == "this" else find_python_3_10()
    copy = shutil.copytree(PACKAGE, tmp_path / "site" / "logitdiff", ignore=shutil.ignore_patterns("__pycache__"))
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\nPYTHONPATH="{copy.parent}" exec "{python}" "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("LOGITDIFF_PYTHON", str(launcher))
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    return copy


def test_a_package_of_another_version_is_refused(installed, tmp_path):
    with (installed / "__init__.py").open("a") as file:
        file.write("from . import _native\n_native.__version__ = '0.0.1'\n")
    message = run("record", f"hf:{tmp_path}", "-o", tmp_path / "run.safetensors", expect=2).stderr
    assert f"the program is logitdiff {logitdiff.__version__}, and the package in " in message
    assert "is 0.0.1.\nInstall both from one release" in message
    assert not (tmp_path / "run.safetensors").exists()


def test_no_module_of_the_current_folder_is_imported(installed, tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    for module in ("logitdiff", "torch", "transformers", "numpy", "json", "runpy"):
        (folder / f"{module}.py").write_text(f"open('imported-{module}', 'w').close()\n")
    record = logitdiff.record
    monkeypatch.chdir(folder)
    # The worker gets as far as its imports: it then lacks either torch or, with torch, a model in that folder.
    with pytest.raises(logitdiff.InputError, match=r"pip install torch transformers|cannot load the model"):
        record(f"hf:{tmp_path}", tmp_path / "run.safetensors")
    assert list(folder.glob("imported-*")) == []
