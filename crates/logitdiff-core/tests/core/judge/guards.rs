//! Situations that the zoos do not have, each of which one limit is there for.

use logitdiff_core::{Precision, compare};

use super::simulation::*;

#[test]
fn an_offset_of_the_size_of_rounding_is_noise() {
    let trial = Trial::bf16();
    let candidate = with_rows(trial.correct.top(20), |_, _, row| add_to_logprobs(row, 0.008));
    assert_verdict(&trial.judge_runs(&candidate, &trial.baseline), "noise");
}

#[test]
fn fp32_angles_may_grow_noisy_in_a_long_sequence() {
    let reference = Logits::new(1, &[8192], 64);
    let candidate = reference.plus(2, |_, position, _| FP32_NOISE * (1.0 + position as f32 / 64.0));
    let baseline = reference.noisy(3, FP32_NOISE);
    assert_verdict(
        &compare(
            &reference.run(),
            &candidate.run(),
            &[baseline.run()],
            &at(Precision::Fp32),
        )
        .unwrap(),
        "noise",
    );
}

#[test]
fn a_quiet_fp32_baseline_does_not_make_ordinary_noise_a_bug() {
    let trial = Trial::new(1, Precision::Fp32);
    let candidate = trial.reference.noisy(9, 2.5 * FP32_NOISE);
    assert_verdict(
        &trial.judge_runs(&candidate.run(), &trial.reference.noisy(3, 0.1 * FP32_NOISE)),
        "noise",
    );
}

#[test]
fn no_precision_excuses_a_baseline_that_is_unrelated() {
    let trial = Trial::new(1, Precision::Int4);
    let report = trial.judge_runs(&trial.reference.noisy(1, 2.5).run(), &trial.reference.noisy(2, 2.5));
    assert_in_doubt(&report, "would hide almost any bug");
}

#[test]
fn two_logprobs_in_16_bits_earn_no_pass() {
    let reference = Logits::new(1, &[3], 512).map(|value| value / 2.0);
    let report = compare(
        &reference.top(0),
        &reference.noisy(2, BF16_NOISE).top(0),
        &[],
        &at(Precision::Bf16),
    )
    .unwrap();
    assert_in_doubt(&report, "only 2 logprobs could be compared");
}

#[test]
fn a_masked_tail_of_likely_ids_is_no_padding() {
    let mut trial = Trial::bf16();
    for run in [&mut trial.reference, &mut trial.baseline, &mut trial.correct] {
        *run = run.with(|_, _, row| row[500] = 9.0);
    }
    let masked = trial.correct.with(|_, _, row| row[496..].fill(f32::NEG_INFINITY));
    assert_eq!(patterns(&trial.judge(&masked)), ["non-finite"]);
}

#[test]
fn position_0_has_more_room_than_the_others() {
    let trial = Trial::bf16();
    let candidate = trial.correct.plus(
        5,
        |sequence, position, _| if (sequence, position) == (0, 0) { 1.4 } else { 0.0 },
    );
    assert_verdict(&trial.judge(&candidate), "noise");
}

#[test]
fn a_scale_within_a_rounding_step_is_noise_without_a_baseline_too() {
    let trial = Trial::bf16();
    assert_verdict(&trial.judge_alone(&trial.correct.map(|value| value * 1.0105)), "noise");
}

#[test]
fn an_error_that_spares_position_0_is_not_put_down_to_the_baselines_precision() {
    let trial = Trial::bf16();
    let candidate = trial
        .correct
        .or(&trial.reference.noisy(9, FP32_NOISE), |_, position| position > 0);
    assert_in_doubt(
        &trial.judge_with(&candidate, &Default::default()),
        "position 0 matches as in fp32",
    );
}
