//! How far can chance move the mean of a run's log ratios?
//!
//! A position's log ratio is ln(error / noise): the candidate's distance from the reference, over a correct run's. The
//! tests take means of it, and this file gives them the **margin** to allow for chance, in three steps.
//!
//! ```text
//! deviation²     = (f × mean(step²) / 2  +  6 × 0.3²) / (f + 6)       f = 2/3 × the number of steps
//! standard error = deviation × √( Σ (n × min(n, 3) + 0.03 n²) ) / Σ n     n = the positions taken from each sequence
//! margin         = t × standard error                                t = Student's quantile, f + 6 degrees of freedom
//! ```
//!
//! 1. The **deviation** is the standard deviation of one log ratio. It is estimated from the steps between neighbours,
//!    and not about the mean, so that a fault's own jump or trend does not widen the limit that should catch it. A
//!    prior of 0.3, worth 6 degrees of freedom, steadies it in a short run. For rows of many values it
//!    counts as at most 0.6, or 1.2 in a lossy run.
//! 2. The **standard error** of a mean allows for positions not being independent. Three neighbours count as one, and
//!    3% of the variance is common to a whole sequence, so more sequences help more than longer ones.
//! 3. Student's quantile allows for the deviation being an estimate.
//!
//! For example, one sequence has 100 log ratios that alternate between 0.1 and -0.1. Its 99 steps are 0.2, so f is 66
//! and the deviation is √((66 × 0.02 + 0.54) / 72) = 0.161. The standard error of their mean is
//! 0.161 × √(300 + 300) / 100 = 0.039. A run fails at a normal quantile of 3.3, for which t is 3.44. So the margin is
//! 0.135: chance may raise the mean ratio by 15%.
//!
//! The file also finds the **level**: the log ratio that a clean part of the run should have. That is 0 where a
//! baseline measured the noise. Where the noise is only assumed, or a loss is accepted, see [`own_level`].

use std::f32::consts::SQRT_2;
use std::ops::Range;

use super::evidence::{Evidence, Place, Test};
use super::reading::Channel;
use super::sample::{Point, Sample, TestSettings};
use crate::limits::{self, Thresholds};
use crate::stats;

/// One position of a series.
#[derive(Clone, Copy)]
pub struct Item {
    pub sequence: u32,
    pub position: u32,
    pub is_generated: bool,
    pub log_ratio: f32,
}

/// The log ratios of one channel of a sample, with what they show of their own scatter.
pub struct Series {
    /// The sample's informative points: position 0 and rows that cannot show an error are left out.
    pub items: Vec<Item>,
    /// For each sequence, the indices of its items.
    pub sequences: Vec<Range<usize>>,
    pub channel: Channel,
    pub settings: TestSettings,
    /// The standard deviation of one log ratio.
    pub deviation: f32,
    /// Those of the estimate of `deviation`.
    degrees_of_freedom: f32,
    /// The log ratio that a clean part of the run is expected to have.
    pub level: f32,
    /// How much lower the level would be if identical rows counted as the clean part. They do for doubt: where much of
    /// a run is identical, all rows that differ may be a fault's, and the level would then be the fault's own.
    level_over_identical: f32,
    /// Each test has a room: the factor by which correct kernels may differ. This is the logarithm of a further factor
    /// on all rooms, for fp32, for hidden states and for the peak. It is 0 for the RMS of 16-bit logits.
    pub log_extra_room: f32,
}

/// The mean of some log ratios.
pub struct Mean {
    pub log_ratio: f32,
    pub standard_error: f32,
}

