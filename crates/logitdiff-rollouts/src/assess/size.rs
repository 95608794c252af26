//! Tests of how large the errors are: against a baseline, among the ranks, and against what healthy jobs have.

use std::collections::BTreeMap;

use super::errors::{Errors, Noise, error_of};
use super::finding::{Doubt, Fault};
use super::part::Part;
use super::screened::Screened;
use crate::limits::{self, typical_error};
use logitdiff_core::Precision;
use logitdiff_core::internal::judge::{Evidence, Test, TestSettings, judge};
use logitdiff_core::internal::stats;

/// The limits for errors whose noise is measured, but on other tokens.
pub fn settings(room: f32) -> TestSettings {
    TestSettings {
        measured: true,
        lossy: false,
        judges_size: true,
        size: limits::MEASURED,
        room,
        slope: None,
        unrelated: f32::INFINITY,
        has_peaks: false,
        run_size_over_sample: 1.0,
    }
}

/// The ratio of the responses' errors to a level that was measured on so many tokens, and the ratio that fails.
pub fn weigh(errors: &Errors, responses: &[usize], level: f32, tokens: usize, room: f32) -> Option<Evidence> {
    // The logarithm of one token's error deviates by less than 1.
    let doubt_in_level = (limits::MARGINS.doubt * (limits::CORRELATED_POSITIONS / tokens as f32).sqrt()).exp();
    let settings = settings(room * limits::OTHER_PROMPTS_ROOM.max(doubt_in_level));
    // The level of all tokens is known exactly, so the choice of passages must not move the ratio.
    let screened = Screened::new(errors, responses);
    let judgement = judge(&screened.sample(level * screened.bias(), settings));
    judgement
        .failures()
        .find(|evidence| evidence.test == Test::Size)
        .copied()
}

pub fn louder(errors: &Errors, baseline: &Noise, is_drift: bool) -> Option<Fault> {
    let all: Vec<usize> = (0..errors.levels.len()).collect();
    let room = if is_drift { limits::DRIFT_ROOM } else { 1.0 };
    // Most steps are no louder than their baseline, and need no points.
    if errors.level_of(&all).mean().exp() < room * baseline.level {
        return None;
    }
    let evidence = weigh(errors, &all, baseline.level, baseline.tokens, room)?;
    Some(Fault::Louder {
        ratio: evidence.size,
        limit: evidence.limit,
        is_drift,
    })
}

/// A rise past the room for sharpening logits, before other prompts and the judge's own room are allowed for.
pub fn drift(own: &Noise, start: &Noise) -> Option<Doubt> {
    let variance = limits::CORRELATED_POSITIONS * (1.0 / own.tokens as f32 + 1.0 / start.tokens as f32);
    let ratio = own.level / start.level;
    (ratio > limits::DRIFT_ROOM * (limits::MARGINS.doubt * variance.sqrt()).exp()).then_some(Doubt::Drift(ratio))
}

/// The level is a geometric mean, which hardly moves when only the tail grows, as when experts are routed otherwise.
pub fn heavier_tail(errors: &Errors, own: &Noise, baseline: &Noise) -> Option<Fault> {
    let loud = limits::OTHER_PROMPTS_ROOM * baseline.tail;
    let count = errors
        .batch
        .logprobs()
        .filter_map(error_of)
        .filter(|&error| error > loud)
        .count() as f32;
    // A short baseline does not show its own tail well.
    let usual_share = 1.0 - limits::TAIL_QUANTILE + limits::MARGINS.fail / baseline.tokens as f32;
    let allowed = limits::TAIL_SHARE_ROOM * usual_share * own.tokens as f32;
    let by_chance = limits::MARGINS.fail * (limits::CORRELATED_POSITIONS * allowed).sqrt();
    (count > allowed + by_chance).then(|| Fault::HeavierTail {
        share: count / own.tokens as f32,
    })
}

/// The quieter half of the ranks is the baseline of the others.
pub fn loud_ranks(errors: &Errors) -> Option<(Fault, Part)> {
    let mut ranks: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (index, response) in errors.batch.responses.iter().enumerate() {
        ranks.entry(response.rank?).or_default().push(index);
    }
    ranks.retain(|_, responses| errors.level_of(responses).count >= limits::FEWEST_SAMPLED_TOKENS);
    let mut levels: Vec<stats::Tally> = ranks.values().map(|responses| errors.level_of(responses)).collect();
    levels.sort_by(|a, b| a.mean().total_cmp(&b.mean()));
    let usual = *levels.get(levels.len().checked_sub(1)? / 2)?;
    let level = usual.mean().exp();
    ranks.retain(|_, responses| {
        errors.level_of(responses).mean() > usual.mean() && weigh(errors, responses, level, usual.count, 1.0).is_some()
    });
    let part = Part::whole(ranks.values().flatten().copied().collect());
    let ratio = errors.level_of(&part.responses).mean().exp() / level;
    let fault = Fault::Ranks {
        ranks: ranks.keys().copied().collect(),
        sequences: part.sequences(errors.batch),
        ratio,
    };
    (!ranks.is_empty()).then_some((fault, part))
}

/// The largest bounded k3 of a healthy job in this precision. Only a baseline can show that a quantised sampler's
/// noise is more than has been published.
pub fn loudest_healthy_k3(precision: Precision, has_baseline: bool) -> f32 {
    let room = if precision == Precision::Fp32 {
        limits::FP32_ROOM
    } else {
        1.0
    };
    let over_bf16 = (room * typical_error(precision) / typical_error(Precision::Bf16)).powi(2);
    limits::LOUDEST_HEALTHY_K3 * if has_baseline { over_bf16 } else { over_bf16.min(1.0) }
}
