//! One channel of a sample as a series of log ratios, with what it shows of their spread.

use std::f32::consts::SQRT_2;
use std::ops::Range;

use super::evidence::{Evidence, Place, Test};
use super::sample::{Allowance, Channel, Sample};
use crate::limits::{self, Thresholds};
use crate::stats;

#[derive(Clone, Copy)]
pub struct Item {
    pub sequence: u32,
    pub position: u32,
    pub is_generated: bool,
    pub log_ratio: f32,
}

pub struct Series {
    pub items: Vec<Item>,
    /// The items of each sequence.
    pub sequences: Vec<Range<usize>>,
    pub channel: Channel,
    pub allowance: Allowance,
    /// The deviation of the log ratio from one position to the next, and its degrees of freedom.
    pub deviation: f32,
    freedom: f32,
    /// The log ratio that a clean part of the run is expected to have.
    pub level: f32,
    /// The logarithm of what every room is multiplied by.
    pub log_room: f32,
}

impl Series {
    pub fn new(sample: &Sample, channel: Channel) -> Self {
        let mut items = Vec::with_capacity(sample.points.len());
        for point in sample.telling_points() {
            items.push(Item {
                sequence: point.sequence,
                position: point.position,
                is_generated: point.is_generated,
                log_ratio: point.reading(channel).log_ratio(),
            });
        }
        let mut sequences: Vec<Range<usize>> = Vec::new();
        for sequence in items.chunk_by(|a, b| a.sequence == b.sequence) {
            let start = sequences.last().map_or(0, |previous| previous.end);
            sequences.push(start..start + sequence.len());
        }

        let (deviation, freedom) = deviation_and_freedom(&items);
        let allowance = sample.allowance;
        let level = if allowance.uses_own_level() {
            own_level(&items, deviation, &allowance)
        } else {
            0.0
        };
        let log_room = allowance.room.ln()
            + if channel == Channel::Peak {
                limits::PEAK_ROOM.ln()
            } else {
                0.0
            };
        Self {
            items,
            sequences,
            channel,
            allowance,
            deviation,
            freedom,
            level,
            log_room,
        }
    }

    /// The standard error of the mean log ratio over so many positions of each of some sequences.
    pub fn standard_error(&self, lengths: impl IntoIterator<Item = usize>) -> f32 {
        let (mut total, mut variance) = (0.0, 0.0);
        for length in lengths {
            let length = length as f32;
            total += length;
            variance += length * length.min(limits::CORRELATED_POSITIONS) + limits::SEQUENCE_SHARE * length * length;
        }
        self.deviation * f32::sqrt(variance) / f32::max(total, 1.0)
    }

    /// What chance may add to a mean with this standard error, at the normal quantile `z`.
    pub fn margin(&self, z: f32, standard_error: f32) -> f32 {
        stats::student(z, self.freedom) * standard_error
    }

    /// What chance may add to the median of a figure of every point, whose median distance from it is `scatter`.
    pub fn margin_of_median(&self, scatter: f32) -> f32 {
        /// Turns that distance into the deviation of one value's share in a median.
        const MEDIAN_ERROR: f32 = 1.48 * 1.25;
        let averaging = self.standard_error(self.sequences.iter().map(Range::len)) / self.deviation;
        self.margin(
            limits::MARGINS.fail + limits::MEDIAN_EXTRA_MARGIN,
            MEDIAN_ERROR * scatter * averaging,
        )
    }

    /// The mean log ratio up to which a part of the run is called clean.
    pub fn clean(&self) -> f32 {
        if self.allowance.judges_size {
            self.log_room + self.allowance.size.least.doubt.max(limits::STRETCH_ROOM).ln()
        } else {
            self.stretch_room()
        }
    }

    /// The log ratio that a stretch may have before chance is counted.
    pub fn stretch_room(&self) -> f32 {
        let room = if self.allowance.uses_own_level() {
            limits::OWN_STRETCH_ROOM
        } else {
            limits::STRETCH_ROOM
        };
        self.level + self.log_room + room.ln()
    }

    /// For the mean of a part of the run. An assumed floor does not show how a model's noise comes and goes, so there a
    /// part is only in doubt until it is a deviation past its limit.
    pub fn weigh_part(&self, test: Test, place: Place, log_ratio: f32, log_limit: f32) -> Option<Evidence> {
        let fail = if self.allowance.measured {
            log_limit
        } else {
            log_limit + self.deviation
        };
        Evidence::weigh(
            test,
            self.channel,
            place,
            log_ratio,
            Thresholds { doubt: log_limit, fail },
        )
    }

    /// For a test that knows no doubt.
    pub fn weigh(&self, test: Test, place: Place, log_size: f32, log_limit: f32) -> Option<Evidence> {
        Evidence::weigh(test, self.channel, place, log_size, Thresholds::both(log_limit))
    }
}

/// The normal quantile at which the worst of so many tests is as unlikely as one test at the margin for failure.
pub fn z_among(tests: usize) -> f32 {
    (limits::MARGINS.fail.powi(2) + 2.0 * (tests.max(1) as f32).ln()).sqrt()
}

/// From the steps between neighbours, so that a fault's own step or trend does not widen the limits that should
/// catch it. A few wild steps, as around one wrong position, are cut down for the same reason.
fn deviation_and_freedom(items: &[Item]) -> (f32, f32) {
    let steps: Vec<f32> = items
        .windows(2)
        .map(|pair| (pair[1].log_ratio - pair[0].log_ratio).abs())
        .collect();
    let usual = stats::quantile(steps.iter().copied(), limits::USUAL_STEP_QUANTILE).unwrap_or(0.0);
    let wildest = limits::LARGEST_STEP * usual.max(limits::PRIOR_DEVIATION);
    let measured = stats::rms(steps.iter().map(|step| step.min(wildest))).unwrap_or(0.0) / SQRT_2;
    // Neighbouring steps share a value, which leaves two thirds of their degrees of freedom.
    let own_freedom = steps.len() as f32 * 2.0 / 3.0;
    let freedom = own_freedom + limits::PRIOR_WEIGHT;
    let squares = own_freedom * measured * measured + limits::PRIOR_WEIGHT * limits::PRIOR_DEVIATION.powi(2);
    ((squares / freedom).sqrt(), freedom)
}

/// The centre of the run's quietest part, taken from its lowest values as if they were the tail of clean noise.
fn own_level(items: &[Item], deviation: f32, allowance: &Allowance) -> f32 {
    let least = if allowance.measured {
        0.0
    } else {
        limits::LOWEST_OWN_LEVEL.ln()
    };
    // A level that would fail by its size is no clean part's.
    let most = if allowance.judges_size {
        (allowance.room * allowance.size.least.fail).ln()
    } else {
        f32::MAX
    };
    let log_ratios = items.iter().map(|item| item.log_ratio);
    let low = stats::quantile(log_ratios.clone(), limits::OWN_LEVEL_QUANTILE);
    let Some((low, median)) = low.zip(stats::median(log_ratios)) else {
        return least;
    };
    (low + limits::OWN_LEVEL_DEVIATIONS * deviation)
        .min(median)
        .max(least)
        .min(most)
}
