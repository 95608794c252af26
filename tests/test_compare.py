"""`compare`, `assert_parity` and `pack` on what users hold in memory."""

from __future__ import annotations

import html
import json
import pickle
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import command
import logitdiff
from skips import NO_GPU
from support import random_logits, random_tokens, tiny_model, with_noise

REFERENCE = random_logits(2, 24, 500)
BASELINE, CORRECT = with_noise(REFERENCE, 1), with_noise(REFERENCE, 2)
IDS = np.array(random_tokens(24, 24))
LEFT_MASK = np.array([[1] * 24, [0] * 9 + [1] * 15])


def compare(candidate, **options) -> logitdiff.Report:
    return logitdiff.compare(REFERENCE, candidate, baseline=BASELINE, **options)


def test_noise_passes_and_a_bug_raises_its_report():
    assert logitdiff.assert_parity(REFERENCE, CORRECT, baseline=BASELINE).verdict == "noise"
    with pytest.raises(AssertionError) as raised:
        logitdiff.assert_parity(REFERENCE, CORRECT / 0.9, baseline=BASELINE)
    report = raised.value.report
    assert (report.verdict, report.findings[0]["pattern"], bool(report)) == ("diverged", "scaled", False)
    assert str(raised.value) == str(report) == str(pickle.loads(pickle.dumps(raised.value)))
    assert pickle.loads(pickle.dumps(raised.value)).report.to_json() == report.to_json()
    assert str(report).startswith("DIVERGED")


def test_inconclusive_raises_too():
    with pytest.raises(logitdiff.ParityError, match="INCONCLUSIVE"):
        logitdiff.assert_parity(
            {"logits": REFERENCE, "input_ids": IDS}, {"logits": REFERENCE[:1], "input_ids": IDS[:1]}
        )


def test_metrics_agree_with_torch():
    p, q = (torch.from_numpy(logits).double().log_softmax(-1) for logits in (REFERENCE, CORRECT))
    metrics = compare(CORRECT).metrics
    assert metrics["kl"]["mean"] == pytest.approx((p.exp() * (p - q)).sum(-1).mean().item(), rel=1e-4)
    assert metrics["max_abs_diff"] == pytest.approx(np.abs(REFERENCE - CORRECT).max())


