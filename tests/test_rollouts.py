"""Verdicts and causes of RL batches. test_dumps.py has the trainers' files."""

from __future__ import annotations

import json

import numpy as np
import pytest

import logitdiff
from policies import at, batch, top_p

SHAPE = (48, 64)
SEQUENCE, POSITION = np.indices(SHAPE)
HEALTHY = {
    "plain": {},
    "greedy": {"greedy": True},
    "heavy tails": {"tail": 2},
    "greedy with heavy tails": {"tail": 2, "greedy": True},
    "a loud mixture of experts": {"noise": 0.09, "tail": 3},
    "raw on both sides": {"draws": lambda rows: top_p(rows, 0.8), "logs": at(1)},
    "a temperature on both sides": {"draws": at(0.6), "scores": at(0.6)},
}


def judge(sides, **options):
    return logitdiff.rollouts(**sides, **{"mask": np.ones_like(sides["trainer"])} | options)


def assert_finding(report, **expected):
    assert report.verdict == "diverged", report
    assert {key: report.findings[0].get(key) for key in expected} == expected, report


@pytest.mark.parametrize("kind", HEALTHY)
def test_healthy_batches_pass(kind):
    for seed, shape in enumerate([(10, 100)] * 20 + [(1, 1000), (250, 4), (100, 1000)]):
        report = judge(batch(shape, seed, **HEALTHY[kind]))
        assert report.verdict == "noise", f"seed {seed}: {report}"


def test_texts_that_differ_in_their_noise_pass():
    noise = 0.03 * np.exp(np.random.default_rng(0).normal(0, 0.5, (400, 1)))
    assert judge(batch((400, 500), noise=noise)).verdict == "noise"


@pytest.mark.parametrize("temperature", [0.6, 0.85, 1.2])
def test_a_temperature_is_named_with_the_side_that_lacks_it(temperature):
    expected = {"pattern": "scaled", "temperature": pytest.approx(temperature, rel=0.06)}
    assert_finding(judge(batch(draws=at(temperature))), side="trainer", **expected)
    assert_finding(judge(batch(draws=at(temperature), logs=at(1), scores=at(temperature))), side="sampler", **expected)


def test_a_truncation_is_named_with_the_mass_that_it_keeps():
    sides = batch(draws=lambda rows: top_p(rows, 0.9))
    kept = np.exp(sides["trainer"] - sides["sampler"]).mean()
    assert_finding(judge(sides), pattern="truncated", side="sampler", mass=pytest.approx(kept, rel=1e-3))


@pytest.mark.parametrize("shift", [1, -1, 2])
def test_a_shift_is_named(shift):
    sides = batch()
    assert_finding(judge(sides | {"trainer": np.roll(sides["trainer"], -shift, 1)}), pattern="shifted", shift=shift)


def loud_where(where):
    return batch(noise=np.where(where, 0.5, 0.04))


def test_the_loud_part_is_found():
    assert_finding(judge(loud_where(SEQUENCE % 16 == 3)), pattern="some-sequences", sequences=[3, 19, 35])
    assert_finding(judge(loud_where(POSITION >= 40)), pattern="onset", first_position=40, axis="response")
    assert_finding(judge(batch(noise=0.03 * np.exp(POSITION / 20))), pattern="position-dependent")
    assert_finding(judge(batch(noise=np.where(POSITION == 32, 1.0, 0.04))), pattern="isolated", positions=[32])


def test_an_onset_is_counted_in_turns_or_from_the_prompt_where_that_fits():
    second_turn = 15 + SEQUENCE % 30
    mask = (second_turn > POSITION) | (second_turn + 4 <= POSITION)
    assert_finding(judge(loud_where(second_turn <= POSITION), mask=mask), pattern="onset", first_turn=1)

    prompts = np.arange(48) % 30
    tokens = [np.zeros(prompt + 64, int) for prompt in prompts]
    report = judge(loud_where(prompts[:, None] + POSITION >= 50), tokens=tokens)
    assert_finding(report, pattern="onset", first_position=50, axis="sequence")


def test_single_tokens_fail_only_beyond_what_experts_cause_and_are_shown_in_context():
    sides = batch()
    sides["trainer"][7, 20] -= 3.5
    assert judge(sides).verdict == "noise"
    sides["trainer"][7, 20] -= 20
    report = judge(sides, tokens=POSITION)
    assert_finding(report, pattern="isolated", sequences=[7], positions=[20])
    assert "12 13 14 15 16 17 18 19 [20]" in str(report)


def test_masked_tokens_never_count():
    sides, mask = batch(), POSITION % 7 != 3
    clean = judge(sides, mask=mask)
    sides["trainer"][~mask] = np.nan
    assert judge(sides, mask=mask).metrics == clean.metrics and clean.passed
    assert_finding(judge(sides), pattern="non-finite", side="trainer", first_position=3)


