use std::sync::Arc;

use logitdiff_core::internal::{Logprob, Scores};
use logitdiff_core::{Precision, Report, Run, compare};
use serde_json::json;

use super::simulation::*;

#[test]
fn any_kind_compares_with_any_other() {
    let trial = Trial::bf16();
    let kinds: [fn(&Logits) -> Run; 4] = [Logits::run, |run| run.top(20), |run| run.top(5), |run| run.top(0)];
    let faulty = trial
        .correct
        .plus(4, |_, position, _| if position >= 64 { 1.5 } else { 0.0 });
    for (index, reference) in kinds.iter().enumerate() {
        for (other, candidate) in kinds.iter().enumerate() {
            let baseline = kinds[(index + other) % kinds.len()](&trial.baseline);
            let judge = |run| {
                compare(
                    &reference(&trial.reference),
                    &candidate(run),
                    std::slice::from_ref(&baseline),
                    &at(trial.precision),
                )
                .unwrap()
            };
            assert_verdict(&judge(&trial.correct), "noise");
            assert_eq!(patterns(&judge(&faulty))[0], "onset", "{}", judge(&faulty));
        }
    }
}

#[test]
fn a_stand_in_for_minus_infinity_is_a_bound() {
    let logits = Logits::usual(1);
    let unlikely = logits.with(|sequence, position, row| {
        if position == 20 {
            row[logits.tokens[sequence][21] as usize] = -30.0;
        }
    });
    let floored = |run: &Logits| {
        let mut run = run.top(0);
        let Scores::Partial(rows) = &run.sequences[0].scores else {
            unreachable!()
        };
        let mut rows: Vec<_> = (0..rows.rows())
            .map(|row| rows.read(row).unwrap().into_owned())
            .collect();
        rows[20].actual = Some(Logprob::AtMost(-9999.0));
        run.sequences[0].scores = Scores::Partial(Arc::new(rows));
        run
    };
    let judge = |run: &Logits| compare(&run.top(0), &floored(run), &[], &options(json!({}))).unwrap();
    assert!(judge(&unlikely).verdict().passes());
    assert_verdict(&judge(&logits), "diverged");
    assert_eq!(json(&judge(&logits))["metrics"]["max_abs_diff"], 0.0);
}

#[test]
fn k3_and_mean_exp_abs_follow_their_formulas() {
    let trial = Trial::bf16();
    let logprob = |run: &Logits, sequence: usize, t: usize| {
        f64::from(log_softmax(&run.rows[sequence][t])[run.tokens[sequence][t + 1] as usize])
    };
    let places = (0..4).flat_map(|sequence| (0..trial.reference.rows[sequence].len() - 1).map(move |t| (sequence, t)));
    let ratios: Vec<f64> = places
        .map(|(s, t)| logprob(&trial.correct, s, t) - logprob(&trial.reference, s, t))
        .collect();
    let figures = &json(&trial.judge(&trial.correct))["metrics"]["actual_token"];
    for (key, formula) in [
        ("k3", (|r| r.exp() - 1.0 - r) as fn(f64) -> f64),
        ("mean_exp_abs", |r| r.abs().exp()),
    ] {
        let expected = ratios.iter().map(|&r| formula(r)).sum::<f64>() / ratios.len() as f64;
        assert!((figures[key].as_f64().unwrap() / expected - 1.0).abs() < 1e-4, "{key}");
    }
}

/// Two greedy generations that part after position 40, where each side prefers its own token by `lead`.
fn generations(lead: f32, extra: serde_json::Value) -> Report {
    let reference = Logits::new(3, &[64], 512);
    let side = |run: &Logits, own: usize, rival: usize| {
        let mut side = run.with(|_, position, row| {
            if position == 40 {
                (row[own], row[rival]) = (20.0, 20.0 - lead);
            }
        });
        side.tokens[0][41..].fill(own as u32);
        side.top(20)
    };
    let later_contexts_differ = reference
        .noisy(1, BF16_NOISE)
        .plus(2, |_, position, _| if position > 40 { 3.0 } else { 0.0 });
    compare(
        &side(&reference, 7, 8),
        &side(&later_contexts_differ, 8, 7),
        &[],
        &options(extra),
    )
    .unwrap()
}

