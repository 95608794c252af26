"""An older transformers does what it still can, and is refused for the rest. Here only its version number is old."""

from __future__ import annotations

import sys

import pytest
import torch

import logitdiff
from support import random_tokens, tiny_model

IDS = torch.tensor(random_tokens(48, 48))


@pytest.fixture
def pretend(monkeypatch):
    monkeypatch.setenv("LOGITDIFF_CACHE_GB", "0")
    # transformers replaces its own entry among the modules as it imports more of itself.
    return lambda version: monkeypatch.setattr(sys.modules["transformers"], "__version__", version)


def test_version_4_56_compares_and_does_not_search(tiny_llama, pretend):
    correct, broken = tiny_model("llama").bfloat16(), tiny_model("llama", initializer_range=0.3)
    pretend("4.56.0")
    assert logitdiff.compare(f"hf:{tiny_llama}", correct, input_ids=IDS).verdict == "noise"
    for reference in (f"hf:{tiny_llama}", correct):
        with pytest.raises(logitdiff.InputError, match=r"search needs transformers 5, since in 4.56.0 .*\nUpgrade"):
            logitdiff.diagnose(reference, broken, input_ids=IDS)


@pytest.mark.parametrize(("version", "is_noted"), [("4.57.1", True), ("5.0.0rc1", False), ("10.0.dev0", False)])
def test_gates_that_it_cannot_record_are_noted(version, is_noted, pretend):
    model = tiny_model("mixtral")
    with logitdiff.capture(model) as run, torch.no_grad():
        model(IDS)
    pretend(version)
    assert ("hides the gates" in logitdiff.compare(model, run).to_json()) == is_noted


def test_a_version_that_would_ignore_the_precision_loads_nothing(tiny_llama, pretend):
    port = tiny_model("llama")
    pretend("4.55.4")
    with pytest.raises(logitdiff.InputError, match=r"transformers 4.55.4 is too old .*\nUpgrade it with"):
        logitdiff.compare(f"hf:{tiny_llama}", port, input_ids=IDS)


def test_version_4_makes_no_twin(tiny_llama, pretend, tmp_path):
    pretend("4.57.1")
    with pytest.raises(logitdiff.InputError, match=r"transformers 4.57.1 is too old to make a twin.\nUpgrade it with"):
        logitdiff.twin(tiny_llama, tmp_path / "twin")
