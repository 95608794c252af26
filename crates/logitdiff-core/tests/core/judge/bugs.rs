use logitdiff_core::{Precision, Report};
use serde_json::{Value, json};

use super::simulation::*;

/// The fault is found and named in both precisions, with a baseline and without, and nothing else is claimed.
#[track_caller]
fn assert_found(fault: impl Fn(&Logits) -> Logits, expected: Value) -> Report {
    let mut last = None;
    for trial in [Trial::new(2, Precision::Fp32), Trial::bf16()] {
        let candidate = fault(&trial.correct);
        for report in [trial.judge_alone(&candidate), trial.judge(&candidate)] {
            assert_verdict(&report, "diverged");
            assert_eq!(patterns(&report), [expected["pattern"].as_str().unwrap()], "\n{report}");
            let finding = &json(&report)["findings"][0];
            for (key, value) in expected.as_object().unwrap() {
                match value.as_f64().filter(|_| value.is_f64()) {
                    Some(value) => {
                        assert!(
                            (finding[key].as_f64().unwrap() / value - 1.0).abs() < 0.01,
                            "{key}\n{report}"
                        )
                    }
                    None => assert_eq!(&finding[key], value, "{key}\n{report}"),
                }
            }
            last = Some(report);
        }
    }
    last.unwrap()
}

fn only_where(wrong: impl Fn(usize, usize) -> bool, size: f32) -> impl Fn(&Logits) -> Logits {
    move |run| {
        run.plus(
            8,
            |sequence, position, _| if wrong(sequence, position) { size } else { 0.0 },
        )
    }
}

#[test]
fn non_finite() {
    for value in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let fault = |run: &Logits| {
            run.with(|sequence, position, row| {
                row[77] = if (sequence, position) == (2, 40) {
                    value
                } else {
                    row[77]
                }
            })
        };
        assert_found(
            fault,
            json!({ "pattern": "non-finite", "first_position": 40, "ids": [77, 77] }),
        );
    }
}

#[test]
fn shifted() {
    for shift in [1_i64, -3] {
        let fault = |run: &Logits| {
            run.with(|sequence, position, row| {
                let rows = &run.rows[sequence];
                row.clone_from(&rows[(position as i64 + shift).clamp(0, rows.len() as i64 - 1) as usize]);
            })
        };
        assert_found(fault, json!({ "pattern": "shifted", "shift": shift }));
    }
}

#[test]
fn sequences_swapped() {
    let fault = |run: &Logits| {
        let mut swapped = run.clone();
        swapped.rows.swap(0, 1);
        swapped
    };
    assert_found(fault, json!({ "pattern": "sequences-swapped", "sequences": [0, 1] }));
}

#[test]
fn scaled() {
    for temperature in [0.7, 1.05] {
        assert_found(
            |run| run.map(|value| value / temperature),
            json!({ "pattern": "scaled", "temperature": temperature }),
        );
    }
}

#[test]
fn softcapped_on_either_side_and_as_logprobs() {
    let capped = |run: &Logits| run.map(|value| 30.0 * (value / 30.0).tanh());
    assert_found(capped, json!({ "pattern": "softcapped", "cap": 30.0 }));
    assert_found(
        |run| capped(run).with(|_, _, row| *row = log_softmax(row)),
        json!({ "pattern": "softcapped", "cap": 30.0 }),
    );

    let trial = Trial::bf16();
    let trial = Trial {
        reference: capped(&trial.reference),
        baseline: capped(&trial.baseline),
        ..trial
    };
    assert!(
        trial
            .judge(&trial.correct)
            .summary()
            .starts_with("only the reference caps its logits")
    );
}

#[test]
fn vocabulary_range() {
    let lost_shard = |run: &Logits| run.with(|_, _, row| row[128..256].fill(0.0));
    let report = assert_found(lost_shard, json!({ "pattern": "vocabulary-range", "ids": [128, 255] }));
    assert!(text(&report).contains("shard 1 of 4"));
    assert_found(
        |run| run.with(|_, _, row| row[300] -= 5.0),
        json!({ "pattern": "vocabulary-range", "ids": [300, 300] }),
    );
}

#[test]
fn isolated_at_the_edges_of_chunks() {
    let report = assert_found(
        only_where(|_, position| position % 32 == 31, 3.0),
        json!({ "pattern": "isolated", "first_position": 31, "period": 32 }),
    );
    assert!(text(&report).contains("chunks or cache blocks of 32"));
}

#[test]
fn onset() {
    let report = assert_found(
        only_where(|_, position| position >= 64, 1.0),
        json!({ "pattern": "onset", "first_position": 64 }),
    );
    assert!(text(&report).contains("cache block of 64 tokens"));
}

