//! The part of a failing run that is still to be explained, and the questions that every pattern asks of it.
//!
//! A point is one position's error beside its noise. Patterns work on its log ratio, ln(error / noise). A point is
//! loud where that is more than two standard deviations above the highest level that the judge calls clean.

use super::finding::Shape;
use crate::judge::{ChannelSummary, Judgement, Point, Sample, judge};
use crate::selection::Selection;
use crate::{limits, stats};

pub struct Failure<'a> {
    pub selection: &'a Selection<'a>,
    /// The points, without the faults that have been explained so far.
    pub sample: Sample,
    /// What the judge says of those points.
    pub judgement: Judgement,
}

/// What a pattern returns where it holds.
pub struct Explained {
    pub shape: Shape,
    /// The points as they would be without its fault.
    pub rest: Vec<Point>,
    /// The ratio to the noise that is left where the fault was, if `rest` does not show it.
    pub remaining: Option<f32>,
}

impl Explained {
    pub fn new(shape: Shape, rest: Vec<Point>) -> Self {
        Self {
            shape,
            rest,
            remaining: None,
        }
    }

    pub fn leaving(mut self, ratio: f32) -> Self {
        self.remaining = Some(ratio);
        self
    }
}

impl Failure<'_> {
    pub fn points(&self) -> &[Point] {
        &self.sample.points
    }

    /// The judge's figures for the channel that shows the fault: the RMS error, unless only the peak fails.
    pub fn summary(&self) -> &ChannelSummary {
        self.judgement.failing_channel()
    }

    /// On that channel, and cut off from below: a row that is far quieter than the noise must not make up for loud
    /// ones.
    pub fn log_ratio(&self, point: &Point) -> f32 {
        let summary = self.summary();
        let usual = if self.sample.settings.judges_size {
            summary.level.min(0.0)
        } else {
            summary.level
        };
        let lowest = usual - limits::HIGH_ERROR_DEVIATIONS * summary.deviation;
        point.reading(summary.channel).log_ratio().max(lowest)
    }

    pub fn mean_log_ratio<'a>(&self, points: impl IntoIterator<Item = &'a Point>) -> Option<f32> {
        stats::mean(points.into_iter().map(|point| self.log_ratio(point)))
    }

    /// The mean log ratio without position 0, which is loud in correct runs.
    pub fn level_past_position_0(&self, points: &[Point]) -> Option<f32> {
        self.mean_log_ratio(points.iter().filter(|point| !point.is_first))
    }

    pub fn is_loud(&self, point: &Point) -> bool {
        let summary = self.summary();
        self.log_ratio(point) > summary.clean + limits::HIGH_ERROR_DEVIATIONS * summary.deviation
    }

    pub fn loud_among(&self, points: &[Point]) -> Vec<Point> {
        points.iter().filter(|point| self.is_loud(point)).copied().collect()
    }

    /// Whether the judge would fail a run of only these points.
    pub fn fails_with(&self, points: &[Point]) -> bool {
        judge(&self.sample.with_points(points.iter().copied())).fails()
    }

    /// The sequences that fail by themselves, or all of them where they fail only together.
    pub fn wrong_sequences(&self) -> Vec<&[Point]> {
        let clearly_loud = self.summary().clean + limits::CLEAR_STEP.ln();
        let mut wrong = Vec::new();
        for points in self.sample.sequences() {
            if self.mean_log_ratio(points) > Some(clearly_loud) || self.fails_with(points) {
                wrong.push(points);
            }
        }
        if wrong.is_empty() {
            wrong.extend(self.sample.sequences());
        }
        wrong
    }

    /// The numbers, in the reference, of the sequences that these points lie in.
    pub fn sequence_numbers<'a>(&self, points: impl IntoIterator<Item = &'a Point>) -> Vec<usize> {
        let mut numbers = Vec::new();
        for point in points {
            numbers.push(self.selection.sequence(point).index);
        }
        numbers.dedup();
        numbers
    }
}

/// The point as it would be if only `error` were left of its error.
pub fn with_error(point: &Point, error: f32) -> Point {
    let mut ratio = error / point.rms.noise;
    // `error` is estimated from a few values, so a small multiple of the noise is no sign of a second fault.
    if ratio < limits::ROUGH_REMAINDER {
        ratio = 1.0;
    }
    let mut left = Point {
        slope: 0.0,
        top: None,
        offset: None,
        ..*point
    };
    left.rms.error = (ratio * point.rms.noise).min(point.rms.error);
    left.peak.error = (ratio * point.peak.noise).min(point.peak.error);
    left
}
