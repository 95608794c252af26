"""Worse never passes: once a fault in an RL batch is stopped, so is every larger or more frequent one of its kind."""

from __future__ import annotations

from itertools import product

import numpy as np
import pytest

import logitdiff
from policies import at, batch, log_softmax

SHAPE = (48, 128)
SEQUENCE, POSITION = np.indices(SHAPE)
SHARES = [0.0005, 0.002, 0.01, 0.04, 0.15, 0.5]


def judge(sides, **options):
    return logitdiff.rollouts(**sides, **{"mask": np.ones(SHAPE)} | options)


def struck(seed, share):
    """A larger share includes the tokens of a smaller one."""
    return np.random.default_rng(seed).random(SHAPE) < share


def assert_worse_never_passes(passes):
    """`passes` has a key for each combination of a fault's measures."""
    for milder, worse in product(passes, repeat=2):
        if all(low <= high for low, high in zip(milder, worse, strict=True)):
            assert passes[milder] or not passes[worse], f"{worse} passes, and {milder} does not"
    assert not passes[max(passes)]


@pytest.fixture(params=["alone", "with a baseline"])
def baseline(request):
    return None if request.param == "alone" else judge(batch(SHAPE, seed=99))


@pytest.mark.parametrize("side", ["trainer", "sampler"])
@pytest.mark.parametrize("seed", range(3))
def test_wrong_tokens(side, seed, baseline):
    sides, passes = batch(SHAPE, seed), {}
    for share, nats in product(SHARES, [1.5, 3, 4.5, 8, 20, 60]):
        lowered = sides[side] - nats * struck(seed, share)
        passes[share, nats] = judge(sides | {side: lowered}, baseline=baseline).passed
    assert_worse_never_passes(passes)
    assert not passes[0.002, 8] and not passes[0.01, 4.5]


@pytest.mark.parametrize("side", ["trainer", "sampler"])
@pytest.mark.parametrize("share", SHARES[1:])
def test_zeros_that_stand_for_missing_values(side, share, baseline):
    sides = batch(SHAPE)
    report = judge(sides | {side: np.where(struck(0, share), 0, sides[side])}, baseline=baseline)
    assert report.verdict == "diverged", report


def test_an_appended_eos_is_named():
    sides = batch(SHAPE)
    sides["sampler"][5, -1], sides["trainer"][5, -1] = 0, -2
    finding = judge(sides).findings[0]
    assert [finding[key] for key in ("pattern", "side", "sequences", "positions")] == [
        "isolated",
        "sampler",
        [5],
        [127],
    ]


def test_the_first_tokens_of_later_turns(baseline):
    second_turn = 20 + 2 * SEQUENCE
    mask = (second_turn - 5 > POSITION) | (second_turn <= POSITION)
    sides, passes = batch(SHAPE), {}
    for nats in [0, 0.1, 0.5, 1, 3, 10]:
        lowered = sides["trainer"] - nats * (second_turn == POSITION)
        passes[nats,] = judge(sides | {"trainer": lowered}, mask=mask, baseline=baseline).passed
    assert_worse_never_passes(passes)
    assert passes[0,] and not passes[0.5,]


def test_an_error_that_fades(baseline):
    reports = {}
    for start in [0, 0.1, 0.3, 1, 3]:
        reports[start,] = judge(batch(SHAPE, noise=0.04 + start / (1 + POSITION / 4)), baseline=baseline)
    assert_worse_never_passes({start: report.passed for start, report in reports.items()})
    assert reports[0,].passed and "fading" in [finding["pattern"] for finding in reports[1,].findings], reports[1,]


@pytest.mark.parametrize("seed", range(3))
def test_more_and_more_wrong_sequences(seed, baseline):
    passes = {}
    for wrong, noise in product([3, 12, 24, 40], [0.06, 0.12, 0.2, 0.5]):
        sides = batch(SHAPE, seed, noise=np.where(wrong > SEQUENCE, noise, 0.03))
        passes[wrong, noise] = judge(sides, baseline=baseline).passed
    assert_worse_never_passes(passes)
    assert not passes[24, 0.2]


