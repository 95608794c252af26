"""The JSON report against its schema, and the HTML report in headless Chromium."""

from __future__ import annotations

import html
import json
import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import command
import logitdiff
from support import random_logits

ROOT = Path(__file__).parent.parent
REFERENCE, BASELINE, CORRECT, BUG = (
    ROOT / "example" / f"{name}.safetensors" for name in ("reference", "baseline", "correct", "bug")
)
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")


@pytest.mark.parametrize(
    ("candidate", "flags", "code"),
    [(REFERENCE, [], 0), (CORRECT, ["--baseline", BASELINE], 0), (BUG, ["--atol", 1, "--skip-first-token"], 1)],
)
def test_reports_follow_the_schema(candidate, flags, code):
    schema = json.loads((ROOT / "docs" / "report.schema.json").read_text())
    jsonschema.validate(command.report("compare", REFERENCE, candidate, *flags, expect=code), schema)


def in_browser(page, expression, *flags):
    """The value of a script's expression once the page has loaded. `$` finds an element."""
    probe = page.with_name("probe.html")
    script = f"const $ = (query) => document.querySelector(query); const found = JSON.stringify({expression});"
    probe.write_text(page.read_text() + f"<script>{script} document.body.textContent = found;</script>")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    line = ["chromium", "--headless", "--disable-gpu", "--disable-quic", *quiet, *as_root, *flags]
    line += [f"--user-data-dir={page.parent / 'profile'}", "--dump-dom", probe.as_uri()]
    dom = subprocess.run(line, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@needs_chromium
def test_the_page_shows_the_bug_and_any_chosen_position(tmp_path):
    hostile = "</script><img/src=x>"
    model = {"type": "BPE", "vocab": {f"{hostile}{index}": index for index in range(49152)}, "merges": []}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model, "decoder": {"type": "ByteLevel"}}))
    page = tmp_path / "report.html"
    flags = ["--baseline", BASELINE, "--tokenizer", tmp_path / "tokenizer.json", "--html", page]
    worst = command.report("compare", REFERENCE, BUG, *flags, expect=1)["worst"][0]

    found = in_browser(
        page,
        """{
            verdict: $("#verdict").textContent,
            hot: [...$("#text").children].map((token) => token.style.background !== ""),
            detail: $("#detail").textContent,
            clicked: ($("#text").children[5].click(), $("#detail b").textContent),
            images: document.images.length,
            page: getComputedStyle(document.body).backgroundColor,
            requests: performance.getEntriesByType("resource").length,
        }""",
    )
    assert (found["verdict"], found["images"], found["requests"]) == ("diverged", 0, 0)
    assert sum(found["hot"][:64]) < 8
    assert all(found["hot"][66:])
    assert f"Position {worst['position']}:" in found["detail"]
    for side in ("reference", "candidate"):
        assert f'"{hostile}{worst[side][0]["id"]}"' in found["detail"]
    assert found["clicked"] == "Position 5: "
    dark = in_browser(
        page, "getComputedStyle(document.body).backgroundColor", "--blink-settings=preferredColorScheme=0"
    )
    assert (found["page"], dark) == ("rgb(255, 255, 255)", "rgb(20, 24, 29)")


@needs_chromium
def test_100_000_positions_make_a_small_page_that_keeps_a_spike(tmp_path):
    random = np.random.default_rng(0)
    tokens = random.integers(0, 200_000, (10, 10_001))
    reference = -random.exponential(2, (10, 10_000)) - 0.5
    candidate = reference + random.normal(0, 0.02, reference.shape)
    candidate[7, 8765] -= 15
    for name, logprobs in (("reference", reference), ("candidate", candidate)):
        lines = [{"tokens": t.tolist(), "logprobs": [None, *p.tolist()]} for t, p in zip(tokens, logprobs, strict=True)]
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
    page = tmp_path / "report.html"
    command.run("compare", tmp_path / "reference", tmp_path / "candidate", "--html", page, expect=1)

    assert page.stat().st_size < 5_000_000
    found = in_browser(
        page,
        """{
            place: [$("#sequence").value, $("#position").value],
            elements: document.querySelectorAll("*").length,
            spike: $("#chart .error").getBBox().y < $("#chart .noise").getBBox().y - 40,
        }""",
    )
    assert found["place"] == ["7", "8765"]
    assert found["spike"]
    assert found["elements"] < 2000


def _reports_of_each_kind(folder):
    logits = random_logits(2, 40, 300)
    logprobs = -np.random.default_rng(0).exponential(size=(8, 200))
    np.savez(folder / "weights.npz", matrix=np.eye(4))
    return [
        logitdiff.compare(logits, logits / 0.8, precision="bf16"),
        logitdiff.rollouts(trainer=logprobs, sampler=logprobs * 1.5),
        logitdiff.weights(folder / "weights.npz", folder / "weights.npz"),
    ]


def test_every_kind_of_report_keeps_its_forms_in_a_pickle(tmp_path):
    for report in _reports_of_each_kind(tmp_path):
        twice_copied = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(report))))
        for form in ("__repr__", "__bool__", "_repr_html_", "to_json", "to_html", "to_markdown", "to_junit"):
            assert getattr(twice_copied, form)() == getattr(report, form)()
        assert (twice_copied.metrics, twice_copied.findings) == (report.metrics, report.findings)


def test_a_headline_keeps_the_case_of_a_tensors_name(tmp_path):
    generator = np.random.default_rng(0)
    matrices = {name: generator.normal(size=(32, 32)) for name in ("embed", "qproj.w", "vproj")}
    np.savez(tmp_path / "reference.npz", **matrices)
    np.savez(tmp_path / "candidate.npz", **matrices | {"qproj.w": 2 * matrices["qproj.w"]})
    report = logitdiff.weights(tmp_path / "reference.npz", tmp_path / "candidate.npz")
    assert report.summary.startswith("qproj.w ")
    for form in (str(report), report.to_json(), report.to_html(), report.to_markdown(), report.to_junit()):
        assert report.summary in form and "Qproj" not in form


def test_a_pickled_step_is_as_good_a_baseline():
    generator = np.random.default_rng(0)
    sampler = -generator.exponential(size=(16, 400)) - 0.5
    good, later = (sampler + 0.02 * generator.standard_normal(sampler.shape) for _ in range(2))
    step = logitdiff.rollouts(trainer=good, sampler=sampler)
    report = logitdiff.rollouts(trainer=later, sampler=sampler, baseline=pickle.loads(pickle.dumps(step)))
    assert json.loads(report.to_json())["baseline"] == json.loads(step.to_json())["noise"] is not None
