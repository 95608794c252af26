//! The floor of the logits, and the sample that it makes.

use super::baseline::{NoisyBaseline, noisy_baseline, shows_noise};
use super::inference::PrecisionSource;
use super::model::{self, implied_error, output_rounding};
use super::points;
use crate::judge::{Allowance, Point, Reading, Sample, peak_factor};
use crate::limits::{self, typical_error};
use crate::measure::{Gap, Position, Role, Setup};
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::stats;

pub struct Floor {
    pub precision: Precision,
    pub source: PrecisionSource,
    /// A baseline was given, but is too close to the reference to show the noise.
    pub baseline_shows_no_noise: bool,
    pub noisy_baseline: Option<NoisyBaseline>,
    pub sample: Sample,
}

impl Floor {
    pub fn new(selection: &Selection, precision: Precision, source: PrecisionSource) -> Self {
        let measured = shows_noise(selection, precision);
        let typical = if measured { typical_noise(selection) } else { None };
        Self {
            precision,
            source,
            baseline_shows_no_noise: !measured && selection.sound().any(|position| position.noise.is_some()),
            noisy_baseline: noisy_baseline(selection, precision),
            sample: sample(selection, Role::Candidate, precision, typical.as_ref()),
        }
    }

    /// Whether the noise is a baseline's.
    pub fn is_measured(&self) -> bool {
        self.sample.allowance.measured
    }
}

/// The errors beside what `precision` implies, whatever the baseline shows.
pub fn assumed_sample(selection: &Selection, precision: Precision) -> Sample {
    sample(selection, Role::Candidate, precision, None)
}

/// The baseline's errors beside what the precision implies, so that it can be judged like any other run.
pub fn baseline_sample(selection: &Selection, floor: &Floor) -> Sample {
    let mut sample = sample(selection, Role::Baseline, floor.precision, None);
    // A precision that was read off the baseline's size cannot object to that size, unless none is left to explain it.
    sample.allowance.judges_size &= floor.source != PrecisionSource::Baseline || floor.precision == Precision::Bf16;
    sample
}

/// `typical` is the baseline's median gap, where the floor is measured.
fn sample(selection: &Selection, role: Role, precision: Precision, typical: Option<&Gap>) -> Sample {
    let mut points = Vec::with_capacity(selection.rows.len());
    for point in points::points(selection, role) {
        let position = selection.position(&point);
        let Some(gap) = position.gap_of(role).filter(|_| position.fault.is_none()) else {
            continue;
        };
        let (rms, peak) = match typical {
            Some(typical) => measured_readings(selection.setup(), position, precision, typical),
            None => assumed_readings(selection.setup(), position, gap, precision),
        };
        points.push(Point { rms, peak, ..point });
    }
    soften(selection, &mut points, precision);
    let allowance = allowance(selection, &points, precision, typical.is_some());
    Sample { points, allowance }
}

/// The baseline's median gap, for positions where it has none of its own.
fn typical_noise(selection: &Selection) -> Option<Gap> {
    let gaps = || {
        selection
            .sound()
            .filter_map(|position| position.noise)
            .filter(|gap| gap.error > 0.0)
    };
    Some(Gap {
        error: stats::median(gaps().map(|gap| gap.error))?,
        peak: stats::median(gaps().map(|gap| gap.peak))?,
        rounding: stats::median(gaps().map(|gap| gap.rounding))?,
        ..Gap::default()
    })
}

