"""Tensors that are not whole rows of logits, as torch saves them, and what Python users are told."""

from __future__ import annotations

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import logitdiff
from support import ROOT

REFERENCE, BASELINE, CORRECT, BUG = (
    ROOT / f"example/{name}.safetensors" for name in ("reference", "baseline", "correct", "bug")
)


def top_tensors(path, values="topk_logprobs", ids="topk_ids"):
    run = load_file(path)
    best = (run["logits"].float() if "logits" in values else run["logits"].float().log_softmax(-1)).topk(20)
    return {values: best.values, ids: best.indices, "input_ids": run["input_ids"]}


@pytest.mark.parametrize("names", [("topk_logprobs", "topk_ids"), ("top_k_logits", "top_k_indices")])
def test_top_tokens_as_tensors(names, tmp_path):
    for path, verdict in ((CORRECT, "noise"), (BUG, "diverged")):
        save_file(top_tensors(path, *names), tmp_path / "top.safetensors")
        torch.save(top_tensors(path, *names), tmp_path / "top.pt")
        for source in (tmp_path / "top.safetensors", tmp_path / "top.pt", top_tensors(path, *names)):
            assert logitdiff.compare(REFERENCE, source, baseline=BASELINE).verdict == verdict


@pytest.mark.parametrize("ending", ["npy", "pt"])
def test_a_folder_with_a_file_for_each_tensor(ending, tmp_path):
    for path, verdict in ((CORRECT, "noise"), (BUG, "diverged")):
        for name, tensor in top_tensors(path, "topk_values", "topk_indices").items():
            file = tmp_path / f"{name}.{ending}"
            np.save(file, tensor.numpy()) if ending == "npy" else torch.save(tensor, file)
        assert logitdiff.compare(REFERENCE, tmp_path, baseline=BASELINE).verdict == verdict
    save_file(load_file(CORRECT), tmp_path / "whole.safetensors")
    with pytest.raises(logitdiff.InputError, match=r"whole\.safetensors.*a file for each tensor"):
        logitdiff.compare(REFERENCE, tmp_path)


def test_ranks_alone_are_judged_only_by_the_top_n_rule(tmp_path):
    logits, tokens = (load_file(REFERENCE)[name][:1, :20] for name in ("logits", "input_ids"))
    ranks = tmp_path / "model.refpt"
    torch.save({"top5_tokens": logits[0, :-1].topk(5).indices, "reference_tokens": tokens}, ranks)
    right, wrong = ({"logits": values, "input_ids": tokens} for values in (2 * logits, logits.roll(1, 1)))
    assert logitdiff.compare(ranks, right, top_n=5).verdict == "noise"
    assert logitdiff.compare(ranks, wrong, top_n=5).verdict == "diverged"
    without_rule = logitdiff.compare(ranks, right)
    assert without_rule.verdict == "inconclusive" and "top_n=5" in str(without_rule)
    assert "largest difference" not in str(without_rule)
    for options in ({"atol": 1.0}, {"baseline": ranks}):
        with pytest.raises(logitdiff.InputError, match="only the ids"):
            logitdiff.compare(ranks, right, **options)


def test_maxtexts_logprobs_of_a_conversation(tmp_path):
    logprobs = np.linspace(-9, -1, 40).tolist()
    for name, values in (("golden", logprobs), ("shifted", logprobs[::-1])):
        line = {"tokens": list(range(41)), "attention_mask": [1] * 41, "token_log_probs": values}
        (tmp_path / name).write_text(json.dumps(line))
    assert logitdiff.compare(tmp_path / "golden", tmp_path / "golden").metrics["positions"] == 40
    assert logitdiff.compare(tmp_path / "golden", tmp_path / "shifted").verdict == "diverged"


def test_top_tensors_must_fit_each_other(tmp_path):
    tensors = top_tensors(CORRECT)
    torch.save(tensors | {"topk_ids": tensors["topk_ids"][..., :5]}, tmp_path / "top.pt")
    with pytest.raises(logitdiff.InputError, match="Save both as"):
        logitdiff.compare(REFERENCE, tmp_path / "top.pt")


@pytest.mark.parametrize("name", ["embeddings", "last_hidden_state"])
def test_a_constant_counts_in_embeddings_and_in_their_goldens(name, tmp_path):
    vectors = torch.randn(2, 16, 384, generator=torch.Generator().manual_seed(0))
    for file, values in (("reference", vectors), ("rounded", vectors.bfloat16()), ("moved", vectors + 1)):
        save_file({name: values}, tmp_path / file)
    logitdiff.pack(tmp_path / "golden", tmp_path / "reference")
    for reference in (tmp_path / "reference", tmp_path / "golden"):
        assert logitdiff.compare(reference, tmp_path / "rounded").verdict == "noise"
        assert logitdiff.compare(reference, tmp_path / "moved", precision="bf16").verdict == "diverged"


def test_a_tensor_of_an_unknown_name_gets_a_note(tmp_path):
    run = load_file(CORRECT)
    save_file(run | {"attn_mask": torch.ones_like(run["input_ids"])}, tmp_path / "run")
    assert 'Ignored "attn_mask"' in str(logitdiff.compare(REFERENCE, tmp_path / "run"))
    assert "Ignored" not in str(logitdiff.compare(REFERENCE, CORRECT))


def test_advice_names_keywords():
    logits = load_file(REFERENCE)["logits"]
    noisy = logits + 0.02 * torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
    for options, advice in (({}, "with precision="), ({"max_kl": 1e-9}, "max_kl=1e-9 fails")):
        text = " ".join(str(logitdiff.compare(logits, noisy, **options)).split())
        assert advice in text and " --" not in text
    with pytest.raises(logitdiff.InputError, match=r"^token_size= is 0"):
        logitdiff.compare(logits, noisy, token_size=0)


def test_a_golden_does_not_replace_a_file_of_its_folder(tmp_path):
    (tmp_path / "0.safetensors").write_bytes(REFERENCE.read_bytes())
    with pytest.raises(logitdiff.InputError, match="would destroy it"):
        logitdiff.pack(tmp_path / "0.safetensors", tmp_path)
