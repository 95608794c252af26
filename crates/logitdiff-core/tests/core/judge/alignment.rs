use logitdiff_core::internal::{Control, Measurements, conclude, measure};
use logitdiff_core::{Options, Run, compare};

use super::simulation::*;

#[test]
fn a_doubled_bos_is_named_and_never_passes() {
    let trial = Trial::bf16();
    let mut candidate = trial.correct.clone();
    for (tokens, rows) in candidate.tokens.iter_mut().zip(&mut candidate.rows) {
        tokens.insert(0, tokens[0]);
        rows.insert(0, rows[0].clone());
    }
    let report = trial.judge(&candidate);
    assert_verdict(&report, "inconclusive");
    assert!(report.summary().contains("a doubled BOS"));
    assert_eq!(json(&report)["metrics"]["positions"], 4);
}

#[test]
fn other_tokens_from_the_start_are_an_error() {
    let trial = Trial::bf16();
    let mut candidate = trial.correct.clone();
    candidate.tokens.iter_mut().flatten().for_each(|token| *token += 1000);
    let error = compare(&trial.reference.run(), &candidate.run(), &[], &Options::default()).unwrap_err();
    assert!(error.to_string().contains("the tokens part at position 0"), "{error}");
}

#[test]
fn sequences_in_another_order_pair_by_their_tokens() {
    let trial = Trial::bf16();
    let mut candidate = trial.correct.clone();
    candidate.tokens.reverse();
    candidate.rows.reverse();
    assert_eq!(
        json(&trial.judge(&candidate))["metrics"],
        json(&trial.judge(&trial.correct))["metrics"]
    );
}

#[test]
fn a_missing_sequence_is_not_a_pass() {
    let trial = Trial::bf16();
    let mut candidate = trial.correct.clone();
    candidate.tokens.remove(1);
    candidate.rows.remove(1);
    let report = trial.judge(&candidate);
    assert_verdict(&report, "inconclusive");
    assert!(report.summary().contains("sequence 1"));
}

#[test]
fn logprobs_padding_and_shared_masks_are_noise() {
    let trial = Trial::bf16();
    assert_verdict(
        &trial.judge(&trial.correct.with(|_, _, row| *row = log_softmax(row))),
        "noise",
    );
    for padding in [0.0, f32::NEG_INFINITY] {
        assert_verdict(
            &trial.judge(&trial.correct.with(|_, _, row| row.extend([padding; 16]))),
            "noise",
        );
    }
    let masked = |run: &Logits, mask| run.with(|_, position, row| row[position..position + 9].fill(mask));
    let trial = Trial {
        reference: masked(&trial.reference, f32::NEG_INFINITY),
        baseline: masked(&trial.baseline, f32::MIN),
        ..trial
    };
    assert_verdict(&trial.judge(&masked(&trial.correct, -1e9)), "noise");
    assert_verdict(&trial.judge(&trial.correct), "diverged");
}

#[test]
fn a_vocabulary_cut_short_is_not_a_pass() {
    let trial = Trial::bf16();
    assert_verdict(
        &trial.judge(&trial.correct.with(|_, _, row| row.truncate(256))),
        "inconclusive",
    );
}

#[test]
fn nan_on_both_sides_is_not_a_pass() {
    let run = Logits::usual(1)
        .with(|_, position, row| row[0] = if position == 9 { f32::NAN } else { row[0] })
        .run();
    assert_verdict(&compare(&run, &run, &[], &Options::default()).unwrap(), "inconclusive");
}

#[test]
fn last_tokens_compare_with_whole_sequences() {
    let trial = Trial::bf16();
    let last = |run: &Logits| Logits {
        tokens: run.tokens.clone(),
        rows: run.rows.iter().map(|rows| rows[rows.len() - 1..].to_vec()).collect(),
    };
    let report = trial.judge(&last(&trial.correct));
    assert_verdict(&report, "noise");
    assert_eq!(json(&report)["metrics"]["positions"], 4);
    assert_verdict(&trial.judge(&last(&trial.correct.plus(1, |_, _, _| 0.5))), "diverged");
}

#[test]
fn a_few_class_logits_work_and_their_offset_counts() {
    let classes = |change: fn(f32) -> f32| {
        let sequence = |index: u32| {
            (
                vec![index, 1],
                [1.3, -2.1, 0.4]
                    .map(|logit| change(logit + 0.37 * index as f32))
                    .to_vec(),
            )
        };
        Run::from_logits("encoder", 3, (0..6).map(sequence)).unwrap()
    };
    let judge = |change| compare(&classes(|logit| logit), &classes(change), &[], &Options::default()).unwrap();
    assert_verdict(&judge(|logit| logit + 0.01 * (40.0 * logit).sin()), "noise");
    assert_verdict(&judge(|logit| logit + 3.0), "diverged");
}

#[test]
fn shards_merge_into_the_report_of_the_whole() {
    let trial = Trial::bf16();
    let (candidate, options) = (
        trial.correct.with(|_, _, row| row[128..256].fill(0.0)),
        at(trial.precision),
    );
    let shard = |sequences: std::ops::Range<usize>| {
        let part = |run: &Logits| {
            Logits {
                tokens: run.tokens[sequences.clone()].to_vec(),
                rows: run.rows[sequences.clone()].to_vec(),
            }
            .run()
        };
        let measured = measure(
            &part(&trial.reference),
            &part(&candidate),
            &[part(&trial.baseline)],
            &options,
            Control::default(),
        );
        Measurements::from_bytes(&measured.unwrap().to_bytes().unwrap()).unwrap()
    };
    let mut merged = shard(0..1);
    merged.merge(shard(1..4)).unwrap();
    assert_eq!(
        conclude(merged, &options, Control::default()).unwrap().to_json(),
        trial.judge(&candidate).to_json()
    );
}

#[test]
fn masked_last_ids_are_padding_only_where_they_look_untrained() {
    let trial = Trial::bf16();
    let masked = |count: usize| {
        trial
            .correct
            .with(|_, _, row| row[512 - count..].fill(f32::NEG_INFINITY))
    };
    assert_eq!(patterns(&trial.judge(&masked(4))), ["non-finite"]);

    let untrained = |run: &Logits| run.with(|_, _, row| row[492..].fill(-1.0));
    let trial = Trial {
        reference: untrained(&trial.reference),
        baseline: untrained(&trial.baseline),
        correct: masked(20),
        precision: trial.precision,
    };
    assert_verdict(&trial.judge(&trial.correct), "noise");
    assert_verdict(
        &trial.judge_with(&trial.correct, &options(serde_json::json!({ "atol": 10.0 }))),
        "diverged",
    );
}

#[test]
fn a_candidate_that_is_mostly_missing_is_not_a_pass() {
    let trial = Trial::bf16();
    let start = |length: usize| {
        let mut run = trial.correct.clone();
        run.rows.iter_mut().for_each(|rows| rows.truncate(length));
        run.tokens.iter_mut().for_each(|tokens| tokens.truncate(length));
        run
    };
    assert_verdict(&trial.judge(&start(90)), "noise");
    assert_verdict(&trial.judge(&start(4)), "inconclusive");
    assert_verdict(
        &trial.judge_with(&start(4), &options(serde_json::json!({ "token_size": 4 }))),
        "noise",
    );
}
