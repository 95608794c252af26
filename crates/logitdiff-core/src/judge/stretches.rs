//! The test of stretches: windows of each sequence, of doubling lengths and overlapping by half.

use std::ops::Range;

use super::evidence::{Evidence, Place, Test};
use super::series::{Series, z_among};
use crate::{limits, stats};

pub struct Stretches<'a> {
    series: &'a Series,
    /// Running sums of the log ratio, cut off so that one loud position does not make its window loud.
    sums: Vec<f64>,
}

impl<'a> Stretches<'a> {
    pub fn new(series: &'a Series) -> Self {
        let ceiling = series.stretch_room() + 1.0 + limits::STRETCH_CEILING_DEVIATIONS * series.deviation;
        let mut sum = 0.0;
        let mut sums = vec![sum];
        for item in &series.items {
            sum += f64::from(item.log_ratio.min(ceiling));
            sums.push(sum);
        }
        Self { series, sums }
    }

    /// Holds the loudest window of each length, and each whole sequence, to its limit.
    pub fn test(&self, wander: f32) -> Option<Evidence> {
        let series = self.series;
        let z = z_among((series.items.len() as f32 * series.allowance.run_size_over_sample) as usize / 2);
        let loudest = |length| {
            self.windows(length)
                .max_by(|a, b| self.mean(a).total_cmp(&self.mean(b)))
        };
        let whole_sequences = series.sequences.iter().filter(|sequence| sequence.len() > 2).cloned();
        let weigh = |window: Range<usize>| {
            let (first, last) = (series.items[window.start], series.items[window.end - 1]);
            let place = Place::Stretch {
                sequence: first.sequence,
                first: first.position,
                last: last.position,
            };
            let limit = series.stretch_room() + series.margin(z, wander * series.standard_error([window.len()]));
            series.weigh_part(Test::Stretch, place, self.mean(&window), limit)
        };
        Evidence::strongest(
            self.lengths()
                .filter_map(loudest)
                .chain(whole_sequences)
                .filter_map(weigh),
        )
    }

    /// How much more the windows' means scatter than the standard error says. Only windows on the quiet side are
    /// asked, since a fault cannot have put them there.
    pub fn wander(&self) -> f32 {
        let widest = stats::max(self.lengths().filter_map(|length| self.wander_at(length)));
        widest.unwrap_or(1.0).clamp(1.0, limits::LARGEST_OVERDISPERSION)
    }

    fn wander_at(&self, length: usize) -> Option<f32> {
        let means: Vec<f32> = self.windows(length).map(|window| self.mean(&window)).collect();
        let centre = stats::median(means.iter().copied())?.min(self.series.level);
        let shortfalls: Vec<f32> = means
            .iter()
            .filter(|&&mean| mean < centre)
            .map(|mean| centre - mean)
            .collect();
        if shortfalls.len() < limits::FEWEST_LOW_WINDOWS {
            return None;
        }
        Some(stats::rms(shortfalls)? / self.series.standard_error([length]))
    }

    fn mean(&self, window: &Range<usize>) -> f32 {
        ((self.sums[window.end] - self.sums[window.start]) / window.len() as f64) as f32
    }

    fn windows(&self, length: usize) -> impl Iterator<Item = Range<usize>> {
        let long_enough = self
            .series
            .sequences
            .iter()
            .filter(move |sequence| sequence.len() >= length);
        long_enough.flat_map(move |sequence| {
            let last = sequence.end - length;
            (sequence.start..last)
                .step_by(length / 2)
                .chain([last])
                .map(move |start| start..start + length)
        })
    }

    fn lengths(&self) -> impl Iterator<Item = usize> + use<> {
        let longest = self.series.sequences.iter().map(Range::len).max().unwrap_or(0);
        let doubling = std::iter::successors(Some(limits::SHORTEST_STRETCH), |length| Some(length * 2));
        doubling.take_while(move |&length| length <= longest)
    }
}
