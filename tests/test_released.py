"""Every Python name and report key that a release has offered. The lists may only grow."""

from __future__ import annotations

import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import logitdiff

PARAMETERS = {
    "compare": "reference candidate baseline baselines",
    "assert_parity": "reference candidate baseline baselines",
    "pack": "path reference baseline baselines precision input_ids attention_mask",
    "save": "path run input_ids attention_mask metadata",
    "diagnose": "model candidate precision input_ids attention_mask budget mistakes trust_remote_code checkpoint",
    "weights": "reference candidate",
    "rollouts": "dump trainer sampler mask tokens baseline precision tokenizer",
    "audit": "reply request tokenizer repair",
    "inspect": "path",
    "record": "source output like prompts precision layers mode trust_remote_code",
    "twin": "model output seed",
    "Mistake": "kind description commit value",
}
OPTIONS = """precision atol rtol max_kl clip_logits_epsilon two_tier top_n skip_first_token token_size ignore_token_ids
    accept_kl accept_perplexity experts_per_token layer_map tokenizer input_ids attention_mask prompts
    trust_remote_code checkpoint"""
OTHER_NAMES = "capture compare_shards InputError ParityError Detokenizer TokenEntry Vocabulary Report __version__"
REPORT_MEMBERS = (
    "verdict passed summary metrics findings layers diagnosis checkpoint to_json to_html to_markdown to_junit"
)
REPORT_KEYS = """schema_version verdict summary opinion reference candidate baselines basis floor metrics findings rules
    partings worst notes"""


def test_a_program_that_uses_the_released_names(tiny_llama, tmp_path):
    program = Path(__file__).with_name("released_program.py")
    done = subprocess.run([sys.executable, program, tiny_llama], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("function", PARAMETERS)
def test_functions_keep_their_parameters(function):
    released = PARAMETERS[function].split()
    assert list(inspect.signature(getattr(logitdiff, function)).parameters)[: len(released)] == released


def test_names_options_and_keys():
    assert all(hasattr(logitdiff, name) for name in OTHER_NAMES.split())
    logits = np.random.default_rng(0).normal(size=(8, 300)).astype(np.float32)
    report = logitdiff.compare(logits, logits, **dict.fromkeys(OPTIONS.split()))
    assert all(hasattr(report, member) for member in REPORT_MEMBERS.split())
    assert set(REPORT_KEYS.split()) <= json.loads(report.to_json()).keys()


def test_the_keys_of_rollouts():
    logprobs = -np.random.default_rng(0).exponential(size=(4, 50))
    report = logitdiff.rollouts(trainer=logprobs, sampler=logprobs)
    keys = (
        "schema_version verdict summary dump layout step metrics findings doubts power noise baseline worst steps notes"
    )
    metrics = """positions sequences k3 token_mult_prob_error rollout_probs_diff_mean rollout_probs_diff_max
        mean_abs_diff max_abs_diff mean_diff mean_ratio effective_sample_size clipped_tokens clipped_sequences
        bounded_k3"""
    assert set(keys.split()) <= json.loads(report.to_json()).keys() and set(metrics.split()) <= report.metrics.keys()


def test_the_members_and_keys_of_an_audit():
    audit = logitdiff.audit({"choices": [{"text": "a", "logprobs": {"tokens": ["a"], "token_logprobs": [-1.0]}}]})
    assert isinstance(audit, logitdiff.Audit)
    assert all(hasattr(audit, member) for member in ("verdict", "passed", "findings", "to_json"))
    assert {"schema_version", "verdict", "entries", "findings", "notes"} <= json.loads(audit.to_json()).keys()


def test_the_keys_of_weights(tmp_path):
    np.savez(tmp_path / "weights.npz", matrix=np.eye(4))
    report = logitdiff.weights(tmp_path / "weights.npz", tmp_path / "weights.npz")
    keys = "schema_version verdict summary reference candidate metrics findings doubts conventions formats tensors"
    assert {*keys.split(), "notes"} <= json.loads(report.to_json()).keys()
