"""Of millions of logprobs the judge sees a part, and a fault anywhere must be in it."""

from __future__ import annotations

import json
import resource
import subprocess
import sys

import numpy as np
import pytest

import logitdiff

SHAPE = (2000, 1000)


@pytest.fixture(scope="module")
def runs():
    """A reference, a candidate and a baseline. Some sequences are noisier than others, and the tails are heavy."""
    generator = np.random.default_rng(0)
    reference = -generator.exponential(2, SHAPE).astype(np.float32) - 1
    level = 0.02 * np.exp(0.3 * generator.standard_normal((SHAPE[0], 1)))
    others = [reference + (level * generator.standard_t(6, SHAPE)).astype(np.float32) for _ in range(2)]
    return generator.integers(0, 50_000, SHAPE), reference, *others


def judged(runs, spoil=lambda logprobs: None, measured=True, **options):
    ids, reference, candidate, baseline = runs
    candidate = candidate.copy()
    spoil(candidate)
    sides = [{"input_ids": ids, "logprobs": own} for own in (reference, candidate, baseline)]
    return logitdiff.compare(*sides[:2], baseline=sides[2] if measured else None, precision="bf16", **options)


@pytest.mark.parametrize("measured", [True, False])
def test_noise_passes_and_the_figures_are_of_all_tokens(runs, measured):
    report, d = judged(runs, measured=measured), (runs[2] - runs[1])[:, 1:].astype(np.float64)
    assert report.verdict == "noise", report
    assert "were screened" in str(report)
    assert (report.metrics["sequences"], report.metrics["positions"]) == (SHAPE[0], d.size)
    actual = report.metrics["actual_token"]
    assert actual["k3"] == pytest.approx(np.mean(np.expm1(d) - d), rel=1e-5)
    assert actual["mean_exp_abs"] == pytest.approx(np.exp(np.abs(d)).mean(), rel=1e-6)
    assert actual["max_abs_diff"] == pytest.approx(np.abs(d).max(), rel=1e-6)


FAULTS = {
    "one token": (np.s_[500], lambda count: -12.0),
    "not a number": (np.s_[500], lambda count: np.nan),
    "a stretch": (np.s_[300:400], lambda count: np.random.default_rng(1).normal(0, 0.4, count)),
    "a sequence": (np.s_[:], lambda count: np.random.default_rng(1).normal(0, 0.2, count)),
}


@pytest.mark.parametrize("sequence", [1, 1337])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_any_one_sequence_is_found(runs, fault, sequence):
    place, error = FAULTS[fault]

    def spoil(logprobs):
        logprobs[sequence, place] += error(np.size(logprobs[sequence, place]))

    report = judged(runs, spoil)
    assert report.verdict == "diverged", report
    assert json.loads(report.to_json())["worst"][0]["sequence"] == sequence, report


def test_a_rule_is_held_to_every_token_that_is_not_skipped(runs):
    largest = float(np.abs(runs[2] - runs[1])[:, 1:].max())
    assert judged(runs, atol=largest * 1.001, rtol=0).passed
    assert not judged(runs, atol=largest * 0.999, rtol=0).passed

    def spoil(logprobs):
        logprobs[::7, 1] -= 30
        logprobs[1337, 9] -= 2 * largest

    assert not judged(runs, spoil, atol=1.5 * largest, rtol=0, skip_first_token=True).passed


def test_other_tokens_in_one_sequence_do_not_pass(runs):
    ids, reference, candidate, _ = runs
    other = ids.copy()
    other[1337, 600] += 1
    sides = [{"input_ids": ids, "logprobs": reference}, {"input_ids": other, "logprobs": candidate}]
    assert logitdiff.compare(*sides, precision="bf16").verdict == "inconclusive"


def test_more_positions_than_memory_holds_are_refused(tmp_path):
    np.save(tmp_path / "run.npy", np.ones((1000, 3000, 2), np.float16))
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_AS}, (2 << 30, 2 << 30))"
    program = f"{limit}; import sys; from logitdiff.__main__ import main; sys.exit(main())"
    result = subprocess.run(
        [sys.executable, "-c", program, "compare", *[tmp_path / "run.npy"] * 2], capture_output=True
    )
    assert result.returncode == 2
    assert b"3000000 positions, and 2.1 GB of memory" in result.stderr
