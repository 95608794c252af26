//! Simulated mixtures of experts in bf16, in which a flip is many times the noise.

use logitdiff_core::{Precision, Report, Run, Verdict, compare};

use super::layers::attach;
use super::simulation::*;

const LENGTHS: [usize; 4] = [128, 128, 96, 48];
/// Sixteen times the noise.
const FLIP: f32 = 0.8;
const ROUTER_NOISE: f32 = 0.002;

/// Whether the token is at a near tie. One in 16 is.
fn is_tied(sequence: usize, position: usize) -> bool {
    (position + 5 * sequence) % 16 == 9
}

/// The positions at which the run with this seed flips, for each sequence: about a third of the ties.
fn flips(seed: u64) -> Vec<Vec<usize>> {
    let mut random = Random(seed);
    let mut flips = Vec::new();
    for (sequence, &length) in LENGTHS.iter().enumerate() {
        let ties = (0..length).filter(|&position| is_tied(sequence, position));
        flips.push(ties.filter(|_| random.uniform() < 0.33).collect());
    }
    flips
}

/// The flip's own error at a flip, and elsewhere `share` of what the formula gives for the earlier ones.
fn flip_error(flips: &[usize], position: usize, share: f32) -> f32 {
    if flips.contains(&position) {
        return FLIP;
    }
    let mut squares = 0.0;
    for &flip in flips.iter().filter(|&&flip| flip < position) {
        squares += FLIP * FLIP / (position - flip) as f32;
    }
    share * f32::sqrt(squares)
}

/// Experts 0 and 2 are chosen, and 3 in place of 2 where the run flips.
fn with_routing(logits: &Logits, seed: u64, flips: Option<&[Vec<usize>]>) -> Run {
    let has_flipped = |sequence: usize, position| flips.is_some_and(|flips| flips[sequence].contains(&position));
    let blank = Logits::new(77, &LENGTHS, 8);
    let noise = if flips.is_some() { ROUTER_NOISE } else { 0.0 };
    let routers = blank.with(|sequence, position, row| {
        let lead = if is_tied(sequence, position) { 0.001 } else { 1.0 };
        row.copy_from_slice(&[3.0, -1.0, 0.5 + lead, 0.5, -2.0, -3.0, -4.0, -5.0]);
    });
    let gates = blank.with(|sequence, position, row| {
        row.fill(0.0);
        row[0] = 0.7;
        row[if has_flipped(sequence, position) { 3 } else { 2 }] = 0.3;
    });
    // The block's attention comes before its experts, so its output shows the flips and none of their echo.
    let block = Logits::new(78, &LENGTHS, 256).plus(seed + 10, |sequence, position, _| match flips {
        None => 0.0,
        Some(_) if has_flipped(sequence, position) => FLIP,
        Some(_) => BF16_NOISE,
    });
    let mut run = logits.run();
    attach(&mut run, "layers.0".to_owned(), &block);
    attach(&mut run, "routers.0".to_owned(), &routers.noisy(seed, noise));
    attach(&mut run, "gates.0".to_owned(), &gates);
    run
}

/// `fault` gives the error of each sequence and position, on top of a correct run's.
fn judge_mixture(seed: u64, echo_share: f32, mut fault: impl FnMut(usize, usize, &mut Random) -> f32) -> Report {
    let trial = Trial::new(seed, Precision::Bf16);
    let (baseline_flips, own_flips) = (flips(2 * seed), flips(2 * seed + 1));
    let baseline = trial.baseline.plus(5, |sequence, position, _| {
        flip_error(&baseline_flips[sequence], position, 0.1)
    });
    let candidate = trial
        .correct
        .plus(6, |sequence, position, _| {
            flip_error(&own_flips[sequence], position, echo_share)
        })
        .plus(7, &mut fault);
    let reference = with_routing(&trial.reference, 0, None);
    let baseline = with_routing(&baseline, 1, Some(&baseline_flips));
    let candidate = with_routing(&candidate, 2, Some(&own_flips));
    compare(&reference, &candidate, &[baseline], &at(Precision::Bf16)).unwrap()
}

#[test]
fn flips_with_a_usual_echo_pass() {
    for seed in 1..=8 {
        assert_verdict(&judge_mixture(seed, 0.1, |_, _, _| 0.0), "noise");
    }
}

#[test]
fn an_echo_that_attention_could_give_never_fails() {
    for seed in 1..=8 {
        let report = judge_mixture(seed, 0.9, |_, _, _| 0.0);
        assert_verdict(&report, "inconclusive");
    }
}

#[test]
fn an_error_beyond_any_echo_fails() {
    for seed in 1..=8 {
        let report = judge_mixture(seed, 0.1, |_, position, _| if position >= 64 { 2.0 } else { 0.0 });
        assert_verdict(&report, "diverged");
    }
}

#[test]
fn rows_as_wrong_as_a_flip_do_not_pass_by_being_many() {
    for seed in 1..=4 {
        for share_of_rows in [0.05, 0.15, 0.4, 0.9] {
            let fault = |_, _, random: &mut Random| if random.uniform() < share_of_rows { FLIP } else { 0.0 };
            let report = judge_mixture(seed, 0.1, fault);
            assert!(!report.verdict().passes(), "seed {seed}, {share_of_rows}: {report}");
            assert!(share_of_rows < 0.9 || report.verdict() == Verdict::Diverged, "{report}");
        }
    }
}
