use logitdiff_core::internal::Scores;
use logitdiff_core::{Precision, Report, Run, compare};
use serde_json::json;

use super::simulation::*;

const DEPTH: usize = 6;

pub fn attach(run: &mut Run, name: String, values: &Logits) {
    for (sequence, source) in run.sequences.iter_mut().zip(values.run().sequences) {
        let Scores::Dense(rows) = source.scores else {
            unreachable!()
        };
        sequence.states.insert(name.clone(), rows);
    }
}

/// Hidden states with one huge channel, and noise that builds up with depth.
fn with_layers(logits: &Logits, seed: Option<u64>, first_wrong: usize, first_number: usize) -> Run {
    let mut run = logits.run();
    for layer in 0..DEPTH {
        let mut states = Logits::new(50 + layer as u64, &[128, 128, 96, 48], 64).with(|_, _, row| row[5] = 20_000.0);
        if let Some(seed) = seed {
            let size = 0.01 * (layer + 1) as f32 * if layer >= first_wrong { 3.0 } else { 1.0 };
            let mut random = Random(seed);
            states = states
                .noisy(10 * seed + layer as u64, size)
                .with(|_, _, row| row[5] += 60.0 * random.normal());
        }
        attach(&mut run, format!("layers.{}", layer + first_number), &states);
    }
    run
}

fn judge_layers(candidate: &Run, extra: serde_json::Value) -> Report {
    let trial = Trial::bf16();
    let (reference, baseline) = (
        with_layers(&trial.reference, None, DEPTH, 0),
        with_layers(&trial.baseline, Some(1), DEPTH, 0),
    );
    compare(&reference, candidate, &[baseline], &options(extra)).unwrap()
}

#[test]
fn the_first_bad_layer_is_named_despite_huge_activations() {
    let trial = Trial::bf16();
    let wrong = trial.reference.noisy(9, 3.0 * BF16_NOISE);
    let report = judge_layers(&with_layers(&wrong, Some(2), 4, 0), json!({}));
    assert_eq!(json(&report)["layers"]["first_divergent"], 4);
    assert!(report.to_html().contains("Layer against position"));

    let renumbered = json!({ "layer_map": (0..DEPTH).map(|layer| (layer.to_string(), json!((layer + 1).to_string()))).collect::<serde_json::Map<_, _>>() });
    assert_eq!(
        json(&judge_layers(&with_layers(&wrong, Some(2), 4, 1), renumbered))["layers"]["first_divergent"],
        4
    );
}

#[test]
fn a_correct_run_shows_its_noise_building_up() {
    let report = judge_layers(&with_layers(&Trial::bf16().correct, Some(2), DEPTH, 0), json!({}));
    assert_verdict(&report, "noise");
    assert_eq!(json(&report)["layers"]["first_divergent"], json!(null));
    assert!(text(&report).contains("builds up"));
}

/// In fp32, where position 30 of sequence 0 goes to expert 3 in place of 2, which the reference prefers by `margin`.
fn flipped(margin: f32, experts: [usize; 2]) -> Report {
    flipped_then(margin, experts, 0.002)
}

/// `late_error` is that of the same sequence from position 70 on.
fn flipped_then(margin: f32, experts: [usize; 2], late_error: f32) -> Report {
    let trial = Trial::new(1, Precision::Fp32);
    let at_flip = |routers: &Logits, lead: f32| {
        routers.with(|sequence, position, row| {
            if (sequence, position) == (0, 30) {
                row.copy_from_slice(&[9.0, -1.0, 0.5 + lead, 0.5, -2.0, -3.0, -4.0, -5.0]);
            }
        })
    };
    let routers = Logits::new(77, &[128, 128, 96, 48], 8).map(|value| value / 4.0);
    let run = |logits: &Logits, routers: Logits, experts: usize| {
        let mut run = logits.run();
        attach(&mut run, "routers.7".to_owned(), &routers);
        run.provenance
            .extend((experts > 0).then(|| ("experts_per_token".to_owned(), experts.to_string())));
        run
    };
    let echo = |sequence, position, _: &mut Random| match (sequence, position) {
        (0, 30) => 0.2,
        (0, 31..70) => 0.002,
        (0, 70..) => late_error,
        _ => 0.0,
    };
    let reference = run(&trial.reference, at_flip(&routers, margin), experts[0]);
    let baseline = run(&trial.baseline, at_flip(&routers.noisy(1, 1e-6), margin), experts[0]);
    let candidate = run(
        &trial.correct.plus(1, echo),
        at_flip(&routers.noisy(2, 1e-6), -1e-6),
        experts[1],
    );
    compare(&reference, &candidate, &[baseline], &at(Precision::Fp32)).unwrap()
}

#[test]
fn a_flip_at_a_near_tie_is_noise_and_explains_its_position() {
    let report = flipped(2e-6, [2, 2]);
    assert_verdict(&report, "noise");
    assert!(text(&report).contains("Position 30 of sequence 0 differs because layer 7 chose expert 3 over 2"));
}

#[test]
fn a_flip_does_not_excuse_the_rest_of_its_sequence() {
    assert_in_doubt(
        &flipped_then(2e-6, [2, 2], 0.02),
        "from position 70 on is more than the near tie at 30 leaves",
    );
    assert_verdict(&flipped_then(2e-6, [2, 2], 1.0), "diverged");
}

#[test]
fn a_wide_flip_and_too_few_experts_are_bugs() {
    let wide = flipped(0.8, [2, 2]);
    assert_verdict(&wide, "diverged");
    assert_eq!(json(&wide)["routing"]["wide_flips"], 1);
    let short = flipped(2e-6, [2, 1]);
    assert_verdict(&short, "diverged");
    assert!(text(&short).contains("Layer 7 uses 1 expert for a token where the reference uses 2"));
}

#[test]
fn the_layer_where_nan_starts_is_named() {
    let with_nan = |run: &Logits| run.with(|_, position, row| row[1] = if position >= 10 { f32::NAN } else { row[1] });
    let mut candidate = with_layers(&with_nan(&Trial::bf16().correct), Some(2), DEPTH, 0);
    attach(
        &mut candidate,
        "layers.3".to_owned(),
        &with_nan(&Logits::new(53, &[128, 128, 96, 48], 64).with(|_, _, row| row[5] = 20_000.0)),
    );
    assert_eq!(
        json(&judge_layers(&candidate, json!({})))["layers"]["first_divergent"],
        3
    );
}

#[test]
fn a_near_tie_is_noise_where_the_number_of_experts_is_unknown() {
    assert_verdict(&flipped(2e-6, [0, 0]), "noise");
}
