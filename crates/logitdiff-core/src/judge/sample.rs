//! What the tests work on: errors beside their noise, and the limits that go with that noise.

use crate::limits::{self, Band};

/// The RMS error of a row, and its largest single difference, which sees a fault in a few ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Error,
    Peak,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    pub error: f32,
    pub noise: f32,
    /// The variance of output rounding that both have, and that is taken out of both.
    pub shared: f32,
    /// Added to both, since an error from few values is often near zero by chance.
    pub softening: f32,
}

impl Reading {
    pub fn net_error(&self) -> f32 {
        let variance = self.error * self.error;
        let net = (variance - self.shared).max((1.0 - limits::ROUNDING_DISCOUNT) * variance);
        (net + self.softening * self.softening).sqrt().min(f32::MAX)
    }

    pub fn net_noise(&self) -> f32 {
        (self.noise * self.noise - self.shared + self.softening * self.softening).sqrt().max(f32::MIN_POSITIVE)
    }

    /// The logarithm of the error's ratio to the noise.
    pub fn excess(&self) -> f32 {
        self.net_error().max(f32::MIN_POSITIVE).ln() - self.net_noise().ln()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Point {
    /// Indices into the measurements.
    pub sequence: u32,
    pub row: u32,
    pub position: u32,
    /// At position 0, which is loud in correct runs.
    pub first: bool,
    pub generated: bool,
    /// Loud for a known, harmless reason: a routing flip at a near tie.
    pub excused: bool,
    /// The size of the logits' differences among themselves.
    pub scale: f32,
    /// The reference's deviation over the values that `slope` was taken from, and their number.
    pub spread: f32,
    pub entries: u32,
    pub slope: f32,
    /// The same between the best tokens and ordinary ones, which sees a cap or a penalty that spares the rest.
    pub top: Option<TopSlope>,
    pub error: Reading,
    pub peak: Reading,
}

#[derive(Debug, Clone, Copy)]
pub struct TopSlope {
    pub slope: f32,
    /// How far the reference's best logits lie above its ordinary ones.
    pub lead: f32,
}

impl Point {
    pub fn reading(&self, channel: Channel) -> &Reading {
        match channel {
            Channel::Error => &self.error,
            Channel::Peak => &self.peak,
        }
    }

    /// Whether routing flips, a few in a row at the most, could be all of its error.
    pub fn is_flip_sized(&self) -> bool {
        self.error.error <= 2.0 * limits::FLIP_SIZE[1] * self.scale
    }

    pub fn ratio(&self) -> f32 {
        self.error.excess().exp()
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// Whether the noise is a baseline's.
    pub measured: bool,
    /// Whether the candidate differs on purpose, so that its tail is heavy and only its shape can be held against it.
    pub lossy: bool,
    /// Whether the overall size of the error counts, which it does not where a loss is accepted.
    pub judges_size: bool,
    pub band: Band,
    /// Multiplies every room.
    pub room: f32,
    /// The slope that rounding explains, where rows have a slope.
    pub slope: Option<f32>,
    /// The error of an unrelated row, as a share of a point's scale.
    pub unrelated: f32,
    pub has_peaks: bool,
}

impl Allowance {
    /// Whether shapes are held against the run's own level, as the noise does not give the level to expect.
    pub fn uses_own_level(&self) -> bool {
        !self.measured || !self.judges_size
    }

    pub fn channels(&self) -> &'static [Channel] {
        if self.has_peaks { &[Channel::Error, Channel::Peak] } else { &[Channel::Error] }
    }
}

/// Points are in the order of their sequences and positions.
#[derive(Debug, Clone)]
pub struct Sample {
    pub points: Vec<Point>,
    pub allowance: Allowance,
}

impl Sample {
    pub fn with_points(&self, points: impl IntoIterator<Item = Point>) -> Self {
        Self { points: points.into_iter().collect(), allowance: self.allowance }
    }
}