#[test]
fn onset_where_generation_starts() {
    let trial = Trial::bf16();
    let starts = [30, 70, 50, 20];
    let mut candidate =
        only_where(|sequence, position| sequence < 2 && position >= starts[sequence], 1.0)(&trial.correct).run();
    candidate
        .sequences
        .iter_mut()
        .zip(starts)
        .for_each(|(sequence, start)| sequence.generated_from = Some(start));
    let report = logitdiff_core::compare(
        &trial.reference.run(),
        &candidate,
        &[trial.baseline.run()],
        &at(trial.precision),
    )
    .unwrap();
    assert_eq!(json(&report)["findings"][0]["first_position"], 30);
    assert!(text(&report).contains("the decode path"), "{report}");
}

#[test]
fn some_sequences() {
    let report = assert_found(
        only_where(|sequence, _| sequence >= 2, 1.0),
        json!({ "pattern": "some-sequences", "sequences": [2, 3] }),
    );
    assert!(text(&report).contains("They are the shorter ones"));
}

#[test]
fn position_dependent() {
    assert_found(
        |run| run.plus(8, |_, position, _| 0.12 * (position as f32).sqrt()),
        json!({ "pattern": "position-dependent" }),
    );
}

#[test]
fn a_faint_rise_is_caught_by_its_shape() {
    let trial = Trial::bf16();
    let report = trial.judge(
        &trial
            .correct
            .plus(8, |_, position, _| 1.2 * BF16_NOISE * position as f32 / 128.0),
    );
    assert!(json(&report)["opinion"]["ratio"].as_f64() < Some(1.25));
    assert_eq!(patterns(&report), ["position-dependent"], "{report}");
}

#[test]
fn uniform() {
    assert_found(only_where(|_, _| true, 0.8), json!({ "pattern": "uniform" }));
}

#[test]
fn two_faults_are_both_named() {
    let trial = Trial::bf16();
    let onset = only_where(|_, position| position >= 100, 1.0)(&trial.correct);
    assert_eq!(
        patterns(&trial.judge(&onset.map(|value| value / 0.8))),
        ["scaled", "onset"]
    );
    let with_nan = onset.with(|_, position, row| row[3] = if position == 5 { f32::NAN } else { row[3] });
    assert_eq!(patterns(&trial.judge(&with_nan)), ["non-finite", "onset"]);
}

#[test]
fn logits_of_zero_are_not_called_scaled() {
    let trial = Trial::bf16();
    assert_eq!(patterns(&trial.judge(&trial.correct.map(|_| 0.0))), ["uniform"]);
}

#[test]
fn an_onset_near_the_end() {
    assert_found(
        only_where(|_, position| position >= 120, 1.5),
        json!({ "pattern": "onset", "first_position": 120 }),
    );
}

/// Rows that match exactly are as clean as fp32, so no coarser precision is inferred to excuse the others.
#[test]
fn a_fault_in_an_exact_copy_is_named_in_fp32_and_never_passes() {
    let reference = Logits::usual(3);
    let faults = [
        (
            reference.with(|sequence, position, row| row[9] += f32::from((sequence, position) == (1, 7))),
            "isolated",
        ),
        (
            only_where(|sequence, _| sequence == 1, 0.1)(&reference),
            "some-sequences",
        ),
        (reference.map(|value| 50.0 * (value / 50.0).tanh()), "softcapped"),
        (reference.map(|value| 1.01 * value), "scaled"),
    ];
    for (candidate, pattern) in faults {
        let judge = |flags| logitdiff_core::compare(&reference.run(), &candidate.run(), &[], &options(flags)).unwrap();
        assert_eq!(patterns(&judge(json!({ "precision": "fp32" }))), [pattern]);
        assert!(!judge(json!({})).verdict().passes(), "{pattern}");
    }
}

#[test]
fn a_few_loud_rows_never_pass_without_a_baseline() {
    let trial = Trial::bf16();
    for rows in 1..6 {
        let fault = only_where(
            |sequence, position| sequence == 0 && (40..40 + rows).contains(&position),
            1.4,
        );
        assert!(
            !trial.judge_alone(&fault(&trial.correct)).verdict().passes(),
            "{rows} rows"
        );
    }
}

#[test]
fn a_hard_clip_is_not_called_a_cap() {
    let trial = Trial::bf16();
    assert_eq!(
        patterns(&trial.judge(&trial.correct.map(|value| value.clamp(-5.0, 5.0)))),
        ["uniform"]
    );
}

#[test]
fn finite_masks_do_not_raise_the_floor() {
    let masked = |run: &Logits| run.with(|_, _, row| row[..10].fill(-1000.0));
    let trial = Trial::bf16();
    let trial = Trial {
        reference: masked(&trial.reference),
        ..trial
    };
    assert_verdict(
        &trial.judge_alone(&masked(&only_where(|_, _| true, 1.0)(&trial.correct))),
        "diverged",
    );
}

#[test]
fn probabilities_are_named_and_not_called_scaled() {
    let trial = Trial::bf16();
    let report = trial.judge(&trial.correct.with(|_, _, row| *row = log_softmax(row)).map(f32::exp));
    assert_eq!(patterns(&report), ["uniform"]);
    assert!(text(&report).contains("look like probabilities"));
}
