//! A pass needs a floor that can be believed, enough positions, and the whole distribution.

use logitdiff_core::internal::{Logprob, PartialRow};
use logitdiff_core::{Precision, compare, pack};
use serde_json::json;

use super::simulation::*;

fn wrong_from_64(run: &Logits) -> Logits {
    run.plus(77, |_, position, _| if position >= 64 { 0.5 } else { 0.0 })
}

#[test]
fn a_constant_counts_in_listed_logprobs() {
    let trial = Trial::bf16();
    for offset in [-5.0, -0.04, 0.04, 5.0] {
        let candidate = with_rows(trial.correct.top(20), |_, _, row| add_to_logprobs(row, offset));
        assert_eq!(
            patterns(&trial.judge_runs(&candidate, &trial.baseline)),
            ["offset"],
            "{offset}"
        );
        let alone = compare(&trial.reference.top(20), &candidate, &[], &at(Precision::Bf16)).unwrap();
        assert_verdict(&alone, "diverged");
    }
}

#[test]
fn renormalised_logprobs_are_named() {
    let mut trial = Trial::bf16();
    for run in [&mut trial.reference, &mut trial.baseline, &mut trial.correct] {
        *run = run.map(|value| value / 2.0);
    }
    let candidate = with_rows(trial.correct.top(5), |_, _, row| renormalise(row));
    assert_eq!(patterns(&trial.judge_runs(&candidate, &trial.baseline)), ["truncated"]);
}

#[test]
fn a_list_of_logits_is_no_offset() {
    let trial = Trial::bf16();
    let candidate = with_rows(trial.correct.top(20), |sequence, position, row| {
        let best_logit = trial.correct.rows[sequence][position][row.top[0].0 as usize];
        add_to_logprobs(row, best_logit - row.top[0].1);
    });
    assert_verdict(&trial.judge_runs(&candidate, &trial.baseline), "noise");
}

#[test]
fn extra_ids_are_padding_only_while_they_hold_nothing() {
    let trial = Trial::bf16();
    let padded = |value: f32| trial.judge(&trial.correct.with(|_, _, row| row.extend([value; 8])));
    for value in [f32::NEG_INFINITY, -20.0] {
        assert_verdict(&padded(value), "noise");
    }
    for value in [30.0, f32::NAN, f32::INFINITY] {
        assert_in_doubt(&padded(value), "ids from 512 on");
    }
}

#[test]
fn a_constant_counts_in_vectors_of_length_one() {
    let vectors = Logits::usual(2).with(|_, _, row| {
        let length = row.iter().map(|value| value * value).sum::<f32>().sqrt();
        row.iter_mut().for_each(|value| *value /= length);
    });
    let report = compare(
        &vectors.run(),
        &vectors.map(|value| value + 0.05).run(),
        &[],
        &at(Precision::Bf16),
    )
    .unwrap();
    assert_verdict(&report, "diverged");
}

#[test]
fn an_unsound_baseline_excuses_nothing() {
    let trial = Trial::bf16();
    let judge = |baseline: &Logits| trial.judge_runs(&trial.correct.run(), baseline);
    let mut other_tokens = trial.baseline.clone();
    other_tokens.tokens[1][70] += 1;
    let with_nan = trial
        .baseline
        .with(|_, position, row| row[3] = if position == 9 { f32::NAN } else { row[3] });
    assert_in_doubt(
        &judge(&other_tokens),
        "the baseline was given other tokens: in sequence 1",
    );
    assert_in_doubt(&judge(&with_nan), "the baseline holds NaN");
    assert_in_doubt(
        &judge(&trial.reference.noisy(3, 20.0 * BF16_NOISE)),
        "which is too large to be noise",
    );
    let shared_bug = trial.judge_runs(&wrong_from_64(&trial.correct).run(), &wrong_from_64(&trial.baseline));
    assert_in_doubt(&shared_bug, "the baseline's error has a pattern");
    let everywhere = |run: &Logits| run.plus(77, |_, _, _| 0.35);
    assert_in_doubt(
        &trial.judge_runs(&everywhere(&trial.correct).run(), &everywhere(&trial.baseline)),
        "shares",
    );

    let folder = tempfile::tempdir().unwrap();
    for baseline in [other_tokens, with_nan] {
        let error = pack(
            &trial.reference.run(),
            &[baseline.run()],
            None,
            folder.path().join("golden"),
        )
        .unwrap_err();
        assert!(
            error.to_string().contains("A baseline must be a correct run"),
            "{error}"
        );
    }
}

