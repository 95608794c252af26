//! How much error would a correct run have in the logits at each position?
//!
//! That is the **noise**, and the noise at all positions is the **floor**. An error is the RMS distance of a row from
//! the reference's. The floor is **measured** where a baseline, a run known to be correct, shows an error of its own.
//! Otherwise it is **assumed** from the precision, by the formula in `model`.
//!
//! ```text
//! measured noise = max( √(baseline's error² + added rounding²),  least noise )
//! assumed noise  = max( the error that the precision implies,  the rounding that the stored values show )
//! ```
//!
//! - The **added rounding** is what the candidate has from being stored more coarsely than the baseline.
//! - The **least noise** is what no run in the precision can avoid: the rounding of its logits, of RoPE's angles at
//!   late positions, and of fp32 itself.
//! - Where the baseline all but equals the reference, as it often does at position 0, its median error stands in.
//!
//! Two corrections then apply to the error and the noise alike:
//!
//! - Both now hold the candidate's rounding, which makes them comparable but pulls their ratio towards 1, and so hides
//!   faults. So 70% of its variance is taken out of both, and the rest is left as room, since it is only an estimate.
//!   This needs a baseline, whole rows of many values, and a reference that was not rounded itself.
//! - A small **softening** is added to both in quadrature, so that neither is near zero by chance.
//!
//! For example, the candidate's error is 0.07, and its logits are stored in bf16, which rounds them by 0.03. The
//! baseline's error is 0.05, and it is stored in fp32. So the noise is √(0.05² + 0.03²) = 0.058. A variance of
//! 0.7 × 0.03² is taken out of both, and the softening is a tenth of the noise. That leaves an error of 0.0656 and a
//! noise of 0.0530, so the ratio that the judge tests is 1.24.
//!
//! Each row's **peak**, its largest single difference, gets a noise in the same way, but no rounding is taken out of
//! it.
//!
//! In the code, a `Gap` holds one run's distances from the reference at a position. `position.gap` is the candidate's,
//! and `position.noise` is the baseline's, before any of the above. A *sound* row is one without NaN or the like.

use super::baseline::{NoisyBaseline, noisy_baseline, shows_noise};
use super::inference::PrecisionSource;
use super::model::{self, implied_error, output_rounding};
use super::points::points;
use super::settings::settings;
use crate::judge::{Point, Reading, Sample, peak_factor};
use crate::limits::{self, typical_error};
use crate::measure::{Gap, Position, Role, Setup};
use crate::precision::Precision;
use crate::selection::Selection;
use crate::stats;

pub struct Floor {
    /// The precision that the candidate is held to, and how it was known.
    pub precision: Precision,
    pub source: PrecisionSource,
    /// A baseline was given, but lies too close to the reference for this precision. The floor is then assumed.
    pub baseline_shows_no_noise: bool,
    pub noisy_baseline: Option<NoisyBaseline>,
    /// The candidate's error and the noise at each position, for the judge.
    pub sample: Sample,
}

impl Floor {
    pub fn new(selection: &Selection, precision: Precision, source: PrecisionSource) -> Self {
        let has_baseline = selection.sound().any(|position| position.noise.is_some());
        let shows_noise = shows_noise(selection, precision);
        let baseline_median = if shows_noise {
            median_baseline_gap(selection)
        } else {
            None
        };
        Self {
            precision,
            source,
            baseline_shows_no_noise: has_baseline && !shows_noise,
            noisy_baseline: noisy_baseline(selection, precision),
            sample: sample(selection, Role::Candidate, precision, baseline_median.as_ref()),
        }
    }

    /// Whether the noise is a baseline's.
    pub fn is_measured(&self) -> bool {
        self.sample.settings.measured
    }
}

/// The candidate's errors against the assumed floor, even where there is a baseline.
pub fn assumed_sample(selection: &Selection, precision: Precision) -> Sample {
    sample(selection, Role::Candidate, precision, None)
}

/// The baseline's errors against the assumed floor, so that the baseline can be judged like any other run.
pub fn baseline_sample(selection: &Selection, floor: &Floor) -> Sample {
    let mut sample = sample(selection, Role::Baseline, floor.precision, None);
    // Where the precision was guessed from the size of the baseline's error, testing that size against it would be
    // circular. But bf16 is the coarsest guess, which is also made for an error of any larger size, so there the test
    // stays.
    if floor.source == PrecisionSource::Baseline && floor.precision != Precision::Bf16 {
        sample.settings.judges_size = false;
    }
    sample
}

/// The errors of `role` with their noise. The floor is measured if `baseline_median` is given, and otherwise assumed.
fn sample(selection: &Selection, role: Role, precision: Precision, baseline_median: Option<&Gap>) -> Sample {
    let setup = selection.setup();
    let mut sound_points = Vec::with_capacity(selection.rows.len());
    for mut point in points(selection, role) {
        let position = selection.position(&point);
        // A row with NaN or the like has no error to test. The verdict deals with it.
        if position.fault.is_some() {
            continue;
        }
        let Some(gap) = position.gap_of(role) else {
            continue;
        };
        (point.rms, point.peak) = match baseline_median {
            Some(median) => measured_readings(setup, position, precision, median),
            None => assumed_readings(setup, position, gap, precision),
        };
        sound_points.push(point);
    }
    soften(selection, &mut sound_points, precision);
    Sample {
        settings: settings(selection, &sound_points, precision, baseline_median.is_some()),
        points: sound_points,
    }
}