/// The RMS and the peak.
fn measured_readings(setup: &Setup, position: &Position, precision: Precision, typical: &Gap) -> (Reading, Reading) {
    let gap = &position.gap;
    // A few values may be close by chance. Where they are the same, the baseline ran the reference's own arithmetic.
    let least_audible = if position.entries < limits::FEW_VALUES {
        0.0
    } else {
        limits::NEGLIGIBLE_NOISE_SHARE * typical.error
    };
    let is_audible = |noise: &Gap| noise.error > least_audible;
    let noise = position.noise.filter(is_audible).unwrap_or(*typical);

    // The candidate may be stored more coarsely than the baseline. Logprobs in 16 bits are rounded a second time,
    // after their logits, so none of that rounding is the baseline's too.
    let has_whole_rows = setup.basis >= Basis::Sketch;
    let is_rounded_again = position.candidate.normalised && !position.reference.normalised && has_whole_rows;
    let common_rounding = if is_rounded_again {
        0.0
    } else {
        gap.rounding.min(noise.rounding)
    };
    let added_rounding = (gap.rounding * gap.rounding - common_rounding * common_rounding).sqrt();

    let scale = model::scale(setup, position);
    let least = output_rounding(setup, position, precision)
        .max(model::angle_error(position.index, scale))
        .max(limits::LEAST_FP32_NOISE * typical_error(Precision::Fp32) * scale);
    let mut rms = Reading::new(gap.error, noise.error.hypot(added_rounding).max(least));
    if has_whole_rows && position.entries >= limits::MANY_VALUES && position.reference.stored_precision.is_none() {
        rms.shared_variance = limits::ROUNDING_DISCOUNT * gap.rounding.min(rms.noise).powi(2);
    }
    let to_peak = peak_factor(position.entries);
    let peak_noise = noise
        .peak
        .hypot(added_rounding * to_peak)
        .max(rms.noise)
        .max(least * to_peak);
    (rms, Reading::new(gap.peak, peak_noise))
}

/// The RMS and the peak.
fn assumed_readings(setup: &Setup, position: &Position, gap: &Gap, precision: Precision) -> (Reading, Reading) {
    let reference_rounding = position
        .reference
        .stored_precision
        .map_or(0.0, |stored| output_rounding(setup, position, stored));
    let noise = implied_error(setup, position, precision).max(gap.rounding.hypot(reference_rounding));
    // The best logits are the largest, and so are rounded the most.
    let top_step = model::top_binade(position).unwrap_or(0.0) * precision.output_step();
    let peak_noise = (noise * peak_factor(position.entries)).hypot(top_step);
    (Reading::new(gap.error, noise), Reading::new(gap.peak, peak_noise))
}

/// Keeps an error that is near zero by chance from making a wild ratio.
fn soften(selection: &Selection, points: &mut [Point], precision: Precision) {
    let median = stats::median(points.iter().map(|point| point.rms.noise)).unwrap_or(0.0);
    let may_all_be_quiet = points.len() < limits::FEW_POSITIONS;
    for point in points {
        let mut typical = median;
        if may_all_be_quiet {
            typical = typical.max(implied_error(selection.setup(), selection.position(point), precision));
        }
        let share = limits::SOFTENING / point.values.saturating_sub(1).max(1) as f32;
        point.rms.softening = (share * typical).max(limits::NEGLIGIBLE_NOISE_SHARE * typical.min(point.rms.noise));
        point.peak.softening = point.rms.softening;
    }
}

fn allowance(selection: &Selection, points: &[Point], precision: Precision, measured: bool) -> Allowance {
    let floor_over_implied = |precision: Precision| {
        let implied = |point: &Point| implied_error(selection.setup(), selection.position(point), precision);
        stats::median(points.iter().map(|point| point.rms.noise / implied(point))).unwrap_or(1.0)
    };
    let size = if measured {
        limits::MEASURED
    } else if floor_over_implied(precision) > limits::ASSUMED.least.doubt {
        limits::STORAGE
    } else {
        limits::ASSUMED
    };
    let has_rows =
        selection.basis() > Basis::ActualToken && points.iter().any(|point| point.values >= limits::FEW_VALUES);
    Allowance {
        measured,
        size,
        lossy: precision.is_quantised() || selection.options.accepts_loss(),
        judges_size: !selection.options.accepts_loss(),
        room: model::room(precision, floor_over_implied(Precision::Fp32)),
        slope: has_rows.then(|| slope_room(selection, precision, measured)),
        unrelated: match selection.basis() {
            Basis::Dense | Basis::Sketch if has_rows => limits::UNRELATED_ROW,
            Basis::TopK => limits::UNRELATED_TOP_LOGPROBS,
            _ => limits::UNRELATED_NATS / limits::USUAL_SPREAD,
        },
        has_peaks: has_rows,
        run_size_over_sample: 1.0 + selection.measurements.left_out as f32 / selection.rows.len().max(1) as f32,
    }
}

fn slope_room(selection: &Selection, precision: Precision, measured: bool) -> f32 {
    let step = precision.output_step().max(limits::FINEST_SLOPE_ROOM);
    let baseline_slope = stats::median(selection.sound().filter_map(|position| Some(position.noise?.slope)));
    step + baseline_slope
        .filter(|_| measured)
        .map_or(limits::ASSUMED_SLOPE * step, f32::abs)
}
