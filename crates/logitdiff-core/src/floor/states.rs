//! The floor of a hidden state or a router: the baseline's error at the same depth, or what the precision implies.

use super::logits::Floor;
use super::model;
use super::points::points;
use crate::judge::{Allowance, Point, Reading, Sample};
use crate::limits::{self, typical_error};
use crate::measure::{ByRole, Role};
use crate::precision::Precision;
use crate::selection::Selection;
use crate::stats;

/// Stands for the infinite error of a state that holds NaN, so that its square is still a number.
const LARGEST_ERROR: f32 = 1e9;

/// For the state with this index. Rows whose logits hold NaN count here too, since a layer is where that starts.
pub fn state_sample(selection: &Selection, floor: &Floor, state: usize) -> Option<Sample> {
    let errors = |point: &Point| -> Option<ByRole<f32>> {
        Some(
            selection
                .position(point)
                .states
                .as_ref()?
                .errors
                .get(state)?
                .map(f32::from),
        )
    };
    let measured: Vec<(Point, ByRole<f32>)> = points(selection, Role::Candidate)
        .filter_map(|point| Some((point, errors(&point)?)))
        .collect();
    let baseline = measured
        .iter()
        .map(|(_, errors)| errors.baseline)
        .filter(|error| error.is_normal());
    let typical = stats::median(baseline).filter(|_| floor.is_measured());
    let noise = StateNoise::new(floor.precision, typical);

    let mut points = Vec::new();
    for (point, errors) in measured.into_iter().filter(|(_, errors)| !errors.candidate.is_nan()) {
        points.push(Point {
            rms: noise.reading(errors, point.position),
            is_uninformative: errors.candidate == 0.0,
            scale: 1.0,
            values: u32::MAX,
            offset: None,
            ..point
        });
    }
    let fp32_level = stats::median(points.iter().map(|point| point.rms.noise))? / typical_error(Precision::Fp32);
    let allowance = Allowance {
        measured: typical.is_some(),
        size: if typical.is_some() {
            limits::MEASURED
        } else {
            limits::ASSUMED
        },
        room: limits::LAYER_ROOM * model::room(floor.precision, fp32_level),
        slope: None,
        has_peaks: false,
        unrelated: 1.0,
        ..floor.sample.allowance
    };
    Some(Sample { points, allowance })
}

struct StateNoise {
    /// The baseline's median error, where the floor is measured.
    typical: Option<f32>,
    assumed: f32,
    least: f32,
}

impl StateNoise {
    fn new(precision: Precision, typical: Option<f32>) -> Self {
        // Router logits are about 1 in size, and the other errors are relative already.
        let assumed = typical_error(precision);
        let least = limits::LEAST_STATE_NOISE
            * if precision == Precision::Fp32 {
                assumed
            } else {
                precision.output_step()
            };
        Self {
            typical,
            assumed,
            least,
        }
    }

    fn reading(&self, errors: ByRole<f32>, position: u32) -> Reading {
        let noise = match self.typical {
            Some(typical)
                if errors.baseline.is_finite() && errors.baseline > limits::NEGLIGIBLE_NOISE_SHARE * typical =>
            {
                errors.baseline
            }
            Some(typical) => typical,
            None => self.assumed,
        };
        let noise = noise.max(self.least).max(model::angle_error(position, 1.0));
        let usual = self.typical.map_or(noise, |typical| typical.max(self.least).min(noise));
        Reading {
            softening: limits::NEGLIGIBLE_NOISE_SHARE * usual,
            ..Reading::new(errors.candidate.min(LARGEST_ERROR), noise)
        }
    }
}
