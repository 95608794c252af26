//! Chooses the judge's limits for the logits. The better the noise is known, the tighter they are.
//!
//! | the noise is | the run's mean ratio of error to noise fails from, at the least |
//! | --- | --- |
//! | measured by a baseline | 1.3 |
//! | mostly the known rounding of stored values | 1.9 |
//! | assumed from the precision | 9, with doubt from 2.2 |

use super::model;
use crate::judge::{Point, TestSettings};
use crate::limits::{self, SizeLimits};
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::stats;

/// `points` have their noise already, and `measured` says whether a baseline gave it.
pub fn settings(selection: &Selection, points: &[Point], precision: Precision, measured: bool) -> TestSettings {
    let accepts_loss = selection.options.accepts_loss();
    // Only a row of several values has a slope and a peak.
    let has_rows =
        selection.basis() > Basis::ActualToken && points.iter().any(|point| point.values >= limits::FEW_VALUES);
    let slope = if has_rows {
        Some(slope_room(selection, precision, measured))
    } else {
        None
    };
    TestSettings {
        measured,
        size: size_limits(selection, points, precision, measured),
        lossy: precision.is_quantised() || accepts_loss,
        judges_size: !accepts_loss,
        room: model::extra_room(precision, noise_over_implied(selection, points, Precision::Fp32)),
        slope,
        unrelated: unrelated_share(selection.basis(), has_rows),
        has_peaks: has_rows,
        run_size_over_sample: 1.0 + selection.measurements.left_out as f32 / selection.rows.len().max(1) as f32,
    }
}

fn size_limits(selection: &Selection, points: &[Point], precision: Precision, measured: bool) -> SizeLimits {
    if measured {
        limits::MEASURED
    } else if noise_over_implied(selection, points, precision) > limits::ASSUMED.least.doubt {
        // Without a baseline, only the rounding of stored values lifts the noise so far over the implied error.
        limits::STORAGE
    } else {
        limits::ASSUMED
    }
}

/// The median of the points' noise over the error that `precision` implies.
fn noise_over_implied(selection: &Selection, points: &[Point], precision: Precision) -> f32 {
    let mut ratios = Vec::with_capacity(points.len());
    for point in points {
        let implied = model::implied_error(selection.setup(), selection.position(point), precision);
        ratios.push(point.rms.noise / implied);
    }
    stats::median(ratios).unwrap_or(1.0)
}

/// The slope that a correct run may have. A constant that is rounded to the precision can scale all logits by one step.
/// The baseline's own slope is added to that, or without one half a step.
fn slope_room(selection: &Selection, precision: Precision, measured: bool) -> f32 {
    let step = precision.output_step().max(limits::FINEST_SLOPE_ROOM);
    let baseline_slope = stats::median(selection.sound().filter_map(|position| Some(position.noise?.slope)));
    match baseline_slope {
        Some(slope) if measured => step + slope.abs(),
        _ => step + limits::ASSUMED_SLOPE * step,
    }
}

/// The error of a row that has nothing to do with the reference's, as a share of the logits' standard deviation.
fn unrelated_share(basis: Basis, has_rows: bool) -> f32 {
    match basis {
        Basis::Dense | Basis::Sketch if has_rows => limits::UNRELATED_ROW,
        Basis::TopK => limits::UNRELATED_TOP_LOGPROBS,
        _ => limits::UNRELATED_NATS / limits::USUAL_SPREAD,
    }
}
