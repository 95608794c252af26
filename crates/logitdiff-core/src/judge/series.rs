//! One channel of a sample as a series of log ratios, with what it shows of their spread.

use std::ops::Range;

use super::sample::{Allowance, Channel, Point, Sample};
use crate::{limits, stats};

#[derive(Clone, Copy)]
pub struct Item {
    pub sequence: u32,
    pub position: u32,
    pub generated: bool,
    /// The logarithm of the ratio to the noise.
    pub excess: f32,
}

pub struct Series {
    /// Without position 0, which only the test of single positions sees, and without identical rows, which say
    /// nothing of the noise and must not make up for loud ones.
    pub items: Vec<Item>,
    pub sequences: Vec<Range<usize>>,
    pub channel: Channel,
    pub allowance: Allowance,
    /// The deviation of the excess from one position to the next, and its degrees of freedom.
    pub deviation: f32,
    freedom: f32,
    /// The excess that a clean part of the run is expected to have.
    pub level: f32,
    /// The logarithm of what every room is multiplied by.
    pub room: f32,
}

pub fn takes_part(point: &Point) -> bool {
    point.error.error > 0.0 || point.entries < 4
}

impl Series {
    pub fn new(sample: &Sample, channel: Channel) -> Self {
        let points = sample.points.iter().filter(|point| takes_part(point) && !point.first);
        let item = |point: &Point| Item {
            sequence: point.sequence,
            position: point.position,
            generated: point.generated,
            excess: point.reading(channel).excess(),
        };
        let items: Vec<Item> = points.map(item).collect();
        let mut end = 0;
        let lengths = items.chunk_by(|a, b| a.sequence == b.sequence).map(<[Item]>::len);
        let sequences = lengths.map(|length| (end..end + length, end += length).0).collect();

        let (deviation, freedom) = deviation(&items);
        let allowance = sample.allowance;
        let level = if allowance.uses_own_level() { own_level(&items, deviation, &allowance) } else { 0.0 };
        let room = allowance.room.ln() + if channel == Channel::Peak { limits::PEAK_ROOM.ln() } else { 0.0 };
        Self { items, sequences, channel, allowance, deviation, freedom, level, room }
    }

    /// The standard error of the mean excess over so many positions of each of some sequences.
    pub fn standard_error(&self, lengths: impl Iterator<Item = usize>) -> f32 {
        let (total, variance) = lengths.map(|length| length as f32).fold((0.0, 0.0), |(total, variance), length| {
            let own = length * length.min(limits::CORRELATED_POSITIONS) + limits::SEQUENCE_SHARE * length * length;
            (total + length, variance + own)
        });
        self.deviation * variance.sqrt() / f32::max(total, 1.0)
    }

    /// What chance may add to a mean with this standard error, at the normal quantile `z`.
    pub fn margin(&self, z: f32, standard_error: f32) -> f32 {
        stats::student(z, self.freedom) * standard_error
    }

    /// The mean excess up to which a part of the run is called clean.
    pub fn clean(&self) -> f32 {
        match self.allowance.judges_size {
            true => self.room + self.allowance.band.least[0].max(limits::STRETCH_ROOM).ln(),
            false => self.stretch_room(),
        }
    }

    /// The excess that a stretch may have before chance is counted.
    pub fn stretch_room(&self) -> f32 {
        let room = if self.allowance.uses_own_level() { limits::OWN_STRETCH_ROOM } else { limits::STRETCH_ROOM };
        self.level + self.room + room.ln()
    }
}

/// From the steps between neighbours, so that a fault's own step or trend does not widen the limits that should
/// catch it. A few wild steps, as around one wrong position, are cut down for the same reason.
fn deviation(items: &[Item]) -> (f32, f32) {
    let steps: Vec<f32> = items.windows(2).map(|pair| (pair[1].excess - pair[0].excess).abs()).collect();
    let widest = 4.0 * stats::quantile(steps.iter().copied(), 0.7).unwrap_or(0.0).max(limits::PRIOR_DEVIATION);
    let measured = stats::rms(steps.iter().map(|step| step.min(widest))).unwrap_or(0.0) / 2_f32.sqrt();
    let own = steps.len() as f32 * 2.0 / 3.0;
    let freedom = own + limits::PRIOR_WEIGHT;
    (((own * measured * measured + limits::PRIOR_WEIGHT * limits::PRIOR_DEVIATION.powi(2)) / freedom).sqrt(), freedom)
}

/// The centre of the run's quietest part, taken from its lowest fifth as if that were the tail of clean noise.
fn own_level(items: &[Item], deviation: f32, allowance: &Allowance) -> f32 {
    const FIFTH_BELOW_CENTRE: f32 = 0.84;
    let excesses = || items.iter().map(|item| item.excess);
    let from_tail = stats::quantile(excesses(), 0.2).map(|low| low + FIFTH_BELOW_CENTRE * deviation);
    let least = if allowance.measured { 0.0 } else { limits::LOWEST_OWN_LEVEL.ln() };
    // A level that would fail by its size is no clean part's.
    let most = if allowance.judges_size { (allowance.room * allowance.band.least[1]).ln() } else { f32::MAX };
    from_tail
        .zip(stats::median(excesses()))
        .map_or(least, |(from_tail, median)| from_tail.min(median).max(least).min(most))
}
