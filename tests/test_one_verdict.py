"""`diagnose` is `compare` and then a search, so the two never disagree."""

from __future__ import annotations

import copy
import json

import pytest
import torch

import logitdiff
from command import report
from support import random_tokens, tiny_model

IDS = torch.tensor(random_tokens(48, 48))
SHARED_KEYS = ("verdict", "metrics", "findings", "opinion", "layers")


def captured(model):
    with logitdiff.capture(model) as run, torch.no_grad():
        model(IDS)
    return run


def damaged(model):
    port = copy.deepcopy(model)
    port.model.layers[1].self_attn.o_proj.weight.data *= 0.5
    return port


def shared_part(whole):
    return {key: whole.get(key) for key in SHARED_KEYS}


@pytest.mark.parametrize("precision", [None, "fp32", "bf16"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_the_two_functions_agree(kind, dtype, precision, tmp_path):
    tiny_model(kind).save_pretrained(tmp_path)
    port = tiny_model(kind).to(dtype)
    verdicts = set()
    candidates = (captured(port), captured(damaged(port)))
    for reference in (f"hf:{tmp_path}", tiny_model(kind)):
        for candidate in candidates:
            compared = logitdiff.compare(reference, candidate, precision=precision)
            diagnosed = logitdiff.diagnose(reference, candidate, precision=precision, budget=1e-9)
            assert shared_part(json.loads(diagnosed.to_json())) == shared_part(json.loads(compared.to_json()))
            verdicts.add(compared.verdict)
    assert "diverged" in verdicts


def test_the_command_agrees_and_takes_what_compare_has_cached(tiny_llama, tmp_path):
    logitdiff.save(tmp_path / "port", captured(tiny_model("llama").bfloat16()))
    # The function fills the cache, so neither command has to start torch.
    in_python = json.loads(logitdiff.compare(f"hf:{tiny_llama}", tmp_path / "port").to_json())
    compared = report("compare", f"hf:{tiny_llama}", tmp_path / "port")
    diagnosed = report("diagnose", f"hf:{tiny_llama}", tmp_path / "port")
    assert shared_part(diagnosed) == shared_part(compared) == shared_part(in_python)
    for of_command in (compared, diagnosed):
        assert sum("from the cache" in note for note in of_command["notes"]) == 2