/// The baseline's median error, peak and rounding, over the rows where it differs from the reference.
fn median_baseline_gap(selection: &Selection) -> Option<Gap> {
    let (mut errors, mut peaks, mut roundings) = (Vec::new(), Vec::new(), Vec::new());
    for position in selection.sound() {
        if let Some(gap) = position.noise
            && gap.error > 0.0
        {
            errors.push(gap.error);
            peaks.push(gap.peak);
            roundings.push(gap.rounding);
        }
    }
    Some(Gap {
        error: stats::median(errors)?,
        peak: stats::median(peaks)?,
        rounding: stats::median(roundings)?,
        ..Gap::default()
    })
}

/// The candidate's RMS and peak at one position, each with its measured noise.
fn measured_readings(setup: &Setup, position: &Position, precision: Precision, median: &Gap) -> (Reading, Reading) {
    let candidate = &position.gap;
    let baseline = baseline_gap_or_median(position, median);
    let added_rounding = added_rounding(setup, position, &baseline);
    let least_noise = least_noise(setup, position, precision);

    let mut rms = Reading::new(candidate.error, baseline.error.hypot(added_rounding).max(least_noise));
    // The rounding in an error is known only over many values, and only if the reference was not rounded too.
    let has_many_values = model::has_whole_rows(setup) && position.entries >= limits::MANY_VALUES;
    if has_many_values && position.reference.stored_precision.is_none() {
        rms.shared_variance = limits::ROUNDING_DISCOUNT * candidate.rounding.min(rms.noise).powi(2);
    }

    let peak_over_rms = peak_factor(position.entries);
    let least_peak_noise = rms.noise.max(least_noise * peak_over_rms);
    let peak_noise = baseline.peak.hypot(added_rounding * peak_over_rms);
    (rms, Reading::new(candidate.peak, peak_noise.max(least_peak_noise)))
}

/// The baseline's figures at this position, or its medians if it has no row here or a negligible error. A negligible
/// error means that it did the reference's own arithmetic here. A correct candidate may do other arithmetic.
fn baseline_gap_or_median(position: &Position, median: &Gap) -> Gap {
    // An error over a few values is often small by chance, so there only an exact zero is negligible.
    let negligible = if position.entries < limits::FEW_VALUES {
        0.0
    } else {
        limits::NEGLIGIBLE_NOISE_SHARE * median.error
    };
    match position.noise {
        Some(gap) if gap.error > negligible => gap,
        _ => *median,
    }
}

/// The RMS rounding error that the candidate's stored values have beyond the baseline's.
fn added_rounding(setup: &Setup, position: &Position, baseline: &Gap) -> f32 {
    let own = position.gap.rounding;
    // Logprobs in 16 bits were rounded a second time, after their logits. The baseline has none of that rounding.
    let only_candidate_has_logprobs = position.candidate.normalised && !position.reference.normalised;
    let shared = if only_candidate_has_logprobs && model::has_whole_rows(setup) {
        0.0
    } else {
        own.min(baseline.rounding)
    };
    (own * own - shared * shared).sqrt()
}

/// The error that any run in `precision` may have, however close the baseline came.
fn least_noise(setup: &Setup, position: &Position, precision: Precision) -> f32 {
    let scale = model::scale(setup, position);
    let fp32_arithmetic = limits::LEAST_FP32_NOISE * typical_error(Precision::Fp32) * scale;
    output_rounding(setup, position, precision)
        .max(model::angle_error(position.index, scale))
        .max(fp32_arithmetic)
}

/// The RMS and the peak of `gap`, each with its assumed noise.
fn assumed_readings(setup: &Setup, position: &Position, gap: &Gap, precision: Precision) -> (Reading, Reading) {
    let reference_rounding = match position.reference.stored_precision {
        Some(stored) => output_rounding(setup, position, stored),
        None => 0.0,
    };
    let stored_rounding = gap.rounding.hypot(reference_rounding);
    let noise = implied_error(setup, position, precision).max(stored_rounding);

    // The best logits are the largest, so they are rounded the most, and one of their steps adds to the peak.
    // A step of a float is in proportion to the power of two below it, its binade.
    let top_step = model::top_binade(position).unwrap_or(0.0) * precision.output_step();
    let peak_noise = (noise * peak_factor(position.entries)).hypot(top_step);
    (Reading::new(gap.error, noise), Reading::new(gap.peak, peak_noise))
}

/// Sets each point's softening. For a row of n values it is 0.5 × median noise / (n − 1), so it matters most
/// for a single logprob. It is at least a tenth of the median noise or of the point's own, whichever is less.
fn soften(selection: &Selection, points: &mut [Point], precision: Precision) {
    let median_noise = stats::median(points.iter().map(|point| point.rms.noise)).unwrap_or(0.0);
    let has_few_points = points.len() < limits::FEW_POSITIONS;
    for point in points {
        let mut usual_noise = median_noise;
        if has_few_points {
            // Then even the median may be small by chance.
            usual_noise = usual_noise.max(implied_error(selection.setup(), selection.position(point), precision));
        }
        let share = limits::SOFTENING / point.values.saturating_sub(1).max(1) as f32;
        let least = limits::NEGLIGIBLE_NOISE_SHARE * usual_noise.min(point.rms.noise);
        point.rms.softening = (share * usual_noise).max(least);
        point.peak.softening = point.rms.softening;
    }
}
