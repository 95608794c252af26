//! Reasons why a run that did not fail cannot be passed either.

use super::layers::Layers;
use super::partings::{JudgedParting, PartingKind};
use super::unseen_flips::FlipLike;
use crate::align::Parting;
use crate::floor::{Floor, PrecisionSource};
use crate::judge::{Evidence, Judgement, Point};
use crate::measure::Fault;
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::{limits, stats};

/// Sequences are numbered as in the reference.
#[derive(Debug, Clone)]
pub enum Doubt {
    BrokenReference {
        sequence: usize,
        position: u32,
    },
    OtherInputs {
        sequence: usize,
        parting: Parting,
    },
    MissingSequences(Vec<usize>),
    MostlyUnscored {
        compared: usize,
        expected: usize,
    },
    /// The reference puts this much of its probability on ids from `width` on, which the candidate lacks.
    CutVocabulary {
        mass: f32,
        width: usize,
    },
    FlipLike(FlipLike),
    /// Past the limit for doubt, and short of the one for failure.
    Borderline(Evidence),
    /// A layer leaves the noise, though the logits do not.
    DivergentLayer(usize),
    UnjudgedParting {
        sequence: usize,
    },
    UselessBaseline,
    /// The baseline and the candidate agree, far from the reference.
    SharedError,
    /// The baseline is too quiet for its precision, and the error is this many times the baseline's.
    QuietBaseline {
        ratio: f32,
    },
    /// Position 0 matches as in fp32, and the rest does not.
    CleanStart,
    TooFewLogprobs(usize),
}

impl Doubt {
    /// Whether part of the reference was not compared, so that a user's rule cannot settle it either.
    pub fn is_about_inputs(&self) -> bool {
        matches!(
            self,
            Self::BrokenReference { .. }
                | Self::OtherInputs { .. }
                | Self::MissingSequences(_)
                | Self::MostlyUnscored { .. }
                | Self::CutVocabulary { .. }
        )
    }
}

pub fn about_inputs(selection: &Selection, partings: &[JudgedParting]) -> Vec<Doubt> {
    let other_inputs = partings.iter().find(|parting| parting.kind == PartingKind::DifferentInputs);
    let doubts = [
        broken_reference(selection),
        other_inputs.map(|found| Doubt::OtherInputs { sequence: found.sequence, parting: found.parting }),
        missing_sequences(selection),
        mostly_unscored(selection),
        cut_vocabulary(selection),
    ];
    doubts.into_iter().flatten().collect()
}

pub fn about_evidence(
    selection: &Selection,
    floor: &Floor,
    judgement: &Judgement,
    partings: &[JudgedParting],
    layers: Option<&Layers>,
) -> Vec<Doubt> {
    let divergence = layers.and_then(|layers| layers.divergence.as_ref());
    let unjudged = partings.iter().find(|parting| parting.kind == PartingKind::Unjudged);
    let doubts = [
        judgement.evidence.iter().find(|evidence| !evidence.fails).copied().map(Doubt::Borderline),
        divergence.map(|divergence| Doubt::DivergentLayer(divergence.state.layer)),
        unjudged.map(|parting| Doubt::UnjudgedParting { sequence: parting.sequence }),
        useless_baseline(floor),
        shared_error(floor),
        quiet_baseline(selection, floor),
        clean_start(floor),
        too_few_logprobs(selection, floor),
    ];
    doubts.into_iter().flatten().collect()
}

fn broken_reference(selection: &Selection) -> Option<Doubt> {
    let mut rows = selection.rows.iter();
    let broken = rows.find(|row| matches!(row.position.fault.as_deref(), Some(Fault::BrokenReference)))?;
    Some(Doubt::BrokenReference {
        sequence: selection.sequence_number(broken.sequence),
        position: broken.position.index,
    })
}

