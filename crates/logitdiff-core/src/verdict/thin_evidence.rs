//! Outcomes that lie between a pass and a failure.

use super::doubts::Doubt;
use super::greedy;
use super::layers::Layers;
use super::partings::{JudgedParting, PartingKind};
use crate::floor::{Floor, PrecisionSource};
use crate::judge::{Judgement, Point};
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::{limits, stats};

pub fn doubts(
    selection: &Selection,
    floor: &Floor,
    judgement: &Judgement,
    partings: &[JudgedParting],
    layers: Option<&Layers>,
) -> Vec<Doubt> {
    let divergence = layers.and_then(|layers| layers.divergence.as_ref());
    let unjudged = partings.iter().find(|parting| parting.kind == PartingKind::Unjudged);
    let doubts = [
        selection.setup().side_with_only_ranks().map(|_| Doubt::OnlyRanks),
        judgement
            .evidence
            .iter()
            .find(|evidence| !evidence.fails)
            .copied()
            .map(Doubt::Borderline),
        divergence.map(|divergence| Doubt::DivergentLayer(divergence.state.clone())),
        unjudged.map(|parting| Doubt::UnjudgedParting {
            sequence: parting.sequence,
        }),
        greedy::other_token(selection, floor, partings),
        greedy::cut_short(selection),
        quiet_baseline(selection, floor),
        clean_start(floor),
        too_few_logprobs(selection, floor),
    ];
    doubts.into_iter().flatten().collect()
}

/// A baseline that differs from the reference, but by less than its precision would, contradicts the assumed floor.
fn quiet_baseline(selection: &Selection, floor: &Floor) -> Option<Doubt> {
    if !floor.baseline_shows_no_noise || floor.precision == Precision::Fp32 {
        return None;
    }
    let noise = stats::median(selection.positions().filter_map(|position| Some(position.noise?.error)))?;
    let error = stats::median(selection.positions().map(|position| position.gap.error))?;
    (noise > 0.0 && error > limits::FP32_ROOM * noise).then(|| Doubt::QuietBaseline { ratio: error / noise })
}

/// A coarse precision rounds at position 0 too, so an error that spares it is not explained by one.
fn clean_start(floor: &Floor) -> Option<Doubt> {
    let is_guessed = floor.source == PrecisionSource::Baseline;
    if !is_guessed || floor.precision == Precision::Fp32 || !floor.sample.settings.has_peaks {
        return None;
    }
    let relative_error = |point: &Point| point.rms.error / point.scale;
    let first = stats::max(floor.sample.first_points().map(relative_error))?;
    let later = stats::median(floor.sample.later_points().map(relative_error))?;
    let fp32_reach = limits::CLEAN_START_REACH * limits::typical_error(Precision::Fp32);
    (first < fp32_reach && later >= fp32_reach).then_some(Doubt::CleanStart)
}

fn too_few_logprobs(selection: &Selection, floor: &Floor) -> Option<Doubt> {
    let count = selection.rows.len();
    let is_thin = selection.basis() == Basis::ActualToken && count < limits::FEWEST_LOGPROBS;
    (is_thin && floor.precision > Precision::Fp32 && !selection.is_identical()).then_some(Doubt::TooFewLogprobs(count))
}
