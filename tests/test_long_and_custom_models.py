"""References that a plain load and one pass would not give: long sequences, and a type that transformers lacks."""

from __future__ import annotations

import json
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import load_file
from torch.overrides import TorchFunctionMode
from transformers import AutoTokenizer

import logitdiff
from logitdiff._executor.executor import Executor
from logitdiff._executor.mode import LONGEST_WHOLE_PASS
from support import BUILT_IN_PROMPTS, VOCABULARY, fields_of, random_logits, random_tokens, tiny_model

LENGTH = LONGEST_WHOLE_PASS + 300
DYNAMIC = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 10000.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 10000.0, "original_max_position_embeddings": 1500}
MODELS = {
    "plain": ("llama", {"max_position_embeddings": 4096}),
    "a window": ("mistral", {"sliding_window": 700}),
    "caps": ("gemma2", {"head_dim": 8, "sliding_window": 300, "final_logit_softcapping": 2.0}),
    "RoPE that follows the length": ("llama", {"max_position_embeddings": 1024, "rope_parameters": DYNAMIC}),
    "attention of its own, which goes through the cache": ("bloom", {}),
}


def small_tokenizer():
    prompts = json.loads(BUILT_IN_PROMPTS.read_text(encoding="utf-8"))
    return AutoTokenizer.from_pretrained("openai-community/gpt2").train_new_from_iterator(prompts, 2000)


class LargestTensor(TorchFunctionMode):
    values = 0

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.values = max(self.values, result.numel())
        return result


@pytest.mark.parametrize("name", MODELS)
def test_a_long_sequence_gives_the_logits_of_one_pass_without_holding_them(name, tmp_path):
    kind, settings = MODELS[name]
    model, ids = tiny_model(kind, **settings), torch.tensor(random_tokens(LENGTH))
    model.save_pretrained(tmp_path)
    with torch.no_grad():
        logits = model(ids).logits
    with patch.object(Executor, "part_bytes", 1 << 20), LargestTensor() as largest:
        logitdiff.record(f"hf:{tmp_path}", tmp_path / "run", like={"logits": logits[..., :2], "input_ids": ids})
    assert LENGTH < largest.values < logits.numel()
    torch.testing.assert_close(load_file(tmp_path / "run")["logits"], logits[0], atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "settings", "length"),
    [
        ("mistral", {"sliding_window": 1400}, "sliding_window of 1,400"),
        ("llama", {"rope_parameters": YARN, "max_position_embeddings": 6000}, "embeddings of 1,500"),
    ],
)
def test_a_pass_names_the_lengths_that_it_did_not_reach_and_a_flag_reaches_them(kind, settings, length, tmp_path):
    tokenizer = small_tokenizer()
    settings |= {"vocab_size": len(tokenizer), "num_hidden_layers": 1}
    tiny_model(kind, **settings).save_pretrained(tmp_path)
    tokenizer.model_max_length = 10_000
    tokenizer.save_pretrained(tmp_path)
    sides = f"hf:{tmp_path}", f"hf:{tmp_path},mode=sdpa,top_k=2"

    short = logitdiff.compare(*sides, input_ids=random_tokens(200), precision="fp32")
    assert short.passed and length in str(short) and "long_prompt=True" in " ".join(str(short).split()), short
    long = logitdiff.compare(*sides, long_prompt=True, precision="fp32")
    assert long.passed and "long_prompt" not in str(long), long


def test_a_lost_window_shows_only_with_the_long_prompt(tmp_path):
    tokenizer = small_tokenizer()
    for window in (1400, None):
        model = tiny_model("mistral", sliding_window=window, vocab_size=len(tokenizer), num_hidden_layers=1)
        model.save_pretrained(tmp_path / str(window))
    tokenizer.save_pretrained(tmp_path / "1400")
    logitdiff.record(f"hf:{tmp_path}/1400,top_k=2", tmp_path / "run.jsonl", long_prompt=True)
    report = logitdiff.compare(f"hf:{tmp_path}/None", tmp_path / "run.jsonl", precision="fp32")
    assert report.verdict == "diverged" and 1400 <= report.findings[0]["first_position"] < 1410, report


def test_the_long_prompt_is_refused_where_a_run_brings_its_own_tokens(tiny_llama):
    with pytest.raises(logitdiff.InputError, match="Leave out long_prompt=True"):
        logitdiff.compare(
            f"hf:{tiny_llama}", random_logits(1, 9, VOCABULARY), input_ids=random_tokens(9), long_prompt=True
        )


def test_a_custom_type_runs_as_the_class_that_it_names(tmp_path):
    model, ids = tiny_model("mixtral"), torch.tensor(random_tokens(80))
    model.save_pretrained(tmp_path)
    own_code = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    config = json.loads((tmp_path / "config.json").read_text()) | {"model_type": "renamed", "auto_map": own_code}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit('the code of the repository has run')")
    with torch.no_grad():
        report = logitdiff.compare(f"hf:{tmp_path}", model(ids).logits, input_ids=ids, precision="fp32")
    assert report.passed and "transformers' own MixtralForCausalLM" in " ".join(fields_of(report)["notes"]), report
