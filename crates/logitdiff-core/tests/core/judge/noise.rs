use logitdiff_core::{Options, Precision, compare};

use super::simulation::*;

/// Independent in every run, with a power-law tail, as routing flips give.
fn heavy_tailed(reference: &Logits, seed: u64) -> Logits {
    reference.plus(seed, |_, _, random| {
        0.6 * BF16_NOISE * (0.2 * random.normal()).exp() * random.uniform().powf(-1.0 / 3.0)
    })
}

fn assert_heavy_tails_pass(lengths: &[usize], seeds: u64) {
    for seed in 0..seeds {
        let reference = Logits::new(seed, lengths, 32);
        let (baseline, candidate) = (
            heavy_tailed(&reference, 2 * seed + 50),
            heavy_tailed(&reference, 2 * seed + 51),
        );
        assert_verdict(
            &compare(
                &reference.run(),
                &candidate.run(),
                &[baseline.run()],
                &at(Precision::Bf16),
            )
            .unwrap(),
            "noise",
        );
    }
}

#[test]
fn heavy_tails_pass_at_16_positions() {
    assert_heavy_tails_pass(&[16], 40);
}

#[test]
fn heavy_tails_pass_at_1_000_positions() {
    assert_heavy_tails_pass(&[250; 4], 20);
}

#[test]
fn heavy_tails_pass_at_100_000_positions() {
    assert_heavy_tails_pass(&[2000; 50], 1);
}

#[test]
fn noise_that_wanders_within_a_sequence_passes() {
    for seed in 0..10 {
        let reference = Logits::new(seed, &[300; 3], 64);
        let [baseline, candidate] = [0, 1].map(|side| {
            let mut level = 0.0;
            reference.plus(2 * seed + side, |_, _, random| {
                level = 0.9 * level + 0.15 * random.normal();
                BF16_NOISE * level.exp()
            })
        });
        assert_verdict(
            &compare(
                &reference.run(),
                &candidate.run(),
                &[baseline.run()],
                &at(Precision::Bf16),
            )
            .unwrap(),
            "noise",
        );
    }
}

#[test]
fn ordinary_noise_passes_with_and_without_a_baseline() {
    for (seed, precision) in [(1, Precision::Bf16), (2, Precision::Bf16), (3, Precision::Fp32)] {
        let trial = Trial::new(seed, precision);
        assert_verdict(&trial.judge(&trial.correct), "noise");
        let alone = trial.judge_alone(&trial.correct);
        assert_verdict(&alone, "noise");
        assert!(text(&alone).contains("The noise floor is assumed"));
    }
}

#[test]
fn equal_runs_are_identical() {
    let trial = Trial::bf16();
    assert_verdict(&trial.judge(&trial.reference), "identical");
    assert_verdict(&trial.judge_alone(&trial.reference), "identical");
}

#[test]
fn a_loud_first_token_needs_no_flag() {
    let trial = Trial::bf16();
    let loud = |run: &Logits, seed| {
        run.plus(
            seed,
            |_, position, _| if position == 0 { 20.0 * BF16_NOISE } else { 0.0 },
        )
    };
    let candidate = loud(&trial.correct, 1);
    assert_verdict(&trial.judge_alone(&candidate), "noise");
    assert_verdict(
        &Trial {
            baseline: loud(&trial.baseline, 2),
            ..trial
        }
        .judge(&candidate),
        "noise",
    );
}

#[test]
fn a_baseline_equal_to_the_reference_gives_way_to_the_assumed_floor() {
    let trial = Trial::bf16();
    let trial = Trial {
        baseline: trial.reference.clone(),
        ..trial
    };
    let report = trial.judge(&trial.correct);
    assert_verdict(&report, "noise");
    assert!(text(&report).contains("too close to the reference"));
}

#[test]
fn an_identical_start_does_not_make_noise_an_onset() {
    let trial = Trial::bf16();
    let candidate = trial.correct.with(|sequence, position, row| {
        if position < 64 {
            row.clone_from(&trial.reference.rows[sequence][position]);
        }
    });
    assert_verdict(&trial.judge(&candidate), "noise");
    assert_verdict(&trial.judge_alone(&candidate), "noise");
}

