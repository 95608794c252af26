//! What is still to be explained, and what every pattern asks of it.

use super::finding::Shape;
use crate::judge::{ChannelSummary, Judgement, Point, Sample, judge};
use crate::selection::Selection;
use crate::{limits, stats};

pub struct Case<'a> {
    pub selection: &'a Selection<'a>,
    pub sample: Sample,
    pub judgement: Judgement,
}

/// A pattern that holds.
pub struct Found {
    pub shape: Shape,
    /// The points as they would be without its fault.
    pub rest: Vec<Point>,
    /// The ratio to the noise that is left where the fault was, if the points do not show it.
    pub remaining: Option<f32>,
}

impl Case<'_> {
    pub fn points(&self) -> &[Point] {
        &self.sample.points
    }

    /// Of the channel that shows the fault.
    pub fn summary(&self) -> &ChannelSummary {
        self.judgement.failing_channel()
    }

    /// On that channel. A row that is quieter than the noise is no cleaner than one at it.
    pub fn log_ratio(&self, point: &Point) -> f32 {
        let summary = self.summary();
        let level = if self.sample.allowance.judges_size {
            summary.level.min(0.0)
        } else {
            summary.level
        };
        point
            .reading(summary.channel)
            .log_ratio()
            .max(level - limits::HIGH_ERROR_DEVIATIONS * summary.deviation)
    }

    pub fn mean_log_ratio<'a>(&self, points: impl IntoIterator<Item = &'a Point>) -> Option<f32> {
        stats::mean(points.into_iter().map(|point| self.log_ratio(point)))
    }

    pub fn is_loud(&self, point: &Point) -> bool {
        self.log_ratio(point) > self.summary().clean + limits::HIGH_ERROR_DEVIATIONS * self.summary().deviation
    }

    pub fn fails_with(&self, points: &[Point]) -> bool {
        judge(&self.sample.with_points(points.iter().copied())).fails()
    }

    /// The sequences that fail by themselves, or all of them where only their sum does.
    pub fn wrong_sequences(&self) -> Vec<&[Point]> {
        let clearly_loud = self.summary().clean + limits::CLEAR_STEP.ln();
        let is_wrong = |points: &&[Point]| self.mean_log_ratio(*points) > Some(clearly_loud) || self.fails_with(points);
        let wrong: Vec<&[Point]> = self.sample.sequences().filter(is_wrong).collect();
        if wrong.is_empty() {
            self.sample.sequences().collect()
        } else {
            wrong
        }
    }

    /// The numbers, in the reference, of the sequences that these points lie in.
    pub fn sequence_numbers<'a>(&self, points: impl IntoIterator<Item = &'a Point>) -> Vec<usize> {
        let mut numbers: Vec<usize> = points
            .into_iter()
            .map(|point| self.selection.sequence(point).index)
            .collect();
        numbers.dedup();
        numbers
    }
}

/// The point with only `error` left.
pub fn left_with(point: &Point, error: f32) -> Point {
    let ratio = error / point.rms.noise;
    let ratio = if ratio < limits::ROUGH_REMAINDER { 1.0 } else { ratio };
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

/// At most `most` of the items, evenly spread.
pub fn sampled<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> + Clone {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}
