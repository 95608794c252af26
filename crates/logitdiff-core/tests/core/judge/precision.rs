//! A guessed precision neither excuses an error nor fails one.

use logitdiff_core::{Options, Precision, Report, Run, compare};

use super::simulation::*;

fn unflagged(reference: &Run, candidate: &Run) -> Report {
    compare(reference, candidate, &[], &Options::default()).unwrap()
}

#[test]
fn stored_values_show_the_precision() {
    let reference = Logits::usual(4);
    let in_fp16 = reference
        .noisy(5, 0.005)
        .map(|value| half::f16::from_f32(value).to_f32());
    let in_bf16 = reference.noisy(5, BF16_NOISE).in_bf16();
    for (candidate, precision) in [
        (reference.noisy(5, FP32_NOISE), "fp32"),
        (in_fp16, "fp16"),
        (in_bf16, "bf16"),
    ] {
        for candidate in [candidate.run(), candidate.top(20)] {
            let report = unflagged(&reference.run(), &candidate);
            assert_verdict(&report, "noise");
            assert!(
                text(&report).contains(&format!("The precision is taken as {precision}")),
                "{report}"
            );
        }
    }
}

#[test]
fn the_error_does_not_choose_the_precision_that_excuses_it() {
    let reference = Logits::usual(4);
    for size in [0.005, BF16_NOISE] {
        let candidate = reference.noisy(5, size);
        for candidate in [candidate.run(), candidate.top(20)] {
            let report = unflagged(&reference.run(), &candidate);
            assert_in_doubt(&report, "too large for fp32");
            assert!(text(&report).contains("with --precision"));
        }
    }
}

#[test]
fn only_what_no_precision_explains_fails_on_a_guess() {
    let trial = Trial::new(1, Precision::Fp32);
    let from_64 = |size| {
        trial
            .correct
            .or(&trial.reference.noisy(9, size), |_, position| position < 64)
            .run()
    };
    assert_in_doubt(
        &unflagged(&trial.reference.run(), &from_64(BF16_NOISE)),
        "part of the run matches as in fp32",
    );
    assert_eq!(
        json(&unflagged(&trial.reference.run(), &from_64(3.0)))["findings"][0]["first_position"],
        64
    );
}

#[test]
fn lone_logprobs_that_are_identical_for_a_stretch_pass() {
    let trial = Trial::bf16();
    let late = |run: &Logits| trial.reference.or(run, |_, position| position < 100).top(0);
    let reference = trial.reference.top(0);
    assert_verdict(&unflagged(&reference, &late(&trial.correct)), "noise");
    for candidate in [trial.correct.top(0), late(&trial.correct)] {
        for baseline in [trial.baseline.top(0), late(&trial.baseline)] {
            assert_verdict(
                &compare(&reference, &candidate, &[baseline], &at(Precision::Bf16)).unwrap(),
                "noise",
            );
        }
    }
}

#[test]
fn a_noisy_model_is_in_doubt_alone_and_passes_with_its_baseline() {
    let mut trial = Trial::bf16();
    let noisy = |seed| trial.reference.noisy(seed, 7.5 * BF16_NOISE);
    (trial.baseline, trial.correct) = (noisy(1), noisy(2));
    assert_in_doubt(&trial.judge_alone(&trial.correct), "but a noisy model could explain");
    assert_verdict(&trial.judge(&trial.correct), "noise");
}

#[test]
fn position_0_of_a_noisy_model_is_in_doubt_at_worst() {
    let trial = Trial::bf16();
    let candidate = trial
        .reference
        .noisy(1, 6.0 * BF16_NOISE)
        .plus(2, |_, position, _| if position == 0 { 7.0 } else { 0.0 });
    assert_verdict(&trial.judge_alone(&candidate), "inconclusive");
}
