"""Runs the Python examples of the docs. Those of clusters.md are in isolated_ray.py."""

from __future__ import annotations

import pytest

from logitdiff._pytest import _CI_VARIABLES
from support import examples_in


@pytest.mark.parametrize(
    "page", ["python.md", "recording.md", "migrating.md", "audit.md", "diagnose.md", "rollouts.md", "models.md"]
)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(examples_in(page), page, "exec"), {})


def test_the_golden_example(pytester, monkeypatch):
    for name in _CI_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    pytester.makepyfile(test_file=examples_in("pytest.md"))
    pytester.runpytest_subprocess("--logitdiff-update").assert_outcomes(passed=1)
    assert (pytester.path / "goldens/test_file/test_my_model.safetensors").exists()
