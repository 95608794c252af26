//! What else the reader should know: other readings of the error or of the input, and what the floor rests on.

use super::finding::{Finding, Party, Pattern};
use crate::align::StateKind;
use crate::floor::{NoisyBaseline, PrecisionSource, assumed_sample};
use crate::judge::{Test, judge};
use crate::limits::{FEW_CLASSES, NEGLIGIBLE_MASS};
use crate::measure::RowFigures;
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::verdict::{Opinion, PartingKind};

#[derive(Clone, Copy)]
pub enum Hint {
    /// This precision would explain the error.
    CoarserPrecision(Precision),
    HoldsProbabilities(Party),
    /// [batch, vocabulary] cannot be told from [position, vocabulary].
    MayBeLastTokens,
    NoisyBaseline(NoisyBaseline),
    InferredPrecision,
    AssumedFloor,
    GenerationsPart,
    /// One side holds logits, and the other logprobs.
    MixedUnits,
    UnknownExpertCount,
}

pub fn hints(selection: &Selection, opinion: &Opinion, findings: &[Finding]) -> Vec<Hint> {
    if selection.setup().side_with_only_ranks().is_some() {
        return Vec::new();
    }
    let floor = &opinion.floor;
    let generations_part = opinion
        .partings
        .iter()
        .any(|parting| parting.kind != PartingKind::DifferentInputs);
    let has_routers = selection
        .setup()
        .states
        .iter()
        .any(|name| name.kind == StateKind::Router);

    let mut hints = Vec::new();
    if let Some(precision) = coarser_precision(selection, opinion, findings) {
        hints.push(Hint::CoarserPrecision(precision));
    }
    if let Some(side) = holder_of_probabilities(selection) {
        hints.push(Hint::HoldsProbabilities(side));
    }
    if !opinion.verdict.passes() && may_be_last_tokens(selection) {
        hints.push(Hint::MayBeLastTokens);
    }
    if let Some(baseline) = floor.noisy_baseline {
        hints.push(Hint::NoisyBaseline(baseline));
    }
    if floor.source != PrecisionSource::Given {
        hints.push(Hint::InferredPrecision);
    }
    if !floor.is_measured() && !selection.is_identical() {
        hints.push(Hint::AssumedFloor);
    }
    if generations_part {
        hints.push(Hint::GenerationsPart);
    }
    if has_mixed_units(selection) {
        hints.push(Hint::MixedUnits);
    }
    if has_routers && opinion.routing.is_none() {
        hints.push(Hint::UnknownExpertCount);
    }
    hints
}

/// The finest 16-bit precision under which the run would pass, where only the size of its error fails it.
fn coarser_precision(selection: &Selection, opinion: &Opinion, findings: &[Finding]) -> Option<Precision> {
    if !opinion.judgement.has(Test::Size) {
        return None;
    }
    let mut grows = false;
    for finding in findings {
        match finding.shape.pattern() {
            Pattern::Uniform => {}
            Pattern::PositionDependent => grows = true,
            _ => return None,
        }
    }
    for precision in [Precision::Fp16, Precision::Bf16] {
        if precision > opinion.floor.precision && judge(&assumed_sample(selection, precision)).evidence.is_empty() {
            // An fp16 cache gives an error that grows with the context, but bf16 arithmetic is as loud at the start.
            return (precision == Precision::Fp16 || !grows).then_some(precision);
        }
    }
    None
}

fn holder_of_probabilities(selection: &Selection) -> Option<Party> {
    let position = selection.positions().next()?;
    // A classifier's few outputs may be probabilities on purpose.
    if position.entries as usize <= FEW_CLASSES {
        return None;
    }
    if holds_probabilities(&position.reference) {
        Some(Party::Reference)
    } else {
        holds_probabilities(&position.candidate).then_some(Party::Candidate)
    }
}

fn holds_probabilities(side: &RowFigures) -> bool {
    let top = side.top().iter().map(|entry| entry.value);
    let sum: f32 = top.clone().sum();
    top.chain(side.at_fixed_ids).all(|value| value >= 0.0) && (NEGLIGIBLE_MASS..1.0 + NEGLIGIBLE_MASS).contains(&sum)
}

fn may_be_last_tokens(selection: &Selection) -> bool {
    const LARGEST_BATCH: usize = 64;
    let [only] = &selection.measurements.sequences[..] else {
        return false;
    };
    let is_bare = only.tokens.is_none() && only.numbered && selection.basis() >= Basis::Sketch;
    is_bare && (2..=LARGEST_BATCH).contains(&only.positions.len())
}

fn has_mixed_units(selection: &Selection) -> bool {
    let first = selection.positions().next();
    selection.basis() >= Basis::Sketch
        && first.is_some_and(|first| first.reference.normalised != first.candidate.normalised)
}
