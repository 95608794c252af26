"""Runs the Python examples of the docs, and follows their links. The examples of clusters.md are in isolated_ray.py."""

from __future__ import annotations

import re

import pytest

from logitdiff._pytest import _CI_VARIABLES
from support import ROOT, examples_in

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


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


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def anchors_in(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_in(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in links_in(page):
        assert file.exists()
        assert not anchor or anchor in anchors_in(file), f"{file.name} has no heading for #{anchor}"


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {file for file, _ in links_in(readme)}
