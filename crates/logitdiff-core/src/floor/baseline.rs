//! Does the baseline's error fit the precision that the candidate is held to?
//!
//! A baseline is a correct run whose distance from the reference, its error, stands for the noise. One with too little
//! error would fail correct candidates, and one with too much would hide bugs. So it is compared with two figures from
//! `model`: the error that the precision **implies**, and the smaller error of just **rounding** the logits to it.
//!
//! ```text
//! shows noise:   error > 0.25 × rounding,   at one position in ten or more
//! noisy:         median(error / implied) > 2.2          (7 times that in fp32)
//! coarser:       median(the rounding that its values show / rounding) > 4,   or its file states a coarser precision
//! ```
//!
//! For example, bf16 implies an error of 0.0607 for some rows, of which rounding is 0.009. A baseline with an error of
//! 0.00001 shows no noise: it was computed in fp32, and is not used. One with 0.05 is ordinary. One with 0.2 is noisy,
//! at 3.3 times the implied error. That one is still used, but it is reported, and the verdict checks whether the
//! candidate shares its error.

use super::model;
use crate::limits::{self, typical_error};
use crate::measure::{Position, Role, Setup};
use crate::precision::Precision;
use crate::selection::Selection;
use crate::stats;

/// A baseline with more error than its precision usually gives.
#[derive(Debug, Clone, Copy)]
pub struct NoisyBaseline {
    /// The median of its error over the implied one.
    pub ratio: f32,
    /// Whether the candidate lies far closer to it than to the reference. Then the two share a fault, or the reference
    /// has one.
    pub candidate_agrees: bool,
}

/// Whether the baseline lies far enough from the reference to have been computed in `precision`. False without one.
pub fn shows_noise(selection: &Selection, precision: Precision) -> bool {
    let (mut positions, mut with_noise) = (0, 0);
    for position in selection.sound() {
        let Some(baseline) = position.noise else {
            continue;
        };
        positions += 1;
        let rounding = model::output_rounding(selection.setup(), position, precision);
        if baseline.error / rounding > limits::LEAST_BASELINE_ERROR {
            with_noise += 1;
        }
    }
    with_noise > 0 && with_noise * limits::BASELINE_NOISE_ONE_IN >= positions
}

/// The error of the candidate or the baseline at a position, over what `precision` implies. None where that run has no
/// row or an identical one, which it could have in any precision.
pub fn error_over_implied(setup: &Setup, position: &Position, role: Role, precision: Precision) -> Option<f32> {
    let error = position.gap_of(role)?.error;
    if error > 0.0 {
        Some(error / model::implied_error(setup, position, precision))
    } else {
        None
    }
}

/// The median of that for the baseline. None where there is no baseline, or it equals the reference.
pub fn baseline_over_implied(selection: &Selection, precision: Precision) -> Option<f32> {
    let setup = selection.setup();
    let mut ratios = Vec::new();
    for position in selection.sound() {
        ratios.extend(error_over_implied(setup, position, Role::Baseline, precision));
    }
    stats::median(ratios)
}

pub fn noisy_baseline(selection: &Selection, precision: Precision) -> Option<NoisyBaseline> {
    let ratio = baseline_over_implied(selection, precision)?;
    // This is where a candidate without a baseline would be in doubt.
    let limit = model::largest_extra_room(precision) * limits::ASSUMED.least.doubt;
    let distance = stats::median(selection.positions().filter_map(|position| position.from_baseline));
    let candidate_agrees = matches!(distance, Some(distance) if distance < limits::SHARED_ERROR_DISTANCE);
    (ratio > limit).then_some(NoisyBaseline {
        ratio,
        candidate_agrees,
    })
}

/// Whether a baseline was computed more coarsely than the candidate may be.
pub fn is_coarser_than(selection: &Selection, precision: Precision) -> bool {
    states_coarser_precision(selection.setup(), precision) || shows_coarser_rounding(selection, precision)
}

fn states_coarser_precision(setup: &Setup, precision: Precision) -> bool {
    let of_reference = setup.reference.provenance.get("precision");
    for baseline in &setup.baselines {
        let Some(name) = baseline.provenance.get("precision") else {
            continue;
        };
        let Ok(stated) = name.parse::<Precision>() else {
            continue;
        };
        // Quantised weights that the reference has too add no noise.
        let shares_weights = stated.is_quantised() && Some(name) == of_reference;
        if !shares_weights && typical_error(stated) > typical_error(precision) {
            return true;
        }
    }
    false
}

fn shows_coarser_rounding(selection: &Selection, precision: Precision) -> bool {
    let setup = selection.setup();
    let mut ratios = Vec::new();
    for position in selection.sound() {
        let Some(baseline) = position.noise else {
            continue;
        };
        let allowed = if model::has_whole_rows(setup) {
            model::output_rounding(setup, position, precision)
        } else {
            // Top logprobs do not show how large their logits were, so more is allowed. A file format may also have
            // rounded the candidate's values just as much.
            model::implied_error(setup, position, precision).max(position.gap.rounding)
        };
        ratios.push(baseline.rounding / allowed);
    }
    matches!(stats::median(ratios), Some(ratio) if ratio > limits::COARSER_GRID)
}
