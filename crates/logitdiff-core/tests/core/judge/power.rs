use logitdiff_core::{Precision, Report, Verdict};

use super::simulation::*;

/// Faults planted in the logits themselves are missed at half the reported size, and caught at twice that.
fn assert_limits_hold(correct: &Logits, judge: impl Fn(&Logits) -> Report) {
    let report = judge(correct);
    assert_verdict(&report, "noise");
    let planted = |key: &str, size: f32| match key {
        "extra_error" => correct.plus(11, |_, _, _| size),
        "one_position" => correct.plus(
            11,
            |sequence, position, _| if (sequence, position) == (1, 50) { size } else { 0.0 },
        ),
        _ => correct.map(|value| value * (1.0 + size)),
    };
    for key in ["extra_error", "one_position", "temperature"] {
        let limit = json(&report)["power"][key].as_f64().unwrap() as f32;
        assert_ne!(
            judge(&planted(key, limit / 2.0)).verdict(),
            Verdict::Diverged,
            "half of {key} {limit}"
        );
        assert_eq!(
            judge(&planted(key, limit * 2.0)).verdict(),
            Verdict::Diverged,
            "twice {key} {limit}"
        );
    }
}

#[test]
fn detection_limits_hold_with_a_baseline() {
    for trial in [Trial::bf16(), Trial::new(2, Precision::Fp32)] {
        assert_limits_hold(&trial.correct, |candidate| trial.judge(candidate));
    }
}

#[test]
fn detection_limits_hold_without_one() {
    let trial = Trial::bf16();
    assert_limits_hold(&trial.correct, |candidate| trial.judge_alone(candidate));
}

#[test]
fn detection_limits_hold_for_top_logprobs() {
    let trial = Trial::bf16();
    let judge = |candidate: &Logits| {
        logitdiff_core::compare(
            &trial.reference.top(20),
            &candidate.top(20),
            &[trial.baseline.top(20)],
            &at(trial.precision),
        )
        .unwrap()
    };
    assert_limits_hold(&trial.correct, judge);
}

#[test]
fn a_pass_says_what_it_covered() {
    let trial = Trial::bf16();
    assert!(text(&trial.judge(&trial.correct)).contains("400 positions in 4 sequences, up to position 127"));
}
