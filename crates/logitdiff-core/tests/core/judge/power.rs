use logitdiff_core::{Precision, Report, Verdict};

use super::simulation::*;

/// Faults planted in the logits themselves are caught at twice the reported size, and missed at a quarter of it.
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
            judge(&planted(key, limit / 4.0)).verdict(),
            Verdict::Diverged,
            "a quarter of {key} {limit}"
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

/// Whatever the runs hold, and also where the candidate is quiet or in part identical.
#[test]
fn twice_what_a_pass_would_have_caught_is_caught() {
    let mut promises = 0;
    for seed in 0..36 {
        let mut random = Random(seed + 40);
        let top = [None, Some(20), Some(5)][seed as usize % 3];
        let run = |logits: &Logits| top.map_or_else(|| logits.run(), |k| logits.top(k));
        let reference = Logits::new(seed, &[80, 40, 24], 300);
        let noisy = reference.noisy(seed + 100, [1.0, 0.3][seed as usize / 3 % 2] * BF16_NOISE);
        let identical_until = [0, 0, 30][seed as usize / 6 % 3];
        let correct = reference.or(&noisy, |_, position| position < identical_until);
        let baselines = Vec::from_iter((seed < 18).then(|| run(&reference.noisy(seed + 200, BF16_NOISE))));
        let judge = |candidate: &Logits| {
            logitdiff_core::compare(&run(&reference), &run(candidate), &baselines, &at(Precision::Bf16)).unwrap()
        };
        let power = json(&judge(&correct))["power"].clone();
        let place = (0, 1 + (random.uniform() * 78.0) as usize);
        for key in ["extra_error", "one_position", "temperature"] {
            let Some(promised) = power[key].as_f64() else { continue };
            let size = 2.0 * promised as f32;
            let wrong = match key {
                "extra_error" => correct.plus(seed, |_, _, _| size),
                "one_position" => correct.plus(seed, |sequence, position, _| {
                    size * f32::from((sequence, position) == place)
                }),
                _ => correct.map(|value| value * (1.0 + size)),
            };
            let report = judge(&wrong);
            assert_eq!(
                report.verdict(),
                Verdict::Diverged,
                "seed {seed}, {key} {size}: {report}"
            );
            promises += 1;
        }
    }
    assert!(promises > 100, "{promises}");
}

#[test]
fn a_pass_says_what_it_covered() {
    let trial = Trial::bf16();
    assert!(text(&trial.judge(&trial.correct)).contains("400 positions in 4 sequences, up to position 127"));
}