impl Series {
    pub fn new(sample: &Sample, channel: Channel) -> Self {
        let mut items = Vec::with_capacity(sample.points.len());
        for point in sample.informative_points() {
            items.push(Item {
                sequence: point.sequence,
                position: point.position,
                is_generated: point.is_generated,
                log_ratio: point.reading(channel).log_ratio(),
            });
        }
        let mut sequences = Vec::new();
        let mut start = 0;
        for length in sequence_lengths(&items) {
            sequences.push(start..start + length);
            start += length;
        }

        let settings = sample.settings;
        let (mut deviation, degrees_of_freedom) = estimate_deviation(&items);
        // A fault at many scattered positions must not widen its own margins. In lone logprobs a fault in every position
        // scatters as widely, and with narrower margins it would seem to have a place.
        if settings.has_peaks {
            deviation = deviation.min(settings.largest_deviation());
        }
        let level = if settings.uses_own_level() {
            own_level(&items, deviation, &settings)
        } else {
            0.0
        };
        let level_over_identical = if !settings.measured && is_largely_identical(sample) {
            (level - limits::LOWEST_OWN_LEVEL.ln()).max(0.0)
        } else {
            0.0
        };
        let mut log_extra_room = settings.room.ln();
        if channel == Channel::Peak {
            log_extra_room += limits::PEAK_ROOM.ln();
        }
        Self {
            items,
            sequences,
            channel,
            settings,
            deviation,
            degrees_of_freedom,
            level,
            level_over_identical,
            log_extra_room,
        }
    }

    /// The mean of `items`, which are some or all of the series' own.
    pub fn mean_of(&self, items: &[Item]) -> Mean {
        Mean {
            log_ratio: stats::mean(log_ratios(items)).unwrap_or(f32::NEG_INFINITY),
            standard_error: self.standard_error(sequence_lengths(items)),
        }
    }

    /// The standard error of a mean log ratio. `lengths` says how many positions it takes from each sequence.
    pub fn standard_error(&self, lengths: impl IntoIterator<Item = usize>) -> f32 {
        let mut positions = 0.0;
        // In units of the deviation squared.
        let mut variance_of_sum = 0.0;
        for length in lengths {
            let length = length as f32;
            let from_neighbours = length * length.min(limits::CORRELATED_POSITIONS);
            let from_sequence = limits::SEQUENCE_SHARE * length * length;
            positions += length;
            variance_of_sum += from_neighbours + from_sequence;
        }
        self.deviation * f32::sqrt(variance_of_sum) / f32::max(positions, 1.0)
    }

    /// What chance may add to a mean with this standard error, at the normal quantile `z`.
    pub fn margin(&self, z: f32, standard_error: f32) -> f32 {
        stats::student(z, self.degrees_of_freedom) * standard_error
    }

    /// What chance may add to the median of another figure that every item has, such as its slope. `scatter` is that
    /// figure's median absolute deviation. It is taken to be correlated between positions as the log ratio is.
    pub fn margin_of_median(&self, scatter: f32) -> f32 {
        /// For normal values, the standard deviation is 1.48 times the median absolute deviation, and the standard
        /// error of a median is 1.25 times that of a mean.
        const MEDIAN_ERROR: f32 = 1.48 * 1.25;
        // This would be 1/√n for n independent positions.
        let averaging = self.standard_error(self.sequences.iter().map(Range::len)) / self.deviation;
        let z = limits::MARGINS.fail + limits::MEDIAN_EXTRA_MARGIN;
        self.margin(z, MEDIAN_ERROR * scatter * averaging)
    }

    /// The limit on the mean log ratio of a part of the run, before the margin for chance is added.
    pub fn part_limit(&self) -> f32 {
        let room = if self.settings.uses_own_level() {
            limits::OWN_STRETCH_ROOM
        } else {
            limits::STRETCH_ROOM
        };
        self.level + self.log_extra_room + room.ln()
    }

    /// The highest mean log ratio at which the explanation of a failure calls a part of the run clean.
    pub fn highest_clean_level(&self) -> f32 {
        if self.settings.judges_size {
            self.log_extra_room + self.settings.size.least.doubt.max(limits::STRETCH_ROOM).ln()
        } else {
            self.part_limit()
        }
    }

    /// Returns evidence if the mean log ratio of a part of the run is past `log_limit`.
    ///
    /// Assumed noise does not show how a model's real noise varies with the text. So without a baseline, a part that is
    /// past its limit is only in doubt, and fails one deviation further on.
    pub fn check_part(&self, test: Test, place: Place, log_ratio: f32, log_limit: f32) -> Option<Evidence> {
        let mut log_limits = Thresholds::both(log_limit);
        if !self.settings.measured {
            log_limits.doubt -= self.level_over_identical;
            log_limits.fail += self.deviation;
        }
        Evidence::if_past(test, self.channel, place, log_ratio, log_limits)
    }
}

