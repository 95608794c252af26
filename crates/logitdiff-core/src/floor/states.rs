//! How much error would a correct run have in a hidden state, or in a router's logits?
//!
//! That is the state's noise. It is found as for the logits, but more simply, since a hidden state's error is relative
//! to its size, and router logits are about 1 in size anyway. At each position,
//!
//! ```text
//! noise = max( expected error,  least noise,  the error of fp32 rotary angles at this position )
//! ```
//!
//! - With a baseline, a run known to be correct, the expected error is the baseline's in the same state. Its median
//!   stands in where it has none, or under a tenth of that. Without one, it is the precision's typical error.
//! - The least noise is a tenth of the precision's rounding step, or in fp32 of its typical error.
//!
//! For example, a bf16 candidate has a relative error of 0.03 in layer 5, where the baseline has 0.01. The least noise
//! is 0.1 / 128 = 0.0008, so the noise is 0.01, and the judge sees a ratio of 3.0. Without the baseline, the noise is
//! bf16's typical 0.02, and the ratio is 1.5.

use super::logits::Floor;
use super::model;
use super::points::points;
use crate::judge::{Point, Reading, Sample, TestSettings};
use crate::limits::{self, typical_error};
use crate::measure::{ByRole, Role};
use crate::precision::Precision;
use crate::selection::Selection;
use crate::stats;

/// Stands for the infinite error of a state that holds NaN, so that its square is still a number.
const LARGEST_ERROR: f32 = 1e9;

/// The errors and the noise of the state with this index. None where no position has it.
///
/// Positions whose logits hold NaN count here too, since a layer is where that starts.
pub fn state_sample(selection: &Selection, floor: &Floor, state: usize) -> Option<Sample> {
    let noise = StateNoise::new(selection, floor, state);
    let mut state_points = Vec::new();
    for point in points(selection, Role::Candidate) {
        let Some(errors) = selection.position(&point).state_errors(state) else {
            continue;
        };
        // NaN marks a state that was not compared here.
        if errors.candidate.is_nan() {
            continue;
        }
        state_points.push(Point {
            rms: noise.reading(errors, point.position),
            is_uninformative: errors.candidate == 0.0,
            scale: 1.0,
            // A state has many values, and no test needs to know how many.
            values: u32::MAX,
            offset: None,
            ..point
        });
    }

    let median_noise = stats::median(state_points.iter().map(|point| point.rms.noise))?;
    let floor_over_fp32 = median_noise / typical_error(Precision::Fp32);
    let measured = noise.baseline_median.is_some();
    let settings = TestSettings {
        measured,
        size: if measured { limits::MEASURED } else { limits::ASSUMED },
        room: limits::LAYER_ROOM * model::extra_room(floor.precision, floor_over_fp32),
        slope: None,
        has_peaks: false,
        unrelated: 1.0,
        ..floor.sample.settings
    };
    Some(Sample {
        points: state_points,
        settings,
    })
}

/// What one state's noise at any position follows from.
struct StateNoise {
    /// The baseline's median error in this state. None where the noise is assumed.
    baseline_median: Option<f32>,
    assumed: f32,
    least: f32,
}

impl StateNoise {
    fn new(selection: &Selection, floor: &Floor, state: usize) -> Self {
        let baseline_median = if floor.is_measured() {
            median_baseline_error(selection, state)
        } else {
            None
        };
        let assumed = typical_error(floor.precision);
        let least = match floor.precision {
            Precision::Fp32 => limits::LEAST_STATE_NOISE * assumed,
            coarser => limits::LEAST_STATE_NOISE * coarser.output_step(),
        };
        Self {
            baseline_median,
            assumed,
            least,
        }
    }

    fn reading(&self, errors: ByRole<f32>, position: u32) -> Reading {
        let noise = self
            .expected_error(errors.baseline)
            .max(self.least)
            .max(model::angle_error(position, 1.0));
        // The softening is added to the error and the noise alike, so that neither is near zero by chance.
        let usual_noise = match self.baseline_median {
            Some(median) => median.max(self.least).min(noise),
            None => noise,
        };
        Reading {
            softening: limits::NEGLIGIBLE_NOISE_SHARE * usual_noise,
            ..Reading::new(errors.candidate.min(LARGEST_ERROR), noise)
        }
    }

    fn expected_error(&self, baseline_error: f32) -> f32 {
        let Some(median) = self.baseline_median else {
            return self.assumed;
        };
        if baseline_error.is_finite() && baseline_error > limits::NEGLIGIBLE_NOISE_SHARE * median {
            baseline_error
        } else {
            median
        }
    }
}

/// Over the positions where the baseline's error in this state is finite and not zero.
fn median_baseline_error(selection: &Selection, state: usize) -> Option<f32> {
    let mut baseline_errors = Vec::new();
    for position in selection.positions() {
        if let Some(errors) = position.state_errors(state)
            && errors.baseline.is_normal()
        {
            baseline_errors.push(errors.baseline);
        }
    }
    stats::median(baseline_errors)
}
