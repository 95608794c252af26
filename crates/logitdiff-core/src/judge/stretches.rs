//! Is the error too large in a stretch of one sequence?
//!
//! A fault such as a lost block of the cache spoils a few positions, which the whole run's mean dilutes. So each
//! sequence is cut into windows of 8, 16, 32, ... positions that overlap by half. The worst window of each length, and
//! each whole sequence, is tested by its mean log ratio, ln(error / noise), where the noise is a correct run's error:
//!
//! ```text
//! fail if   mean log ratio  >  level + ln(room) + t × overdispersion × standard error of the window's mean
//! ```
//!
//! - With a baseline, the level is 0 and the room, for differences between correct kernels, is 1.35. Without one, the
//!   level is that of the run's least erroneous part, the room is 2.8, and a window just past the limit is only in
//!   doubt.
//! - t grows with the number of windows, since the worst of many is high by chance.
//! - The **overdispersion** is how many times more the windows' means scatter than their standard error predicts, as
//!   they do where the noise depends on the text. It is estimated here, and the other tests of means use it too.
//!
//! For example, a run with a baseline has 100 positions at a ratio of about 1, except for 16 in a row at 3. One log
//! ratio has a standard deviation of 0.19, which gives a window of 16 a standard error of 0.088. There are about 50
//! windows, for which t is 4.64, and the overdispersion is 1. The limit is 1.35 × e^(4.64 × 0.088) = 2.03, so the
//! window fails, although the whole run's mean ratio is only 1.19.

use std::ops::Range;

use super::evidence::{Evidence, Place, Test};
use super::series::{Series, z_among};
use crate::{limits, stats};

/// A window is a range of indices into the series' items, within one sequence.
type Window = Range<usize>;

pub struct Stretches<'a> {
    series: &'a Series,
    /// Entry i is the sum of the first i log ratios, so that any window's mean takes one subtraction.
    prefix_sums: Vec<f64>,
}

impl<'a> Stretches<'a> {
    pub fn new(series: &'a Series) -> Self {
        // Log ratios are capped, so that one wrong position does not fail its whole window. `spikes` tests those.
        let cap = series.part_limit() + 1.0 + limits::STRETCH_CEILING_DEVIATIONS * series.deviation;
        let mut sum = 0.0;
        let mut prefix_sums = vec![sum];
        for item in &series.items {
            sum += f64::from(item.log_ratio.min(cap));
            prefix_sums.push(sum);
        }
        Self { series, prefix_sums }
    }

    pub fn test(&self, overdispersion: f32) -> Option<Evidence> {
        let series = self.series;
        let mut suspects = Vec::new();
        for length in self.window_lengths() {
            suspects.extend(self.worst_window(length));
        }
        for sequence in &series.sequences {
            if sequence.len() > 2 {
                suspects.push(sequence.clone());
            }
        }

        // n positions have n/4 windows of 8, n/8 of 16 and so on, which is n/2 in all.
        let positions_in_run = (series.items.len() as f32 * series.settings.run_size_over_sample) as usize;
        let z = z_among(positions_in_run / 2);
        let mut found = Vec::new();
        for window in suspects {
            let standard_error = overdispersion * series.standard_error([window.len()]);
            let log_limit = series.part_limit() + series.margin(z, standard_error);
            found.extend(series.check_part(Test::Stretch, self.place(&window), self.mean(&window), log_limit));
        }
        Evidence::strongest(found)
    }

    /// The largest overdispersion at any length of window, kept between 1 and 4.
    pub fn overdispersion(&self) -> f32 {
        let mut estimates = Vec::new();
        for length in self.window_lengths() {
            estimates.extend(self.overdispersion_at(length));
        }
        let largest = stats::max(estimates).unwrap_or(1.0);
        largest.clamp(1.0, limits::LARGEST_OVERDISPERSION)
    }

    /// The observed scatter of the windows' means, over the predicted one.
    ///
    /// Only windows under the centre are used. A fault raises means and never lowers them, so it cannot widen its own
    /// limit in this way. For the same reason the centre is never above the level of a clean part.
    fn overdispersion_at(&self, length: usize) -> Option<f32> {
        let mut means = Vec::new();
        for window in self.windows(length) {
            means.push(self.mean(&window));
        }
        let centre = stats::median(means.iter().copied())?.min(self.series.level);
        let mut distances_under = Vec::new();
        for mean in means {
            if mean < centre {
                distances_under.push(centre - mean);
            }
        }
        if distances_under.len() < limits::FEWEST_LOW_WINDOWS {
            return None;
        }
        Some(stats::rms(distances_under)? / self.series.standard_error([length]))
    }

    fn worst_window(&self, length: usize) -> Option<Window> {
        let windows = self.windows(length).into_iter();
        windows.max_by(|a, b| self.mean(a).total_cmp(&self.mean(b)))
    }

    /// All windows of this length. They overlap by half, and each sequence's last one ends where the sequence does.
    fn windows(&self, length: usize) -> Vec<Window> {
        let mut windows = Vec::new();
        for sequence in &self.series.sequences {
            if sequence.len() < length {
                continue;
            }
            let last_start = sequence.end - length;
            for start in (sequence.start..last_start).step_by(length / 2) {
                windows.push(start..start + length);
            }
            windows.push(last_start..sequence.end);
        }
        windows
    }

    /// 8, 16, 32 and so on, as far as the longest sequence goes.
    fn window_lengths(&self) -> Vec<usize> {
        let longest = self.series.sequences.iter().map(Range::len).max().unwrap_or(0);
        let mut lengths = Vec::new();
        let mut length = limits::SHORTEST_STRETCH;
        while length <= longest {
            lengths.push(length);
            length *= 2;
        }
        lengths
    }

    /// The mean of the window's capped log ratios.
    fn mean(&self, window: &Window) -> f32 {
        let sum = self.prefix_sums[window.end] - self.prefix_sums[window.start];
        (sum / window.len() as f64) as f32
    }

    fn place(&self, window: &Window) -> Place {
        let (first, last) = (self.series.items[window.start], self.series.items[window.end - 1]);
        Place::Stretch {
            sequence: first.sequence,
            first: first.position,
            last: last.position,
        }
    }
}
