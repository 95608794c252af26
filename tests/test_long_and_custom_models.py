"""References that a plain load and one pass would not give: long sequences, and a type that transformers lacks."""

from __future__ import annotations

import json
from unittest.mock import patch

import pytest
import torch

import logitdiff
from logitdiff._executor.executor import Executor
from logitdiff._executor.mode import LONGEST_WHOLE_PASS
from support import fields_of, random_tokens, tiny_model

LENGTH = LONGEST_WHOLE_PASS + 300
DYNAMIC = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 10000.0}
MODELS = {
    "plain": ("llama", {"max_position_embeddings": 4096}, True),
    "a window": ("mistral", {"sliding_window": 700}, True),
    "RoPE that follows the length": ("llama", {"max_position_embeddings": 1024, "rope_parameters": DYNAMIC}, False),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_long_sequence_gives_the_logits_of_one_pass(name, tmp_path):
    kind, settings, runs_in_chunks = MODELS[name]
    model, ids = tiny_model(kind, **settings), torch.tensor(random_tokens(LENGTH))
    model.save_pretrained(tmp_path)
    with torch.no_grad():
        logits = model(ids).logits
    with patch.object(Executor, "call", autospec=True, side_effect=Executor.call) as call:
        report = logitdiff.compare(f"hf:{tmp_path}", logits, input_ids=ids, precision="fp32")
    assert report.passed and report.metrics["positions"] == LENGTH, report
    assert (max(own.args[1].shape[1] for own in call.call_args_list) < LENGTH) == runs_in_chunks


def test_a_custom_type_runs_as_the_class_that_it_names(tmp_path):
    model, ids = tiny_model("llama"), torch.tensor(random_tokens(80))
    model.save_pretrained(tmp_path)
    own_code = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    config = json.loads((tmp_path / "config.json").read_text()) | {"model_type": "renamed", "auto_map": own_code}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit('the code of the repository has run')")
    with torch.no_grad():
        report = logitdiff.compare(f"hf:{tmp_path}", model(ids).logits, input_ids=ids, precision="fp32")
    assert report.passed and "transformers' own LlamaForCausalLM" in " ".join(fields_of(report)["notes"]), report
