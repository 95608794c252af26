//! Runs every test on a batch, and orders what they find: an exact cause before a place, and a place before a size.

use super::errors::{Errors, Noise};
use super::finding::{Doubt, Fault};
use super::part::Part;
use super::{best_token, groups, penalty, place, shift, size, starts, values};
use crate::batch::Batch;
use crate::limits::{self, typical_error};
use crate::metrics::Metrics;
use logitdiff_core::Precision;
use logitdiff_core::Verdict;
use logitdiff_core::internal::judge::{Skew, SkewCause, test_sampled};
use logitdiff_files::Result;

/// What a batch is held against.
#[derive(Clone, Copy)]
pub struct Floor {
    pub precision: Precision,
    pub baseline: Option<Noise>,
    /// That of a job's first steps, once the baseline has moved on from them.
    pub start: Option<Noise>,
    /// Whether a baseline was given that cannot be used.
    pub is_unsound: bool,
}

pub struct Assessment {
    pub verdict: Verdict,
    pub faults: Vec<Fault>,
    pub doubts: Vec<Doubt>,
    pub metrics: Metrics,
    pub noise: Option<Noise>,
    /// Of the batch's level to the baseline's.
    pub ratio: Option<f32>,
    pub skew: Option<Skew>,
}

pub fn assess(batch: &Batch, floor: &Floor) -> Result<Assessment> {
    let metrics = Metrics::of(batch)?;
    let (faults, doubts) = (Vec::new(), Vec::new());
    let mut found = Assessment {
        verdict: Verdict::Inconclusive,
        faults,
        doubts,
        metrics,
        noise: None,
        ratio: None,
        skew: None,
    };
    let is_empty = batch.responses.is_empty().then_some(Doubt::AllMasked);
    if let Some(doubt) = is_empty.or_else(|| values::unfilled_side(batch).map(Doubt::Unfilled)) {
        found.doubts.push(doubt);
        return Ok(found);
    }

    let errors = Errors::new(batch)?;
    found.noise = errors.noise(found.metrics.bounded_k3 as f32);
    found.ratio = found
        .noise
        .zip(floor.baseline)
        .map(|(own, baseline)| own.level / baseline.level);
    found.skew = test_sampled(batch.logprobs());
    found.faults = find_faults(&errors, &found, floor);
    if found.faults.is_empty() {
        found.doubts = find_doubts(&errors, &found, floor);
    }
    found.verdict = if !found.faults.is_empty() {
        Verdict::Diverged
    } else if !found.doubts.is_empty() {
        Verdict::Inconclusive
    } else if found.metrics.max_abs_diff == 0.0 {
        Verdict::Identical
    } else {
        Verdict::Noise
    };
    Ok(found)
}

fn find_faults(errors: &Errors, found: &Assessment, floor: &Floor) -> Vec<Fault> {
    let batch = errors.batch;
    let mut faults = Vec::from_iter(values::non_finite(batch));
    if let Some(unfilled) = values::unfilled_sequences(batch) {
        faults.push(unfilled);
        return faults;
    }
    let all: Vec<usize> = (0..batch.responses.len()).collect();
    let is_too_loud = found.metrics.bounded_k3 as f32 > limits::LOUDEST_HEALTHY_K3;
    // The search in each sequence is slow, and any such shift makes a batch very loud.
    let exact_cause = shift::shifted(batch, &all)
        .or_else(|| is_too_loud.then(|| shift::shifted_by_sequence(batch))?)
        .or_else(|| best_token::logs_best_token(batch))
        .or_else(|| penalty::penalised(batch));
    if let Some(cause) = exact_cause {
        faults.push(cause);
        return faults;
    }

    let assumed_level =
        limits::LOWEST_OWN_LEVEL * typical_error(floor.precision.min(Precision::Bf16)) * limits::USUAL_SPREAD;
    let least_level = floor.baseline.map_or(assumed_level, |baseline| baseline.level);
    let mut spread = Vec::new();
    let loud_part = size::loud_ranks(errors)
        .or_else(|| place::loud_part(errors, least_level))
        .or_else(|| groups::fault(errors));
    if let Some((place, part)) = loud_part {
        spread.extend(cause_in(batch, &part));
        spread.push(place);
    } else {
        spread.extend(found.skew.and_then(|skew| {
            Some(Fault::Skewed {
                cause: skew.fault?,
                skew,
            })
        }));
    }
    let is_unnamed = |fault: &Fault| {
        matches!(
            fault,
            Fault::Skewed {
                cause: SkewCause::Unknown,
                ..
            }
        )
    };
    if spread.iter().all(is_unnamed)
        && let Some(fault) = starts::fading(errors)
    {
        spread = vec![fault];
    }
    if spread.iter().all(is_unnamed) && is_too_loud && found.noise.is_some() && shift::are_unrelated(batch, &all) {
        spread = vec![Fault::Unrelated];
    }
    // A truncation gives zeros too, so they are looked for only now.
    if spread.iter().all(is_unnamed)
        && let Some(fault) = values::placeholder_zeros(batch).or_else(|| starts::wrong_turn_starts(errors))
    {
        spread = vec![fault];
    }
    if spread.is_empty() {
        spread.extend(against_baseline(errors, found, floor));
    }
    // A fault that is spread out has a loud tail of its own.
    if spread.is_empty() {
        spread.extend(values::wrong_tokens(batch));
    }
    faults.append(&mut spread);
    faults
}

/// A shift or a setting that explains the loud part.
fn cause_in(batch: &Batch, part: &Part) -> Option<Fault> {
    shift::shifted(batch, &part.responses).or_else(|| {
        let skew = test_sampled(part.logprobs(batch))?;
        Some(Fault::Skewed {
            cause: skew.fault.filter(|&cause| cause != SkewCause::Unknown)?,
            skew,
        })
    })
}

fn against_baseline(errors: &Errors, found: &Assessment, floor: &Floor) -> Option<Fault> {
    let (own, baseline) = found.noise.zip(floor.baseline)?;
    size::louder(errors, &baseline, false)
        .or_else(|| size::heavier_tail(errors, &own, &baseline))
        .or_else(|| size::louder(errors, &floor.start?, true))
}

fn find_doubts(errors: &Errors, found: &Assessment, floor: &Floor) -> Vec<Doubt> {
    let (batch, metrics) = (errors.batch, &found.metrics);
    let telling = batch
        .logprobs()
        .filter(|logprobs| logprobs.is_informative())
        .take(limits::FEWEST_SAMPLED_TOKENS)
        .count();
    let has_baseline = floor.baseline.is_some();
    let limit = size::loudest_healthy_k3(floor.precision, has_baseline);
    // A batch that is no louder than a healthy baseline is healthy.
    let judged_k3 = floor
        .baseline
        .map_or(f32::INFINITY, |baseline| baseline.bounded_k3)
        .min(metrics.bounded_k3 as f32);
    let (outliers, outliers_k3) = values::outliers(batch);
    let doubts = [
        (telling < limits::FEWEST_SAMPLED_TOKENS).then_some(Doubt::TooFewTokens(telling)),
        floor.is_unsound.then_some(Doubt::UnsoundBaseline),
        (judged_k3 > limit).then_some(Doubt::Loud { limit, has_baseline }),
        (judged_k3 <= limit && judged_k3 + outliers_k3 > limit).then_some(Doubt::ManyOutliers(outliers)),
        groups::doubt(errors),
        found
            .noise
            .zip(floor.start)
            .and_then(|(own, start)| size::drift(&own, &start)),
    ];
    doubts.into_iter().flatten().collect()
}
