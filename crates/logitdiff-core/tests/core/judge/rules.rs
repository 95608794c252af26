use logitdiff_core::{Precision, Report, Run, compare};
use serde_json::{Value, json};

use super::simulation::*;

fn one_row(reference: &[f32], candidate: &[f32], rules: Value) -> Report {
    let run = |row: &[f32]| Run::from_logits("row", row.len(), [(vec![0], row.to_vec())]).unwrap();
    compare(&run(reference), &run(candidate), &[], &options(rules)).unwrap()
}

#[test]
fn a_tolerance_is_relative_to_the_reference_and_includes_its_limit() {
    let rules = json!({ "atol": 0.5, "rtol": 0.25 });
    assert_verdict(&one_row(&[8.0, 0.0], &[10.5, 0.5], rules.clone()), "noise");
    assert_verdict(&one_row(&[8.0, 0.0], &[10.51, 0.0], rules.clone()), "diverged");
    assert_verdict(&one_row(&[8.0, 0.0], &[8.0, f32::NAN], rules), "diverged");
    assert_verdict(
        &one_row(&[1000.0, 0.0], &[1000.005, 0.0], json!({ "atol": 0.0 })),
        "noise",
    );
}

#[test]
fn max_kl_is_from_the_reference_and_can_be_clipped() {
    let (reference, candidate) = ([0.5_f32, 0.5].map(f32::ln), [0.999_f32, 0.001].map(f32::ln));
    let observed = |rules| {
        json(&one_row(&reference, &candidate, rules))["rules"][0]["observed"]
            .as_f64()
            .unwrap()
    };
    let kl = |q: f64| 0.5 * (0.5 / q).ln() + 0.5 * (0.5 / (1.0 - q)).ln();
    assert!((observed(json!({ "max_kl": 1.0 })) - kl(0.001)).abs() < 1e-5);
    assert!((observed(json!({ "max_kl": 1.0, "clip_logits_epsilon": 0.1 })) - kl(0.1 / 1.099)).abs() < 1e-5);
    assert_verdict(&one_row(&reference, &candidate, json!({ "max_kl": 1.0 })), "diverged");
    assert_verdict(
        &one_row(
            &reference,
            &candidate,
            json!({ "max_kl": 1.0, "clip_logits_epsilon": 0.1 }),
        ),
        "noise",
    );
}

#[test]
fn two_tiers_look_only_at_the_top_five() {
    let reference = [9.0, 8.0, 7.0, 6.0, 5.0, 4.9, 4.8, 4.7, -20.0];
    let judge = |candidate: [f32; 9]| one_row(&reference, &candidate, json!({ "two_tier": true }));
    assert_verdict(&judge([9.0, 8.0, 7.0, 4.0, 4.0, 4.9, 4.8, 4.7, -50.0]), "noise");
    assert_verdict(&judge([9.0, 8.0, 4.6, 4.6, 4.6, 4.9, 4.8, 4.7, -20.0]), "diverged");
    assert_verdict(&judge([13.1, 8.0, 7.0, 6.0, 5.0, 4.9, 4.8, 4.7, -20.0]), "diverged");
}

#[test]
fn skipped_positions_are_left_out_and_reported() {
    let trial = Trial::bf16();
    let wrong_at = |wrong: usize| {
        trial.correct.plus(
            3,
            move |sequence, position, _| if (sequence, position) == (0, wrong) { 5.0 } else { 0.0 },
        )
    };
    assert_verdict(&trial.judge(&wrong_at(0)), "diverged");
    let report = trial.judge_with(&wrong_at(0), &options(json!({ "skip_first_token": true })));
    assert_verdict(&report, "noise");
    assert!(json(&report)["skipped"]["max_abs_diff"].as_f64() > Some(10.0));
    assert!(text(&report).contains("Skipped 4 first positions"));

    assert_verdict(
        &trial.judge_with(&wrong_at(60), &options(json!({ "token_size": 60 }))),
        "noise",
    );
    assert_verdict(
        &trial.judge_with(&wrong_at(60), &options(json!({ "token_size": 61 }))),
        "diverged",
    );
    assert_verdict(
        &trial.judge_with(
            &wrong_at(60),
            &options(json!({ "ignore_token_ids": [trial.reference.tokens[0][60]] })),
        ),
        "noise",
    );
}

#[test]
fn comparing_nothing_is_an_error() {
    let run = Logits::usual(1).run();
    let error = compare(
        &run,
        &run,
        &[],
        &options(json!({ "token_size": 1, "skip_first_token": true })),
    )
    .unwrap_err();
    assert!(error.to_string().contains("no position is left"));
}

#[test]
fn a_rule_is_placed_against_the_noise() {
    let trial = Trial::bf16();
    let tight = json(&trial.judge_with(&trial.correct, &options(json!({ "atol": 0.1 }))));
    assert_eq!(
        (&tight["verdict"], &tight["opinion"]["verdict"]),
        (&json!("diverged"), &json!("noise"))
    );
    assert_eq!(tight["rules"][0]["tighter_than_noise"], true);
    let offered = &tight["suggested_limits"];
    let offered = json!({ "atol": offered["atol"], "rtol": offered["rtol"], "max_kl": offered["max_kl"] });
    assert_verdict(&trial.judge_with(&trial.correct, &options(offered)), "noise");

    let trial = Trial::new(1, Precision::Fp32);
    let loose = json(&trial.judge_with(
        &trial.reference.noisy(5, 1e-3),
        &options(json!({ "precision": "fp32", "atol": 0.5, "rtol": 0.05 })),
    ));
    assert_eq!(
        (&loose["verdict"], &loose["opinion"]["verdict"]),
        (&json!("noise"), &json!("diverged"))
    );
    assert_eq!(
        loose["rules"][0]["lets_through"],
        json!(["extra-error", "one-position", "temperature"])
    );
}

#[test]
fn an_accepted_loss_passes_unless_it_has_a_shape() {
    let trial = Trial::bf16();
    let quantised = trial.reference.noisy(6, 0.2);
    let accepting = |run: &Logits, kl: f64| trial.judge_with(run, &options(json!({ "accept_kl": kl })));
    assert_verdict(&trial.judge(&quantised), "diverged");
    assert_verdict(&accepting(&quantised, 0.05), "noise");
    assert_verdict(&accepting(&quantised, 0.001), "diverged");
    assert_eq!(
        patterns(&accepting(
            &quantised.plus(1, |_, position, _| if position >= 100 { 1.5 } else { 0.0 }),
            10.0
        )),
        ["onset"]
    );
    assert_eq!(
        patterns(&accepting(&quantised.map(|value| value / 0.9), 10.0)),
        ["scaled"]
    );

    assert_eq!(
        patterns(&accepting(&quantised.with(|_, _, row| row[384..].fill(0.0)), 10.0)),
        ["vocabulary-range"]
    );

    let kl = &json(&accepting(&quantised, 0.05))["metrics"]["kl"];
    assert!(
        kl["mean_interval"][0].as_f64() < kl["mean"].as_f64() && kl["mean"].as_f64() < kl["mean_interval"][1].as_f64()
    );
}

#[test]
fn a_rule_that_cannot_be_checked_is_refused() {
    let logits = Logits::usual(1);
    for (run, rule) in [
        (logits.top(0), json!({ "max_kl": 0.1 })),
        (logits.top(3), json!({ "max_kl": 0.1 })),
        (logits.top(20), json!({ "two_tier": true })),
    ] {
        assert!(
            compare(&logits.run(), &run, &[], &options(rule))
                .unwrap_err()
                .to_string()
                .contains("cannot be checked")
        );
    }
}
