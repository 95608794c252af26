//! What the judge is given: errors beside their noise, and the limits that go with that noise.

use crate::limits::{ROUNDING_DISCOUNT, SizeLimits};

/// Points are in the order of their sequences and positions.
#[derive(Debug, Clone)]
pub struct Sample {
    pub points: Vec<Point>,
    pub allowance: Allowance,
}

impl Sample {
    pub fn with_points(&self, points: impl IntoIterator<Item = Point>) -> Self {
        Self {
            points: points.into_iter().collect(),
            allowance: self.allowance,
        }
    }

    pub fn sequences(&self) -> impl Iterator<Item = &[Point]> + Clone {
        self.points.chunk_by(|a, b| a.sequence == b.sequence)
    }

    /// The points at position 0 of their sequences.
    pub fn first_points(&self) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| point.is_first)
    }

    pub fn later_points(&self) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| !point.is_first)
    }

    /// The points that say something of the error's level. Position 0 is loud in correct runs.
    pub(super) fn telling_points(&self) -> impl Iterator<Item = &Point> + Clone {
        self.later_points().filter(|point| !point.is_uninformative)
    }
}

/// One row of values, set against the reference's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Point {
    /// Where the caller keeps it: its sequence, and its index there.
    pub sequence: u32,
    pub row: u32,
    pub position: u32,
    /// At position 0, which is loud in correct runs.
    pub is_first: bool,
    /// In the later part of its sequence, which was computed another way than the start.
    pub is_generated: bool,
    /// Quiet whatever the noise is, as an identical row is. It must not make up for loud ones, nor make them look loud.
    pub is_uninformative: bool,
    /// The error up to which it is no spike, where a harmless cause is known.
    pub excused_up_to: Option<f32>,
    /// The size of the values' differences among themselves.
    pub scale: f32,
    /// How many values the figures were taken from, and the reference's deviation over them.
    pub values: u32,
    pub spread: f32,
    /// Of the difference against the reference.
    pub slope: f32,
    /// The same between the largest values and ordinary ones, which sees a cap or a penalty that spares the rest.
    pub top: Option<TopSlope>,
    /// A difference common to all its values, where that is no noise.
    pub offset: Option<f32>,
    pub rms: Reading,
    pub peak: Reading,
}

impl Point {
    /// Raises its noise, as far as its error goes, to an error that something else explains.
    pub fn allow(&mut self, explained: f32) {
        let allowed = explained.min(self.rms.error);
        if allowed > self.rms.noise {
            self.peak.noise = self.peak.noise.max(self.peak.error * allowed / self.rms.error);
            self.rms.noise = allowed;
        }
    }

    pub fn reading(&self, channel: Channel) -> &Reading {
        match channel {
            Channel::Rms => &self.rms,
            Channel::Peak => &self.peak,
        }
    }

    pub fn ratio(&self) -> f32 {
        self.rms.log_ratio().exp()
    }

    /// The variance of the error that the row's own slope does not explain.
    pub(super) fn unrelated_variance(&self) -> f32 {
        (self.rms.error.powi(2) - (self.slope * self.spread).powi(2)).max(0.0)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct TopSlope {
    pub slope: f32,
    /// How far the reference's largest values lie above its ordinary ones.
    pub lead: f32,
}

/// The two ways in which a row's error is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Rms,
    /// The largest single difference, which sees a fault in a few values.
    Peak,
}

/// An error beside the noise to expect in its place.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    pub error: f32,
    pub noise: f32,
    /// The variance of output rounding that both have, and that is taken out of both.
    pub shared_variance: f32,
    /// Added to both, since an error from few values is often near zero by chance.
    pub softening: f32,
}

impl Reading {
    pub fn new(error: f32, noise: f32) -> Self {
        Self {
            error,
            noise,
            ..Self::default()
        }
    }

    pub fn net_error(&self) -> f32 {
        let variance = self.error * self.error;
        let net = (variance - self.shared_variance).max((1.0 - ROUNDING_DISCOUNT) * variance);
        (net + self.softening * self.softening).sqrt().min(f32::MAX)
    }

    pub fn net_noise(&self) -> f32 {
        let net = self.noise * self.noise - self.shared_variance;
        (net + self.softening * self.softening).sqrt().max(f32::MIN_POSITIVE)
    }

    /// The logarithm of the error's ratio to the noise.
    pub fn log_ratio(&self) -> f32 {
        self.net_error().max(f32::MIN_POSITIVE).ln() - self.net_noise().ln()
    }
}

/// What a sample may show and still be noise.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// Whether the noise is a baseline's, rather than assumed.
    pub measured: bool,
    /// Whether the candidate differs on purpose, so that its tail is heavy.
    pub lossy: bool,
    /// Whether the overall size of the error counts, which it does not where a loss is accepted.
    pub judges_size: bool,
    pub size: SizeLimits,
    /// Multiplies every room.
    pub room: f32,
    /// The slope that rounding explains, where rows have a slope.
    pub slope: Option<f32>,
    /// The error of an unrelated row, as a share of a point's scale.
    pub unrelated: f32,
    pub has_peaks: bool,
    /// Among how many times its own number of points the sample's loudest were chosen.
    pub run_size_over_sample: f32,
}

impl Allowance {
    /// Whether shapes are held against the run's own level, as the noise does not give the level to expect.
    pub fn uses_own_level(&self) -> bool {
        !self.measured || !self.judges_size
    }

    pub fn channels(&self) -> &'static [Channel] {
        if self.has_peaks {
            &[Channel::Rms, Channel::Peak]
        } else {
            &[Channel::Rms]
        }
    }
}

/// The largest of so many normal values, in deviations.
pub fn peak_factor(values: u32) -> f32 {
    (2.0 * (values as f32).ln()).max(1.0).sqrt()
}