#[test]
fn a_baseline_is_held_to_the_candidates_tokens_where_the_reference_names_none() {
    let trial = Trial::bf16();
    let mut reference = trial.reference.run();
    reference
        .sequences
        .iter_mut()
        .for_each(|sequence| sequence.tokens = None);
    let mut baseline = trial.baseline.clone();
    baseline.tokens[0][5] += 1;
    let report = compare(
        &reference,
        &trial.correct.run(),
        &[baseline.run()],
        &at(Precision::Bf16),
    )
    .unwrap();
    assert_in_doubt(&report, "other tokens");
}

#[test]
fn a_baseline_may_not_be_coarser_than_the_precision() {
    let mut trial = Trial::bf16();
    assert_in_doubt(
        &trial.judge_with(&trial.correct, &at(Precision::Fp32)),
        "what fp32 usually gives",
    );
    trial.baseline = trial.baseline.in_bf16();
    assert_in_doubt(
        &trial.judge_with(&trial.correct, &at(Precision::Fp16)),
        "the baseline is coarser than fp16",
    );
}

#[test]
fn every_sequence_must_be_covered() {
    let trial = Trial::bf16();
    assert_in_doubt(
        &trial.judge(&trial.correct.cut(3, 2)),
        "only 2 of about 47 positions of sequence 3",
    );
    assert_verdict(&trial.judge(&trial.correct.cut(3, 40)), "noise");
    let first_rows = (0..4).fold(trial.correct.clone(), |run, sequence| run.cut(sequence, 1));
    assert_in_doubt(&trial.judge(&first_rows), "only 1 of about 127");
    let on_purpose = trial.judge_with(&trial.correct, &options(json!({ "token_size": 1 })));
    assert_in_doubt(&on_purpose, "only position 0");

    let mut generation = trial.reference.run();
    generation.sequences[0].generated_from = Some(20);
    let stopped_at = |length| {
        compare(
            &generation,
            &trial.correct.cut(0, length).run(),
            &[],
            &at(Precision::Bf16),
        )
        .unwrap()
    };
    assert_verdict(&stopped_at(100), "noise");
    assert_in_doubt(&stopped_at(22), "only 22 of about 127");
    assert_in_doubt(&stopped_at(2), "only 2 of about 127");
}

#[test]
fn blank_rows_earn_nothing() {
    let zeros = Logits::usual(1).map(|_| 0.0);
    let certain = with_rows(zeros.top(1), |_, _, row| {
        *row = PartialRow {
            actual: Some(Logprob::Exact(0.0)),
            top: vec![(7, 0.0)],
            step: 0.0,
        };
    });
    for run in [zeros.run(), certain] {
        for flags in [json!({}), json!({ "atol": 1.0 })] {
            assert_in_doubt(
                &compare(&run, &run, &[], &options(flags)).unwrap(),
                "cannot show an error",
            );
        }
    }
}

#[test]
fn top_n_checks_every_position_of_given_tokens() {
    let trial = Trial::bf16();
    let top_5 = options(json!({ "top_n": 5 }));
    assert_verdict(&trial.judge_with(&trial.correct, &top_5), "noise");
    let one_wrong = trial.correct.with(|sequence, position, row| {
        if (sequence, position) == (2, 30) {
            row.rotate_left(100);
        }
    });
    let report = json(&trial.judge_with(&one_wrong, &top_5));
    assert_eq!(
        (&report["verdict"], &report["rules"][0]["worst"]),
        (&json!("diverged"), &json!({ "sequence": 2, "position": 30 }))
    );
}

#[test]
fn no_tolerance_is_met_without_a_shared_token() {
    let reference = with_rows(Logits::usual(1).top(5), |_, _, row| row.actual = None);
    let other_ids = with_rows(reference.clone(), |_, _, row| {
        row.top.iter_mut().for_each(|(id, _)| *id += 1000)
    });
    assert_verdict(
        &compare(&reference, &other_ids, &[], &options(json!({ "atol": 100.0 }))).unwrap(),
        "diverged",
    );
}

#[test]
fn of_an_appended_file_the_newest_run_is_judged() {
    let trial = Trial::bf16();
    let appended = |old: &Logits, new: &Logits| {
        let mut run = old.run();
        run.sequences.extend(new.run().sequences);
        trial.judge_runs(&run, &trial.baseline)
    };
    let wrong = wrong_from_64(&trial.correct);
    assert_verdict(&appended(&trial.correct, &wrong), "diverged");
    let mended = appended(&wrong, &trial.correct);
    assert_verdict(&mended, "noise");
    assert!(text(&mended).contains("The last one was compared"));
}

#[test]
fn a_report_gives_one_next_step() {
    let trial = Trial::bf16();
    let two_faults = trial.judge(&wrong_from_64(&trial.correct).map(|value| value * 1.5));
    assert_eq!(patterns(&two_faults).len(), 2);
    assert_eq!(text(&two_faults).matches("Look at").count(), 1);
    assert!(!text(&trial.judge(&trial.reference.noisy(9, 0.6))).contains("--accept-kl"));
}