def test_a_side_that_is_missing_or_of_other_tokens():
    sides = batch()
    assert "never filled in" in judge(sides | {"sampler": 0 * sides["sampler"]}).summary
    partly = sides | {"trainer": np.where(SEQUENCE == 5, 0, sides["trainer"])}
    assert_finding(judge(partly), pattern="some-sequences", side="trainer", sequences=[5])
    assert "nothing to do with each other" in judge(sides | {"trainer": sides["trainer"][::-1]}).summary


def test_size_fails_only_against_a_baseline():
    good, stale, very_stale = (batch(seed=seed, noise=noise) for seed, noise in enumerate([0.04, 0.12, 0.35]))
    baseline = judge(good)
    assert [judge(sides).verdict for sides in (stale, very_stale)] == ["noise", "inconclusive"]
    assert_finding(judge(stale, baseline=baseline), pattern="uniform")
    assert judge(batch(seed=9), baseline=[baseline]).verdict == "noise"
    assert judge(good, precision="fp32").verdict == "inconclusive"


def test_a_tail_that_the_baseline_lacks_fails():
    flips = np.random.default_rng(0).random((100, 200)) < 0.15
    report = judge(batch((100, 200), noise=np.where(flips, 0.5, 0.035)), baseline=judge(batch((100, 200), seed=1)))
    assert "large errors are more frequent" in report.summary


def test_a_baseline_with_a_fault_excuses_nothing():
    stale = batch(noise=0.35)
    assert judge(stale, baseline=judge(batch(seed=1, noise=0.35))).verdict == "inconclusive"
    assert judge(batch(), baseline=judge(batch(draws=at(0.6)))).verdict == "inconclusive"


def test_thin_evidence_is_inconclusive():
    sides = batch()
    assert judge(sides, mask=np.zeros(SHAPE)).verdict == "inconclusive"
    assert judge(batch((2, 10))).verdict == "inconclusive"
    assert judge(sides | {"trainer": sides["sampler"]}).verdict == "identical"


def test_the_metrics_are_the_trainers_own():
    sides, mask = batch(noise=0.3), POSITION < 50
    trainer, sampler = (sides[side].astype(float)[:, :50] for side in ("trainer", "sampler"))
    d = trainer - sampler
    expected = {
        "positions": d.size,
        "k3": np.mean(np.exp(d) - 1 - d),
        "token_mult_prob_error": np.exp(abs(d)).mean(),
        "rollout_probs_diff_mean": abs(np.exp(trainer) - np.exp(sampler)).mean(),
        "mean_abs_diff": abs(d).mean(),
        "effective_sample_size": np.exp(d).mean() ** 2 / np.exp(2 * d).mean(),
        "clipped_tokens": np.mean(abs(d) > np.log(2)),
        "clipped_sequences": np.mean(abs(d.sum(1)) > np.log(2)),
    }
    metrics = judge(sides, mask=mask).metrics
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, rel=1e-6)
    assert all(isinstance(value, int | float) for value in metrics.values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sides: {"sampler": sides["sampler"][:, 1:]}, '"sampler" has 63 values, but "trainer" has 64'),
        (lambda sides: {"mask": np.ones((3, 64))}, '"mask" has 3 sequences'),
        (lambda sides: {"trainer": np.exp(sides["trainer"])}, "no logprob has"),
        (lambda sides: {"sampler": None}, "a side is missing"),
        (lambda sides: {"baseline": 0.001}, "neither a report nor a path"),
    ],
)
def test_bad_input_is_refused(change, message):
    sides = batch()
    with pytest.raises(logitdiff.InputError, match=message):
        logitdiff.rollouts(**sides | change(sides))


@pytest.mark.parametrize(
    ("how", "pattern"),
    [({"draws": lambda rows: top_p(rows, 0.9)}, "truncated"), ({"draws": at(0.7)}, "scaled"), ({"greedy": True}, None)],
)
def test_compare_tests_generated_tokens_in_the_same_way(how, pattern, tmp_path):
    for side, rows in batch(**how).items():
        lines = (
            {"tokens": [*range(number, number + 65)], "logprobs": [None, *row], "generated_from": 1}
            for number, row in enumerate(rows.tolist())
        )
        (tmp_path / side).write_text("\n".join(map(json.dumps, lines)))
    report = logitdiff.compare(tmp_path / "trainer", tmp_path / "sampler", precision="bf16")
    assert [finding["pattern"] for finding in report.findings] == ([pattern] if pattern else []), report
    assert report.passed == (pattern is None)