# Values that every float type holds exactly.
EXACT = np.round(8 * REFERENCE) / 8
FORMS = {
    "numpy f64": lambda: EXACT.astype(np.float64),
    "numpy f16, Fortran order": lambda: np.asfortranarray(EXACT, np.float16),
    "numpy big-endian": lambda: EXACT.astype(">f4"),
    "numpy reversed": lambda: EXACT[:, ::-1, ::-1].copy()[:, ::-1, ::-1],
    "numpy unaligned": lambda: np.frombuffer(b"x" + EXACT.tobytes(), np.float32, offset=1).reshape(EXACT.shape),
    "numpy bf16": lambda: EXACT.astype(jnp.bfloat16),
    "numpy bf16 from np.load": lambda: EXACT.astype(jnp.bfloat16).view("V2"),
    "torch bf16, strided": lambda: torch.from_numpy(EXACT).bfloat16().repeat_interleave(2, -1)[..., ::2],
    "torch with grad": lambda: torch.from_numpy(EXACT).requires_grad_() * 1,
    "jax": lambda: jnp.asarray(EXACT),
    "jax bf16": lambda: jnp.asarray(EXACT, jnp.bfloat16),
    "nested lists": EXACT.tolist,
    "list of sequences": lambda: list(torch.from_numpy(EXACT)),
    "list of batches": lambda: (EXACT[:1], EXACT[1:]),
    "lists of rows": lambda: [list(rows) for rows in torch.from_numpy(EXACT).bfloat16()],
    "dict with more in it": lambda: {"logits": EXACT, "prompt": "text", "loss": None},
    "list of dicts": lambda: [
        {"logits": logits, "tokens": ids.tolist()} for logits, ids in zip(EXACT, IDS, strict=True)
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_values(form):
    report = logitdiff.compare(EXACT, FORMS[form]())
    assert (report.verdict, report.metrics["positions"], report.metrics["sequences"]) == ("identical", 48, 2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason=NO_GPU)
def test_tensors_on_a_gpu():
    assert logitdiff.compare(EXACT, torch.from_numpy(EXACT).bfloat16().cuda()).verdict == "identical"


def test_a_padded_batch_against_sequences_of_different_lengths():
    padded = np.where(LEFT_MASK[..., None], REFERENCE, np.nan)
    report = logitdiff.compare(padded, [REFERENCE[0], REFERENCE[1, 9:]], input_ids=IDS, attention_mask=LEFT_MASK)
    assert (report.verdict, report.metrics["positions"]) == ("identical", 39)
    assert report.metrics["actual_token"]["positions"] == 37


def test_last_token_logits_against_whole_sequences():
    whole = {"logits": REFERENCE, "input_ids": IDS, "attention_mask": LEFT_MASK}
    for last in ({**whole, "logits": REFERENCE[:, -1]}, {"logits": REFERENCE[:, -1], "tokens": [IDS[0], IDS[1, 9:]]}):
        report = logitdiff.compare(whole, last)
        assert (report.verdict, report.metrics["positions"]) == ("identical", 2)


def test_logprobs_of_the_actual_tokens():
    logprobs = torch.from_numpy(REFERENCE).log_softmax(-1)[:, :-1].gather(2, torch.from_numpy(IDS)[:, 1:, None])[..., 0]
    lines = [{"tokens": ids, "logprobs": [None, *row.tolist()]} for ids, row in zip(IDS, logprobs, strict=True)]
    for candidate in (lines, {"logprobs": logprobs}, {"logprobs": list(logprobs)}):
        report = logitdiff.compare(REFERENCE, candidate, input_ids=IDS, precision="fp32")
        assert (report.passed, report.metrics["positions"]) == (True, 46)


def test_outputs_of_transformers_bring_their_layers():
    model, ids = tiny_model("llama"), torch.from_numpy(IDS)
    reference = model(ids, output_hidden_states=True)
    model.model.layers[1].mlp.down_proj.weight.data *= 1.1
    report = logitdiff.compare(reference, model(ids, output_hidden_states=True), precision=torch.float32)
    assert (report.verdict, report.layers["first_divergent"]) == ("diverged", 1)


def test_a_generation_against_a_forward_pass():
    model = tiny_model("llama", eos_token_id=None)
    generated = model.generate(
        torch.from_numpy(IDS), max_new_tokens=12, output_logits=True, return_dict_in_generate=True
    )
    report = logitdiff.compare(model(generated.sequences), generated, input_ids=generated.sequences, precision="fp32")
    assert (report.passed, report.metrics["positions"]) == (True, 24)


def test_paths_lists_of_paths_and_the_command_agree_with_arrays(tmp_path):
    runs = {"reference": REFERENCE, "candidate": CORRECT, "baseline": BASELINE, "a": CORRECT[0], "b": CORRECT[1]}
    for name, logits in runs.items():
        logitdiff.save(tmp_path / name, logits)
    expected = compare(CORRECT).metrics
    assert compare(tmp_path / "candidate").metrics == compare([tmp_path / "a", str(tmp_path / "b")]).metrics == expected
    reference, candidate, baseline = (tmp_path / name for name in ("reference", "candidate", "baseline"))
    assert command.report("compare", reference, candidate, "--baseline", baseline)["metrics"] == expected


def test_a_golden_stands_for_the_reference_and_the_baseline(tmp_path):
    logitdiff.pack(tmp_path / "golden", REFERENCE, baseline=BASELINE, precision="bf16", input_ids=IDS)
    assert logitdiff.compare(tmp_path / "golden", CORRECT).verdict == "noise"
    assert logitdiff.compare(tmp_path / "golden", with_noise(REFERENCE, 2, size=0.09)).verdict == "diverged"


def test_a_golden_never_replaces_its_input(tmp_path):
    logitdiff.save(tmp_path / "run", REFERENCE)
    with pytest.raises(logitdiff.InputError, match="would destroy it"):
        logitdiff.pack(tmp_path / "run", CORRECT, baselines=[str(tmp_path / "run")])
    with pytest.raises(logitdiff.InputError, match="would destroy it"):
        logitdiff.pack(tmp_path / "run", tmp_path / "run#logits")
    assert logitdiff.compare(tmp_path / "run", REFERENCE).metrics["estimated"] == []


def test_options_reach_the_judge():
    louder = with_noise(REFERENCE, 3, size=0.09)
    assert compare(louder).verdict == "diverged"
    assert compare(louder, max_kl=np.float32(0.5), precision=jnp.bfloat16).verdict == "noise"
    assert compare(CORRECT, input_ids=IDS, token_size=5, ignore_token_ids={int(IDS[0, 0])}).metrics["positions"] < 10
    assert len(json.loads(compare(CORRECT, baselines=[louder]).to_json())["baselines"]) == 2


@pytest.mark.parametrize(
    ("candidate", "options", "message"),
    [
        (None, {}, "candidate: it is None"),
        ([], {}, "nothing to compare"),
        ("no such file", {}, "no such file"),
        (CORRECT[:, :0], {}, "empty"),
        (CORRECT.astype(np.complex64), {}, "holds complex64"),
        (torch.empty(2, 24, 500, device="meta"), {}, "cannot be read as an array"),
        (object(), {}, "cannot be read"),
        (torch.nn.Linear(1, 1), {}, "reference: it does not hold the id of every token"),
        ({"scores": CORRECT}, {}, "no logits"),
        ([{"logits": CORRECT[0], "tokens": IDS[0]}, {"logits": CORRECT[1]}], {}, "only one of entries 0 and 1"),
        ({"logits": list(CORRECT), "input_ids": IDS[:1]}, {}, "a list of 2"),
        (CORRECT, {"precision": "fp7"}, "precision: .*not a known precision"),
        (CORRECT, {"atol": "small"}, "atol: invalid type"),
        (CORRECT, {"max_kl": float("nan")}, "max_kl cannot be nan"),
        (CORRECT, {"baselines": BASELINE}, "baselines is not a list"),
    ],
)
def test_bad_input_is_an_error_and_not_a_verdict(candidate, options, message):
    with pytest.raises(logitdiff.InputError, match=message):
        compare(candidate, **options)


def test_a_misspelt_option():
    with pytest.raises(TypeError, match=r"'maxkl'.*max_kl"):
        compare(CORRECT, maxkl=1)


def test_host_arrays_are_not_copied():
    logits = random_logits(4, 16, 20_000).astype(jnp.bfloat16).transpose(1, 0, 2)
    tracemalloc.start()
    verdict = logitdiff.compare(logits, list(logits)).verdict
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdict == "identical"
    assert peak < logits.nbytes / 10


def test_a_notebook_gets_the_page_in_a_frame():
    report = compare(CORRECT)
    frame = report._repr_html_()
    assert frame.count("<") == 2
    assert html.unescape(frame.split('srcdoc="')[1].split('"')[0]) == report.to_html()


def test_a_bare_array_takes_the_other_sides_mask(tmp_path):
    logits = 3 * np.random.default_rng(0).standard_normal((3, 16, 200), dtype=np.float32)
    mask = np.arange(16) >= np.array([[0], [5], [9]])
    np.savez(tmp_path / "masked.npz", logits=logits, attention_mask=mask)
    np.save(tmp_path / "bare.npy", logits)
    np.save(tmp_path / "last.npy", logits[:, -1])

    for pair in (("masked.npz", "bare.npy"), ("bare.npy", "masked.npz")):
        report = logitdiff.compare(*(tmp_path / name for name in pair))
        assert (report.verdict, report.metrics["positions"]) == ("identical", mask.sum())
    report = logitdiff.compare(tmp_path / "masked.npz", tmp_path / "last.npy")
    assert (report.verdict, report.metrics["positions"]) == ("identical", 3)
