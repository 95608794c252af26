//! Positions that may be flips, where the runs lack the routers or the gates that would show it.
//!
//! A suspect stands out from its sequence, and has the size of a flip. Some faults look the same, so suspects count
//! only in the widest allowance: they can make a failure `inconclusive`, and never a pass. The rest of this file rules
//! them out where they can be told from flips.

use std::collections::BTreeMap;

use super::counts::{assumed_flips, class_by_count};
use super::flips::Flips;
use super::token::Class;
use crate::judge::{Channel, Judgement, Point, Sample, Test};
use crate::measure::Role;
use crate::precision::Precision;
use crate::{limits, stats};

/// By their sequence and row.
#[derive(Default)]
pub struct Suspects(BTreeMap<(u32, u32), Point>);

impl Suspects {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, point: &Point) -> bool {
        self.0.contains_key(&(point.sequence, point.row))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The one that lies furthest above its noise.
    pub fn largest(&self) -> Option<&Point> {
        self.0.values().max_by(|a, b| a.ratio().total_cmp(&b.ratio()))
    }
}

/// `judgement` is the sample's, which fails.
pub fn suspects(flips: &Flips, role: Role, sample: &Sample, judgement: &Judgement) -> Suspects {
    if flips.routers.show_every_flip() || !may_hide_flips(flips, sample) || has_other_shape(judgement) {
        return Suspects::default();
    }
    let mut suspects = Suspects::default();
    for points in sample.sequences() {
        let outstanding_from = least_outstanding_error(points);
        for (index, point) in points.iter().enumerate() {
            // An early flip's echo can raise the whole sequence, and then it stands out only from the positions before.
            let before = &points[index.saturating_sub(limits::FEW_POSITIONS)..index];
            let error_before = stats::median(before.iter().map(|point| point.rms.error));
            let jumps = error_before.is_some_and(|usual| point.rms.error > limits::FLIP_STANDOUT * usual);
            let stands_out = jumps || point.rms.error > outstanding_from;
            if !stands_out
                || point.rms.error <= limits::FLIP_STANDOUT * point.rms.noise
                || flips.at(role, point).is_some()
            {
                continue;
            }
            // A row that is further off than a flip usually is may still be one, if the next positions show its echo.
            let is_large_flip = flips.is_mixture
                && point.rms.error > limits::SMALLEST_FLIP * point.scale
                && has_faint_echo(point, &points[index + 1..], judgement.rms().level);
            if is_large_flip || is_flip_sized(point.rms.error, point, flips.largest_flip(role)) {
                suspects.0.insert((point.sequence, point.row), *point);
            }
        }
    }
    let expected = assumed_flips(sample.points.len(), flips.precision);
    let are_too_many = class_by_count(suspects.0.len(), expected) == Class::TooFrequent;
    if are_too_many || (flips.precision == Precision::Fp32 && !are_rare_and_echo(&suspects, sample, judgement)) {
        return Suspects::default();
    }
    suspects
}

/// The error from which a position stands out from its sequence. A short one does not show its own median.
pub fn least_outstanding_error(points: &[Point]) -> f32 {
    let usual = if points.len() < limits::FEW_POSITIONS {
        points.iter().map(|point| point.rms.noise).reduce(f32::min)
    } else {
        stats::median(points.iter().map(|point| point.rms.error))
    };
    limits::FLIP_STANDOUT * usual.unwrap_or(0.0)
}

fn is_flip_sized(error: f32, point: &Point, largest_flip: f32) -> bool {
    (limits::SMALLEST_FLIP..=largest_flip).contains(&(error / point.scale))
}

/// Whether the model may be a mixture whose flips the floor does not show.
fn may_hide_flips(flips: &Flips, sample: &Sample) -> bool {
    if flips.is_mixture {
        return true;
    }
    // From bf16 on, flips are so many that they are part of any floor.
    flips.precision < Precision::Bf16 && !baseline_is_dense(flips, sample)
}

/// Whether the baseline is long enough that a mixture's would have flipped, and has no position that stands out.
fn baseline_is_dense(flips: &Flips, sample: &Sample) -> bool {
    let expected = assumed_flips(sample.points.len(), flips.precision);
    if !sample.settings.measured || class_by_count(expected as usize, 0.0) != Class::TooFrequent {
        return false;
    }
    let median = stats::median(sample.later_points().map(|point| point.rms.noise)).unwrap_or(0.0);
    let mut points = sample.later_points();
    !points.any(|point| {
        point.rms.noise > limits::FLIP_STANDOUT * median
            && is_flip_sized(point.rms.noise, point, flips.largest_flip(Role::Candidate))
    })
}

/// A flip moves a whole row, and strikes each sequence at positions of its own.
fn has_other_shape(judgement: &Judgement) -> bool {
    judgement.failing_channel().channel == Channel::Peak || judgement.failures().any(|found| found.test == Test::Column)
}

/// In fp32 a flip is so rare that most sequences have none, and the noise is so low that its echo is plain to see.
fn are_rare_and_echo(suspects: &Suspects, sample: &Sample, judgement: &Judgement) -> bool {
    let mut first_positions = Vec::new();
    for points in sample.sequences() {
        let Some(first) = points.iter().position(|point| suspects.contains(point)) else {
            continue;
        };
        let (flip, after) = (&points[first], &points[first + 1..]);
        if first_positions.contains(&flip.position) || !has_faint_echo(flip, after, judgement.rms().level) {
            return false;
        }
        first_positions.push(flip.position);
    }
    first_positions.len() <= (sample.sequences().count() / 2).max(1)
}

/// A row that was only written wrongly has no echo, and a fault that sets in does not stand out from what follows it.
/// `clean_level` is the log ratio of the run's clean part.
fn has_faint_echo(flip: &Point, after: &[Point], clean_level: f32) -> bool {
    let next = &after[..after.len().min(limits::FEW_POSITIONS)];
    let next_level = stats::median(next.iter().map(|point| point.rms.log_ratio()));
    let next_error = stats::median(next.iter().map(|point| point.rms.error));
    let later_error = stats::median(after.iter().map(|point| point.rms.error));
    let (Some(next_level), Some(next_error), Some(later_error)) = (next_level, next_error, later_error) else {
        return false;
    };
    next_level > clean_level + limits::CLEAR_STEP.ln()
        && flip.rms.error > limits::FLIP_STANDOUT * next_error.max(later_error)
}
