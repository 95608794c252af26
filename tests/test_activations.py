"""Activations under any name and of any shape, in files that numpy, torch and safetensors wrote."""

from __future__ import annotations

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import logitdiff
from support import random_logits, with_noise

MASK = np.array([[1] * 12, [1] * 7 + [0] * 5, [0] * 3 + [1] * 9])
WRITERS = {
    "npz": lambda run, path: np.savez(path, **run),
    "pt": lambda run, path: torch.save({name: torch.from_numpy(array) for name, array in run.items()}, path),
    "safetensors": lambda run, path: logitdiff.save(path, run),
}


def runs(shapes, wrong=()):
    """A reference, and an fp32 candidate whose activations called `wrong` are so, as its logits then are."""
    reference = {name: random_logits(*shape, seed=len(name)) for name, shape in shapes.items()}
    reference["logits"] = random_logits(3, 12, 300)
    wrong = {*wrong, "logits"} if wrong else ()
    candidate = {name: with_noise(array, 1, 0.5 if name in wrong else 1e-6) for name, array in reference.items()}
    return [run | {"attention_mask": MASK} for run in (reference, candidate)]


def first_wrong(reference, candidate, **options):
    return logitdiff.compare(reference, candidate, precision="fp32", **options).layers["first_divergent_state"]


@pytest.mark.parametrize("kind", WRITERS)
def test_the_order_of_saving_is_the_order_of_execution(kind, tmp_path):
    shapes = dict.fromkeys(["zither", "oboe", "bassoon"], (3, 12, 16))
    paths = [tmp_path / f"{side}.{kind}" for side in "ab"]
    for run, path in zip(runs(shapes, ["oboe", "bassoon"]), paths, strict=True):
        WRITERS[kind](run, path)
    assert first_wrong(*paths) == "oboe"


def test_sorted_names_give_a_guessed_order(tmp_path):
    names = ["model.layers.10", "model.layers.9.mlp", "model.layers.9.self_attn", "model.norm", "model.embed_tokens"]
    for run, side in zip(runs(dict.fromkeys(names, (3, 12, 16)), names[:4]), "ab", strict=True):
        save_file(run, tmp_path / side)
    report = logitdiff.compare(tmp_path / "a", tmp_path / "b", precision="fp32")
    assert (report.layers["first_divergent_state"], report.layers["first_divergent"]) == (names[2], 9)
    assert "order of the activations from their names" in report.to_json()


@pytest.mark.parametrize(
    ("shape", "padding"),
    [
        ((3, 12, 16), np.s_[1, 7:]),
        ((36, 16), np.s_[19:24]),
        ((12, 3, 16), np.s_[7:, 1]),
        ((3, 4, 12, 16), np.s_[1, :, 7:]),
        ((4, 3, 12, 16), np.s_[:, 1, 7:]),
        ((3, 50, 16), np.s_[:0]),
        ((3, 16), np.s_[:0]),
    ],
)
def test_any_layout_is_compared_without_its_padding(shape, padding):
    reference, candidate = runs({"inner": shape})
    candidate["inner"][padding] = np.nan
    assert logitdiff.compare(reference, candidate, precision="fp32").verdict == "noise"
    assert first_wrong(*runs({"inner": shape}, ["inner"])) == "inner"


def test_a_name_that_only_the_candidate_has_is_not_left_out_in_silence():
    reference, candidate = runs({"inner": (3, 12, 16)}, ["inner"])
    candidate["iner"] = candidate.pop("inner")
    assert "Ignored the candidate's tensor iner" in logitdiff.compare(reference, candidate).to_json()
    assert first_wrong(reference, candidate, layer_map={"inner": "iner"}) == "inner"


def test_a_router_may_give_probabilities_on_one_side():
    reference, candidate = runs({"routers.0": (3, 12, 8)})
    candidate["routers.0"] = torch.from_numpy(candidate["routers.0"]).softmax(-1).numpy()
    assert logitdiff.compare(reference, candidate, precision="fp32", experts_per_token=2).verdict == "noise"


def test_the_cosine_is_numpys_and_other_widths_are_refused():
    left = random_logits(20, 64) + 1
    right = with_noise(left, 1, 2.0)
    cosines = (left * right).sum(1) / np.linalg.norm(left, axis=1) / np.linalg.norm(right, axis=1)
    report = logitdiff.compare({"embeddings": left}, {"embeddings": right})
    assert report.metrics["cosine"] == pytest.approx({"mean": cosines.mean(), "min": cosines.min()}, rel=1e-5)
    with pytest.raises(logitdiff.InputError, match="32 and 64 wide"):
        logitdiff.compare({"embeddings": left}, {"embeddings": right[:, :32]})


def test_batches_of_other_shapes_are_saved_whole(tmp_path):
    batches = [{"stem": random_logits(2, n + 5, 8), "last_hidden_state": random_logits(2, n, 16)} for n in (6, 9)]
    logitdiff.save(tmp_path / "run", batches)
    report = logitdiff.compare(tmp_path / "run", batches)
    assert (report.verdict, report.metrics["positions"], len(report.layers["states"])) == ("identical", 30, 1)


@pytest.mark.parametrize(("part", "message"), [(np.s_[:, :24], "has 24 values"), (np.s_[:5], "has 6 sequences")])
def test_embeddings_of_another_shape_are_never_left_out(part, message):
    states = random_logits(6, 12, 32)
    reference = {"last_hidden_state": states, "embeddings": states.mean(1)}
    with pytest.raises(logitdiff.InputError, match=message):
        logitdiff.compare(reference, reference | {"embeddings": states.mean(1)[part]})