#[test]
fn generations_that_part_on_a_near_tie_are_noise() {
    let report = generations(0.02, json!({ "precision": "bf16" }));
    assert_verdict(&report, "noise");
    assert_eq!(json(&report)["partings"][0]["kind"], "near-tie");
    assert_eq!(json(&report)["metrics"]["positions"], 41);
    assert!(text(&report).contains("one early flip ruins a generation"));
}

#[test]
fn a_wide_flip_is_a_disagreement_that_the_top_n_rule_passes() {
    let report = generations(2.0, json!({ "precision": "bf16" }));
    assert_verdict(&report, "diverged");
    assert_eq!(json(&report)["partings"][0]["kind"], "disagreement");
    assert_verdict(&generations(2.0, json!({ "top_n": 5 })), "noise");
    assert_verdict(&generations(30.0, json!({ "top_n": 5 })), "diverged");
}

/// Each side is all but certain of its own token, and lists no other.
#[test]
fn lists_that_share_no_token_are_a_gross_difference() {
    let certain = |run, token: u32| {
        let mut run = with_rows(run, |_, position, row| {
            if position == 5 {
                (row.top, row.actual) = (vec![(token, -0.001)], Some(Logprob::Exact(-0.001)));
            }
        });
        run.sequences[0].tokens.as_mut().unwrap()[6] = token;
        run
    };
    let sides = [600, 601].map(|token| certain(generation(32, 0, None), token));
    let report = compare(&sides[0], &sides[1], &[], &options(json!({ "precision": "fp8" }))).unwrap();
    assert_verdict(&report, "diverged");
    assert!(
        text(&report).contains("neither run lists the other's token"),
        "{report}"
    );
}

#[test]
fn the_offset_of_a_softmax_in_fp32_is_no_error() {
    let trial = Trial::new(3, Precision::Fp32);
    let judge = |k: usize, offset: f32| {
        let raised = with_rows(trial.correct.top(k), |_, _, row| add_to_logprobs(row, offset));
        trial.judge_runs(&raised, &trial.baseline)
    };
    assert_verdict(&judge(20, 3e-4), "noise");
    assert_verdict(&judge(20, 5e-3), "diverged");
    assert_in_doubt(&judge(0, 3e-4), "softmax that sums in fp32");
    assert_verdict(&judge(0, 5e-3), "diverged");
}

#[test]
fn a_server_that_leads_a_model_is_held_to_what_it_was_asked_for() {
    let judge = |length, rank| {
        let mut candidate = generation(length, rank, Some("Ollama"));
        candidate.provenance.insert("greedy_tokens".into(), "32".into());
        let reference = generation(length, rank, None);
        compare(&reference, &candidate, &[], &options(json!({ "precision": "fp16" }))).unwrap()
    };
    assert!(judge(32, 0).verdict().passes());
    assert_in_doubt(&judge(32, 3), "asked for its likeliest tokens");
    assert_in_doubt(&judge(2, 0), "asked for 32 tokens");
}

/// A greedy generation of 32 tokens after a prompt that is not scored. At position 5 it takes the token of this rank.
fn generation(length: usize, rank_at_5: usize, server: Option<&str>) -> logitdiff_core::Run {
    let mut logits = Logits::new(3, &[33], 512);
    for position in 0..32 {
        let row = &logits.rows[0][position];
        let mut ids: Vec<usize> = (0..row.len()).collect();
        ids.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
        logits.tokens[0][position + 1] = ids[if position == 5 { rank_at_5 } else { 0 }] as u32;
    }
    let mut run = logits.cut(0, length + 1).top(20);
    run.sequences[0].generated_from = Some(1);
    run.provenance
        .extend(server.map(|name| ("server".to_owned(), name.to_owned())));
    run
}

#[test]
fn a_server_that_stops_early_or_is_not_greedy_is_no_pass() {
    let judge = |candidate| {
        compare(
            &generation(32, 0, None),
            &candidate,
            &[],
            &options(json!({ "precision": "fp16" })),
        )
        .unwrap()
    };
    assert!(judge(generation(32, 0, Some("Ollama"))).verdict().passes());
    assert_in_doubt(&judge(generation(2, 0, Some("Ollama"))), "are scored by both runs");
    assert_in_doubt(
        &judge(generation(32, 3, Some("Ollama"))),
        "asked for its likeliest tokens",
    );
    assert_verdict(&judge(generation(32, 3, None)), "noise");
}