#[test]
fn a_coarser_precision_is_named_where_it_would_explain_the_error() {
    let trial = Trial::new(1, Precision::Fp32);
    let report = trial.judge(&trial.reference.noisy(9, 0.002));
    assert_verdict(&report, "diverged");
    assert!(text(&report).contains("fp16 arithmetic would explain the error"));
}

#[test]
fn a_coarse_baseline_does_not_get_the_room_of_fp32() {
    let trial = Trial::bf16();
    assert_verdict(
        &trial.judge_with(&trial.reference.noisy(9, 3.0 * BF16_NOISE), &at(Precision::Fp32)),
        "diverged",
    );
}

#[test]
fn coarse_storage_excuses_its_own_rounding_and_no_more() {
    let trial = Trial::new(1, Precision::Fp32);
    let stored = |run: &Logits| run.map(|value| half::bf16::from_f32(value).to_f32());
    for judge in [Trial::judge, Trial::judge_alone] {
        assert_verdict(&judge(&trial, &stored(&trial.correct)), "noise");
        assert_verdict(&judge(&trial, &stored(&trial.reference.noisy(9, 0.015))), "diverged");
    }
}

#[test]
fn the_band_between_is_inconclusive_without_a_baseline() {
    let trial = Trial::bf16();
    assert_verdict(&trial.judge_alone(&trial.reference.noisy(9, 0.2)), "inconclusive");
}

#[test]
fn what_looks_like_a_routing_flip_in_fp32_is_not_called_a_bug() {
    let trial = Trial::new(1, Precision::Fp32);
    let candidate = trial
        .correct
        .plus(3, |sequence, position, _| match (sequence, position) {
            (1, 40) => 0.15,
            (1, 41..) => 0.002,
            _ => 0.0,
        });
    let report = trial.judge(&candidate);
    assert_verdict(&report, "inconclusive");
    assert!(report.summary().contains("routing flip"));
}

#[test]
fn a_reference_that_both_others_disagree_with_is_suspected() {
    let trial = Trial::new(1, Precision::Fp32);
    let trial = Trial {
        reference: trial.reference.noisy(7, 0.3),
        ..trial
    };
    let report = trial.judge(&trial.correct);
    assert_verdict(&report, "inconclusive");
    assert!(text(&report).contains("Suspect the reference"));
}

#[test]
fn a_quiet_baseline_is_never_replaced_by_a_lenient_floor() {
    let reference = Logits::usual(1);
    let trial = Trial {
        baseline: reference.noisy(1, 1e-4),
        correct: reference.noisy(2, 1e-2),
        reference,
        precision: Precision::Bf16,
    };
    assert_verdict(&trial.judge_with(&trial.correct, &Options::default()), "diverged");
    assert_verdict(&trial.judge(&trial.correct), "inconclusive");

    let broken = trial.baseline.map(|_| f32::NAN).run();
    let error = compare(
        &trial.reference.run(),
        &trial.correct.run(),
        &[broken],
        &Options::default(),
    )
    .unwrap_err();
    assert!(error.to_string().contains("A baseline must be correct"));
}

#[test]
fn bursts_in_fp16_are_not_called_a_bug_unless_the_baseline_shows_a_dense_model() {
    let reference = Logits::usual(1);
    let bursts = |seed| {
        reference
            .noisy(seed, 0.006)
            .plus(seed, |_, _, random| if random.uniform() < 0.03 { 0.25 } else { 0.0 })
    };
    let trial = Trial {
        baseline: bursts(1),
        correct: bursts(2),
        reference: reference.clone(),
        precision: Precision::Fp16,
    };
    assert_verdict(&trial.judge(&trial.correct), "noise");
    assert_ne!(trial.judge_alone(&trial.correct).verdict().to_string(), "diverged");
    assert_verdict(
        &Trial {
            baseline: reference.noisy(1, 0.006),
            ..trial
        }
        .judge(&bursts(2)),
        "diverged",
    );
}
