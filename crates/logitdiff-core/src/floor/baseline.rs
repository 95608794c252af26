//! What a baseline's error shows, beside what its precision implies.

use super::model;
use crate::measure::Position;
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::{limits, stats};

/// A baseline whose error is beyond what the precision usually gives.
#[derive(Debug, Clone, Copy)]
pub struct NoisyBaseline {
    pub ratio: f32,
    /// Whether the candidate lies close to it.
    pub candidate_agrees: bool,
}

pub fn baseline_error(position: &Position) -> Option<f32> {
    position.noise.map(|noise| noise.error)
}

/// Whether the baseline lies far enough from the reference to have been computed in `precision`.
pub fn shows_noise(selection: &Selection, precision: Precision) -> bool {
    let ratios = selection.sound().filter_map(|position| {
        Some(baseline_error(position)? / model::output_rounding(selection.setup(), position, precision))
    });
    let audible = ratios
        .clone()
        .filter(|&ratio| ratio > limits::LEAST_BASELINE_ERROR)
        .count();
    audible > 0 && audible * limits::BASELINE_NOISE_ONE_IN >= ratios.count()
}

/// The median ratio of the errors that are not zero to what `precision` implies.
pub fn level(selection: &Selection, precision: Precision, error: fn(&Position) -> Option<f32>) -> Option<f32> {
    stats::median(selection.sound().filter_map(|position| {
        let error = error(position).filter(|&error| error > 0.0)?;
        Some(error / model::implied_error(selection.setup(), position, precision))
    }))
}

pub fn noisy_baseline(selection: &Selection, precision: Precision) -> Option<NoisyBaseline> {
    let limit = model::widest_room(precision) * limits::ASSUMED.least.doubt;
    let ratio = level(selection, precision, baseline_error).filter(|&ratio| ratio > limit)?;
    let distance = stats::median(selection.positions().filter_map(|position| position.from_baseline));
    Some(NoisyBaseline {
        ratio,
        candidate_agrees: distance.is_some_and(|distance| distance < limits::SHARED_ERROR_DISTANCE),
    })
}

/// Whether a baseline says, or its values show, that it was computed more coarsely than the candidate may be.
pub fn is_coarser_than(selection: &Selection, precision: Precision) -> bool {
    // Quantised weights that the reference has too add no noise.
    let of_reference = selection.setup().reference.provenance.get("precision");
    let stated = selection
        .setup()
        .baselines
        .iter()
        .filter_map(|run| run.provenance.get("precision"));
    let is_shared = |name: &String, own: Precision| own.is_quantised() && Some(name) == of_reference;
    let mut stated = stated.filter_map(|name| name.parse().ok().filter(|&own| !is_shared(name, own)));
    let over_allowed = selection.sound().filter_map(|position| {
        let allowed = match selection.basis() {
            Basis::Dense | Basis::Sketch => model::output_rounding(selection.setup(), position, precision),
            // Top logprobs do not show how large their logits were, and a format may have rounded all of them.
            _ => model::implied_error(selection.setup(), position, precision).max(position.gap.rounding),
        };
        Some(position.noise?.rounding / allowed)
    });
    stated.any(|own: Precision| limits::typical_error(own) > limits::typical_error(precision))
        || stats::median(over_allowed).is_some_and(|ratio| ratio > limits::COARSER_GRID)
}