def test_a_shift_that_differs_by_sequence():
    sides = batch(SHAPE)
    shifted = np.stack([np.roll(row, number % 20) for number, row in enumerate(sides["trainer"])])
    finding = judge(sides | {"trainer": shifted}).findings[0]
    assert (finding["pattern"], finding["sequences"][:3]) == ("shifted", [1, 2, 3])


def with_a_penalty(side, penalty, seed=0):
    """Draws from a policy over 200 tokens, whose given side lowers the logits of those that have occurred."""
    random, seen = np.random.default_rng(seed), np.zeros((SHAPE[0], 200), bool)
    columns, rows = {"trainer": [], "sampler": [], "tokens": []}, np.arange(SHAPE[0])
    for _ in range(SHAPE[1]):
        logits = 4 * random.standard_normal(seen.shape) + 2 * seen
        logprobs = {}
        for name in ("trainer", "sampler"):
            own = logits + 0.04 * random.standard_normal(seen.shape) - (penalty * seen if name == side else 0)
            logprobs[name] = own - np.logaddexp.reduce(own, axis=1, keepdims=True)
        tokens = (logprobs["sampler"] + random.gumbel(size=seen.shape)).argmax(1)
        seen[rows, tokens] = True
        columns["tokens"].append(tokens)
        for name, values in logprobs.items():
            columns[name].append(values[rows, tokens])
    return {name: np.stack(column, 1) for name, column in columns.items()}


@pytest.mark.parametrize("side", ["trainer", "sampler"])
def test_a_penalty_is_named_with_its_side(side):
    assert judge(with_a_penalty(side, 0)).passed
    for penalty in [0.1, 0.5, 2]:
        finding = judge(with_a_penalty(side, penalty)).findings[0]
        assert (finding["pattern"], finding["side"]) == ("penalised", side), penalty


@pytest.mark.parametrize(("side", "step"), [("sampler", "logs"), ("trainer", "scores")])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_tokens_logprob_is_named_with_its_side(side, step, seed):
    best = {step: lambda logprobs: np.broadcast_to(logprobs.max(-1, keepdims=True), logprobs.shape)}
    finding = judge(batch(SHAPE, seed, **best)).findings[0]
    assert "likeliest token" in finding["summary"] and finding["side"] == side


@pytest.mark.parametrize("share", [0.15, 0.5])
def test_wrong_tokens_are_not_taken_for_the_best_token(share):
    sides = batch(SHAPE)
    report = judge(sides | {"trainer": sides["trainer"] - 8 * struck(0, share)})
    assert "likeliest token" not in str(report)


@pytest.mark.parametrize("seed", range(4))
def test_sequences_whose_noise_varies_without_a_gap_pass(seed):
    noise = 0.02 * np.random.default_rng(seed).lognormal(0, 0.7, (SHAPE[0], 1))
    assert judge(batch(SHAPE, seed, noise=noise)).passed


def test_half_of_a_few_sequences_are_wrong():
    sides = batch((8, 256), noise=np.repeat([0.015, 0.09], 4)[:, None])
    assert judge(sides, mask=np.ones((8, 256))).verdict == "diverged"


def test_no_tail_excuses_a_stand_in_for_minus_infinity():
    sides = batch(SHAPE, noise=0.02, tail=1)
    assert judge(sides).passed
    sides["trainer"][3, 50] -= 120
    assert judge(sides).verdict == "diverged"


def test_a_far_temperature_is_named_and_a_gross_bug_is_not_taken_for_a_setting():
    def gross(logprobs):
        return log_softmax(0.3 * logprobs + 2 * np.random.default_rng(0).standard_normal(logprobs.shape))

    assert judge(batch(SHAPE, scores=at(3))).findings[0]["pattern"] == "scaled"
    assert judge(batch(SHAPE, scores=gross)).findings[0]["pattern"] == "uniform"


@pytest.mark.parametrize("noises", [[0.03] * 5 + [0.015] + [0.03] * 3, [0.016, 0.021, *np.geomspace(0.021, 0.05, 31)]])
def test_one_quiet_step_does_not_set_the_limit_for_later_ones(noises, tmp_path):
    for step, noise in enumerate(noises):
        np.savez(tmp_path / f"step_{step}.npz", **batch((24, 64), step, noise), mask=np.ones((24, 64)))
    assert logitdiff.rollouts(tmp_path).passed