pub fn log_ratios(items: &[Item]) -> impl Iterator<Item = f32> {
    items.iter().map(|item| item.log_ratio)
}

pub fn positions(items: &[Item]) -> impl Iterator<Item = f32> {
    items.iter().map(|item| item.position as f32)
}

/// How many of `items` belong to each sequence.
fn sequence_lengths(items: &[Item]) -> impl Iterator<Item = usize> {
    items.chunk_by(|a, b| a.sequence == b.sequence).map(<[Item]>::len)
}

/// The normal quantile to use where the worst of many tests is taken, so that a false alarm in any of them is about as
/// rare as in a single test: √(3.3² + 2 ln tests). This is Bonferroni's correction, for a tail of e^(-z²/2).
pub fn z_among(tests: usize) -> f32 {
    (limits::MARGINS.fail.powi(2) + 2.0 * (tests.max(1) as f32).ln()).sqrt()
}

/// The standard deviation of one log ratio, and the degrees of freedom of that estimate.
fn estimate_deviation(items: &[Item]) -> (f32, f32) {
    let mut steps = Vec::with_capacity(items.len());
    for pair in items.windows(2) {
        steps.push((pair[1].log_ratio - pair[0].log_ratio).abs());
    }
    // One wrong position makes two huge steps, which would widen its own limit. So steps are capped.
    let usual_step = stats::quantile(steps.iter().copied(), limits::USUAL_STEP_QUANTILE).unwrap_or(0.0);
    let largest_step = limits::LARGEST_STEP * usual_step.max(limits::PRIOR_DEVIATION);
    for step in &mut steps {
        *step = step.min(largest_step);
    }

    // Neighbouring steps share a value, which leaves two thirds of their degrees of freedom.
    let observed_weight = steps.len() as f32 * 2.0 / 3.0;
    // The difference of two independent values has twice the variance of one.
    let observed = stats::rms(steps).unwrap_or(0.0) / SQRT_2;

    let degrees_of_freedom = observed_weight + limits::PRIOR_WEIGHT;
    let squares = observed_weight * observed * observed + limits::PRIOR_WEIGHT * limits::PRIOR_DEVIATION.powi(2);
    ((squares / degrees_of_freedom).sqrt(), degrees_of_freedom)
}

/// Whether so many whole rows are identical that the quantile of the own level would lie among them. A few values can
/// be equal by chance, so they do not count.
fn is_largely_identical(sample: &Sample) -> bool {
    let is_identical = |point: &Point| point.rms.error == 0.0 && point.values >= limits::FEW_VALUES;
    let identical = sample.later_points().filter(|point| is_identical(point)).count();
    identical as f32 > limits::OWN_LEVEL_QUANTILE * sample.later_points().count() as f32
}

/// The log ratio of the run's least erroneous part, against which its other parts are tested.
///
/// A fault only raises errors, so the lowest log ratios are the likeliest to be clean. In normal noise the 20% quantile
/// lies 0.84 deviations under the centre. So the level is that quantile plus 0.84 deviations, and at most the median.
fn own_level(items: &[Item], deviation: f32, settings: &TestSettings) -> f32 {
    // A part with unusually little error must not make ordinary noise elsewhere look like a fault.
    let lowest = if settings.measured {
        0.0
    } else {
        limits::LOWEST_OWN_LEVEL.ln()
    };
    // A level at which the whole run would fail cannot be that of a clean part.
    let highest = if settings.judges_size {
        (settings.room * settings.size.least.fail).ln()
    } else {
        f32::MAX
    };
    let low_quantile = stats::quantile(log_ratios(items), limits::OWN_LEVEL_QUANTILE);
    let median = stats::median(log_ratios(items));
    let (Some(low_quantile), Some(median)) = (low_quantile, median) else {
        return lowest;
    };
    let centre = low_quantile + limits::OWN_LEVEL_DEVIATIONS * deviation;
    centre.min(median).max(lowest).min(highest)
}