fn missing_sequences(selection: &Selection) -> Option<Doubt> {
    let mut missing = selection.measurements.missing.clone();
    for sequence in &selection.measurements.sequences {
        let has_something_to_score = sequence.tokens.as_ref().is_none_or(|tokens| tokens.len() > 1);
        if sequence.positions.is_empty() && sequence.parting.is_none() && has_something_to_score {
            missing.push(sequence.index);
        }
    }
    missing.sort_unstable();
    (!missing.is_empty()).then_some(Doubt::MissingSequences(missing))
}

fn mostly_unscored(selection: &Selection) -> Option<Doubt> {
    let sequences = &selection.measurements.sequences;
    let compared: usize = sequences.iter().map(|sequence| sequence.positions.len()).sum();
    // A sequence's last row has no next token, and so no logprob.
    let expected: usize = sequences.iter().map(|sequence| sequence.expected.saturating_sub(1)).sum();
    (limits::MOST_EXPECTED_PER_SCORED * compared < expected).then_some(Doubt::MostlyUnscored { compared, expected })
}

/// An engine's padding may hold any value, but a model's own ids that the candidate lacks are not padding.
fn cut_vocabulary(selection: &Selection) -> Option<Doubt> {
    let mass = stats::mean(selection.positions().map(|position| position.cut_mass))?;
    (mass > limits::NEGLIGIBLE_MASS).then_some(Doubt::CutVocabulary { mass, width: selection.setup().width? })
}

fn useless_baseline(floor: &Floor) -> Option<Doubt> {
    let share = stats::median(floor.sample.points.iter().map(|point| point.rms.noise / point.scale))?;
    (floor.is_measured() && share > limits::USELESS_BASELINE).then_some(Doubt::UselessBaseline)
}

/// Two runs that agree far from the reference either share a fault, or show the reference's.
fn shared_error(floor: &Floor) -> Option<Doubt> {
    let baseline = floor.loud_baseline?;
    let is_beyond_noise = baseline.ratio > limits::ASSUMED.room.fail * floor.sample.allowance.room;
    (baseline.candidate_agrees && is_beyond_noise).then_some(Doubt::SharedError)
}

/// A baseline that differs from the reference, but by less than its precision would, contradicts the assumed floor.
fn quiet_baseline(selection: &Selection, floor: &Floor) -> Option<Doubt> {
    if !floor.silent_baseline || floor.precision == Precision::Fp32 {
        return None;
    }
    let noise = stats::median(selection.positions().filter_map(|position| Some(position.noise?.error)))?;
    let error = stats::median(selection.positions().map(|position| position.gap.error))?;
    (noise > 0.0 && error > limits::FP32_ROOM * noise).then(|| Doubt::QuietBaseline { ratio: error / noise })
}

/// A coarse precision rounds at position 0 too, so an error that spares it is not explained by one.
fn clean_start(floor: &Floor) -> Option<Doubt> {
    let is_guessed = matches!(floor.source, PrecisionSource::ErrorSize | PrecisionSource::Baseline);
    if !is_guessed || floor.precision == Precision::Fp32 || !floor.sample.allowance.has_peaks {
        return None;
    }
    let relative_error = |point: &Point| point.rms.error / point.scale;
    let first = stats::max(floor.sample.first_points().map(relative_error))?;
    let later = stats::median(floor.sample.later_points().map(relative_error))?;
    let fp32_reach = limits::CLEAN_START_REACH * limits::typical_error(Precision::Fp32);
    (first < fp32_reach && later >= fp32_reach && later > limits::CLEAN_START_CONTRAST * first)
        .then_some(Doubt::CleanStart)
}

fn too_few_logprobs(selection: &Selection, floor: &Floor) -> Option<Doubt> {
    let count = selection.rows.len();
    let is_thin = selection.basis() == Basis::ActualToken && count < limits::FEWEST_LOGPROBS;
    (is_thin && floor.precision > Precision::Fp32 && !selection.is_identical()).then_some(Doubt::TooFewLogprobs(count))
}
