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
    let hints = [
        coarser_precision(selection, opinion, findings).map(Hint::CoarserPrecision),
        holder_of_probabilities(selection).map(Hint::HoldsProbabilities),
        (!opinion.verdict.passes() && may_be_last_tokens(selection)).then_some(Hint::MayBeLastTokens),
        floor.noisy_baseline.map(Hint::NoisyBaseline),
        (floor.source != PrecisionSource::Given).then_some(Hint::InferredPrecision),
        (!floor.is_measured() && !selection.is_identical()).then_some(Hint::AssumedFloor),
        generations_part.then_some(Hint::GenerationsPart),
        has_mixed_units(selection).then_some(Hint::MixedUnits),
        (has_routers && opinion.routing.is_none()).then_some(Hint::UnknownExpertCount),
    ];
    hints.into_iter().flatten().collect()
}

fn coarser_precision(selection: &Selection, opinion: &Opinion, findings: &[Finding]) -> Option<Precision> {
    let patterns = || findings.iter().map(|finding| finding.shape.pattern());
    let is_shapeless = patterns().all(|pattern| matches!(pattern, Pattern::Uniform | Pattern::PositionDependent));
    if !is_shapeless || !opinion.judgement.has(Test::Size) {
        return None;
    }
    let explains = |&precision: &Precision| {
        precision > opinion.floor.precision && judge(&assumed_sample(selection, precision)).evidence.is_empty()
    };
    let precision = [Precision::Fp16, Precision::Bf16].into_iter().find(explains)?;
    // Long contexts make an f16 cache louder too, but bf16 arithmetic is as loud at the start.
    let grows = patterns().any(|pattern| pattern == Pattern::PositionDependent);
    (precision == Precision::Fp16 || !grows).then_some(precision)
}

fn holder_of_probabilities(selection: &Selection) -> Option<Party> {
    let position = selection
        .positions()
        .next()
        .filter(|position| position.entries as usize > FEW_CLASSES)?;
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
