//! The noise to expect at each position: a baseline's, or else what the precision implies.

use super::inference::PrecisionSource;
use super::judged::Judged;

use super::sample::{Allowance, Point, Reading, Sample};
use crate::limits::{self, typical_error};
use crate::measure::kernel::binade;
use crate::measure::{Gap, Position};
use crate::run::Basis;
use crate::{Precision, stats};

pub struct Floor {
    pub precision: Precision,
    pub source: PrecisionSource,
    /// A baseline was given, but is too close to the reference to show the noise.
    pub silent_baseline: bool,
    pub sample: Sample,
}

impl Judged<'_> {
    pub fn floor(&self) -> Floor {
        let (precision, source) = self.precision();
        let measured = self.baseline_shows_noise(precision);
        let silent_baseline = !measured && self.sound().any(|position| position.noise.is_some());
        Floor { precision, source, silent_baseline, sample: self.sample(precision, measured) }
    }

    pub(super) fn baseline_shows_noise(&self, precision: Precision) -> bool {
        let ratios = || {
            self.sound().filter_map(|position| Some(position.noise?.error / self.output_rounding(position, precision)))
        };
        let audible = ratios().filter(|&ratio| ratio > limits::SILENT_BASELINE).count();
        audible > 0 && audible * 10 >= ratios().count()
    }

    /// The standard deviation of the logits, which the noise is proportional to.
    pub fn scale(&self, position: &Position) -> f32 {
        match position.shape {
            // Few values can lie close together by chance, which does not make their errors small.
            Some(shape) if self.measurements.setup.width < Some(256) => shape.spread.max(shape.binade).max(1.0),
            Some(shape) if self.basis() >= Basis::Sketch => shape.spread.max(f32::MIN_POSITIVE),
            _ => limits::USUAL_SPREAD,
        }
    }

    /// The error of rounding the logits to `precision`, at the least.
    fn output_rounding(&self, position: &Position, precision: Precision) -> f32 {
        let magnitude = match position.shape {
            _ if self.basis() < Basis::Sketch => top_binade(position).map_or(limits::USUAL_SPREAD, |top| top / 2.0),
            Some(shape) if !position.reference.normalised => shape.binade,
            _ => self.scale(position) / 2.0,
        };
        (magnitude * precision.output_step() / 12_f32.sqrt()).max(f32::MIN_POSITIVE)
    }

    /// The typical error of arithmetic in `precision`.
    pub fn implied(&self, position: &Position, precision: Precision) -> f32 {
        let scale = self.scale(position);
        let rounding = match self.basis() {
            Basis::Dense | Basis::Sketch => self.output_rounding(position, precision),
            _ => top_binade(position).unwrap_or(limits::USUAL_TOP_BINADE) * precision.output_step() / 12_f32.sqrt(),
        };
        (typical_error(precision) * scale).hypot(rounding).hypot(angle_error(position, scale))
    }

    pub fn sample(&self, precision: Precision, measured: bool) -> Sample {
        let typical = measured.then(|| self.typical_noise()).flatten();
        let all_first = self.all_first();
        let sound = self.rows.iter().filter(|(_, _, position)| position.fault.is_none());
        let mut points: Vec<Point> = sound
            .map(|row| {
                let position = row.2;
                let (error, peak) = match &typical {
                    Some(typical) => self.measured_readings(position, precision, typical),
                    None => self.assumed_readings(position, precision),
                };
                Point { error, peak, ..self.point(row, all_first) }
            })
            .collect();
        self.soften(&mut points, precision);
        let allowance = self.allowance(&points, precision, typical.is_some());
        Sample { points, allowance }
    }

    /// The baseline's median gap, for positions where it has none of its own.
    fn typical_noise(&self) -> Option<Gap> {
        let gaps = || self.sound().filter_map(|position| position.noise).filter(|gap| gap.error > 0.0);
        Some(Gap {
            error: stats::median(gaps().map(|gap| gap.error))?,
            peak: stats::median(gaps().map(|gap| gap.peak))?,
            rounding: stats::median(gaps().map(|gap| gap.rounding))?,
            ..Gap::default()
        })
    }

    fn measured_readings(&self, position: &Position, precision: Precision, typical: &Gap) -> (Reading, Reading) {
        let by_chance = position.entries < 4;
        let is_audible = |noise: &Gap| by_chance || noise.error > limits::SILENT_POSITION * typical.error;
        let (gap, noise) = (&position.gap, position.noise.filter(is_audible).unwrap_or(*typical));
        // Logprobs in 16 bits are rounded a second time, after their logits.
        let again = position.candidate.normalised && !position.reference.normalised && self.basis() >= Basis::Sketch;
        let common = if again { 0.0 } else { gap.rounding.min(noise.rounding) };
        let added = (gap.rounding * gap.rounding - common * common).sqrt();

        let scale = self.scale(position);
        let least = self.output_rounding(position, precision).max(angle_error(position, scale));
        let least = least.max(limits::QUIETEST_FP32 * typical_error(Precision::Fp32) * scale);
        let level = noise.error.hypot(added).max(least);
        let discounts =
            self.basis() >= Basis::Sketch && position.entries >= 256 && position.reference.stored_precision.is_none();
        let shared = if discounts { limits::ROUNDING_DISCOUNT * gap.rounding.min(level).powi(2) } else { 0.0 };
        let peak_level = noise.peak.hypot(self.peak_of(position, added)).max(level);
        (
            Reading { error: gap.error, noise: level, shared, softening: 0.0 },
            Reading { error: gap.peak, noise: peak_level.max(self.peak_of(position, least)), ..Reading::default() },
        )
    }

    fn assumed_readings(&self, position: &Position, precision: Precision) -> (Reading, Reading) {
        let stored = position.reference.stored_precision.map_or(0.0, |stored| self.output_rounding(position, stored));
        let noise = self.implied(position, precision).max(position.gap.rounding.hypot(stored));
        // The best logits are the largest, and so are rounded the most.
        let top_step = top_binade(position).unwrap_or(0.0) * precision.output_step();
        (
            Reading { error: position.gap.error, noise, ..Reading::default() },
            Reading {
                error: position.gap.peak,
                noise: self.peak_of(position, noise).hypot(top_step),
                ..Reading::default()
            },
        )
    }

    fn peak_of(&self, position: &Position, error: f32) -> f32 {
        error * peak_factor(position.entries)
    }

    fn soften(&self, points: &mut [Point], precision: Precision) {
        // A handful of positions may all be quiet by chance.
        let few = points.len() < 8;
        let typical = stats::median(points.iter().map(|point| point.error.noise)).unwrap_or(0.0);
        for point in points {
            let share = 0.5 / point.entries.saturating_sub(1).max(1) as f32;
            let typical = if few { typical.max(self.implied(self.position(point), precision)) } else { typical };
            point.error.softening = (share * typical).max(limits::SILENT_POSITION * typical.min(point.error.noise));
            point.peak.softening = point.error.softening;
        }
    }

    fn allowance(&self, points: &[Point], precision: Precision, measured: bool) -> Allowance {
        let in_fp32 =
            points.iter().map(|point| point.error.noise / self.implied(self.position(point), Precision::Fp32));
        let room = match precision {
            Precision::Fp32 => fp32_room(stats::median(in_fp32).unwrap_or(1.0)),
            _ => 1.0,
        };
        let has_rows = self.basis() > Basis::ActualToken && points.iter().any(|point| point.entries > 3);
        let baseline_slope = stats::median(self.sound().filter_map(|position| Some(position.noise?.slope)));
        let slope = limits::SLOPE_STEPS * precision.output_step().max(Precision::Fp16.output_step());
        let beyond_arithmetic =
            points.iter().map(|point| point.error.noise / self.implied(self.position(point), precision));
        let band = match measured {
            true => limits::MEASURED,
            false if stats::median(beyond_arithmetic) > Some(limits::ASSUMED.least[0]) => limits::STORAGE,
            false => limits::ASSUMED,
        };
        Allowance {
            measured,
            band,
            lossy: precision.is_quantised() || self.options.accepts_loss(),
            judges_size: !self.options.accepts_loss(),
            room,
            slope: has_rows.then(|| slope + baseline_slope.filter(|_| measured).map_or(slope / 2.0, f32::abs)),
            unrelated: match self.basis() {
                Basis::Dense | Basis::Sketch if has_rows => limits::UNRELATED_ROW,
                Basis::TopK => 2.0 * limits::UNRELATED_ROW,
                _ => limits::UNRELATED_NATS / limits::USUAL_SPREAD,
            },
            has_peaks: has_rows,
        }
    }
}

/// How much wider the rooms are in fp32, where the floor is `level` times fp32's typical error.
pub fn fp32_room(level: f32) -> f32 {
    (limits::FP32_REACH / level).clamp(1.0, limits::FP32_ROOM)
}

/// The largest of so many normal values, in deviations.
pub fn peak_factor(entries: u32) -> f32 {
    (2.0 * (entries as f32).ln()).max(1.0).sqrt()
}

fn angle_error(position: &Position, scale: f32) -> f32 {
    typical_error(Precision::Fp32) * scale * position.index as f32 / limits::ANGLE_ERROR_POSITION
}

/// The binade of the best logit, where a side holds logits.
fn top_binade(position: &Position) -> Option<f32> {
    let side = [&position.reference, &position.candidate].into_iter().find(|side| !side.normalised)?;
    Some(binade(side.top().first()?.value))
}
