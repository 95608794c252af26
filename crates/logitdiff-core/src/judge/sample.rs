//! What the judge is given: each position's error and noise, and the limits that go with that kind of noise.

use super::reading::{Channel, Reading};
use crate::limits::{self, SizeLimits};

/// All that the judge sees of one comparison.
#[derive(Debug, Clone)]
pub struct Sample {
    /// In the order of their sequences and positions.
    pub points: Vec<Point>,
    pub settings: TestSettings,
}

impl Sample {
    /// A sample of other points, under the same limits.
    pub fn with_points(&self, points: impl IntoIterator<Item = Point>) -> Self {
        Self {
            points: points.into_iter().collect(),
            settings: self.settings,
        }
    }

    pub fn sequences(&self) -> impl Iterator<Item = &[Point]> + Clone {
        self.points.chunk_by(|a, b| a.sequence == b.sequence)
    }

    /// The points at position 0 of their sequences.
    pub fn first_points(&self) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| point.is_first)
    }

    /// All other points.
    pub fn later_points(&self) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| !point.is_first)
    }

    /// The points that enter means and medians. The others are seen only by the test of spikes.
    pub(super) fn informative_points(&self) -> impl Iterator<Item = &Point> + Clone {
        self.later_points().filter(|point| !point.is_uninformative)
    }
}

/// One position: a row of the candidate's values, compared with the reference's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Point {
    /// The index of its sequence, as the caller keeps them.
    pub sequence: u32,
    /// Its index among the rows that the caller keeps of that sequence.
    pub row: u32,
    /// Its position among the tokens. It differs from `row` where not every position was scored.
    pub position: u32,
    /// Whether it is at position 0, where correct runs can have many times their usual error.
    pub is_first: bool,
    /// Whether it is past the prompt, where an engine decodes token by token with other kernels.
    pub is_generated: bool,
    /// Whether its error would be small whatever the noise is, as for an identical row or a near-certain token's
    /// logprob. In a mean it would hide large errors, and as a run's own level it would make ordinary ones look large.
    pub is_uninformative: bool,
    /// The RMS error up to which it is no spike, where a harmless cause is known.
    pub excused_up_to: Option<f32>,
    /// The standard deviation of the whole row, or a usual one where that is not known. An error of about this size
    /// means that the row is unrelated to the reference's.
    pub scale: f32,
    /// How many of the row's values were compared.
    pub values: u32,
    /// The standard deviation of the reference over just those values.
    pub spread: f32,
    /// The slope of the difference against the reference: 0.1 where the row is 1.1 times the reference.
    pub slope: f32,
    pub top: Option<TopSlope>,
    /// For listed logprobs, the difference in nats that is common to all of them. Logits have none that matters.
    pub offset: Option<f32>,
    pub rms: Reading,
    pub peak: Reading,
}

impl Point {
    /// Accepts an RMS error of up to `explained`, which has a harmless cause, by raising the noise to it. The noise is
    /// never raised past the error, so that the point cannot make up for others in a mean.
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

    /// The RMS error over its noise.
    pub fn ratio(&self) -> f32 {
        self.rms.log_ratio().exp()
    }

    /// The variance of the error that is left once the row's own slope is taken out.
    pub(super) fn residual_variance(&self) -> f32 {
        (self.rms.error.powi(2) - (self.slope * self.spread).powi(2)).max(0.0)
    }
}

/// The slope between a row's largest values and ordinary ones. It shows a cap or a penalty that moves only the best
/// tokens, and so hardly changes the slope of the whole row.
#[derive(Debug, Clone, Copy)]
pub struct TopSlope {
    /// How much more the largest values moved than ordinary ones, over `lead`.
    pub slope: f32,
    /// How far the reference's largest values lie above its ordinary ones.
    pub lead: f32,
}

/// Which tests apply to a sample, and how wide their limits are.
#[derive(Debug, Clone, Copy)]
pub struct TestSettings {
    /// Whether a baseline gave the noise. If not, it was assumed from the precision.
    pub measured: bool,
    /// Whether the candidate differs on purpose, as with quantised weights. Its errors then have a heavy tail.
    pub lossy: bool,
    /// Whether the overall size of the error is tested. It is not where the user accepts a loss.
    pub judges_size: bool,
    /// The limits on the whole run's mean ratio.
    pub size: SizeLimits,
    /// A factor on every test's room. It is over 1 in fp32 and for hidden states.
    pub room: f32,
    /// The slope that rounding explains. None where points stand for too few values to have a slope.
    pub slope: Option<f32>,
    /// The error of a row that is unrelated to the reference's, as a share of [`Point::scale`].
    pub unrelated: f32,
    /// Whether points stand for enough values to test their peak beside their RMS.
    pub has_peaks: bool,
    /// Of a very large run the judge sees only a sample, which includes the worst passages. This is the run's size over
    /// the sample's, which widens the limits for the worst window and the worst position. It is 1 for a whole run.
    pub run_size_over_sample: f32,
}

impl TestSettings {
    /// Whether parts of the run are compared with its own least erroneous part. They are where the noise does not say
    /// what ratio to expect: it is only assumed, or the user accepts a loss.
    pub fn uses_own_level(&self) -> bool {
        !self.measured || !self.judges_size
    }

    /// The largest standard deviation of the log ratio that noise is taken to have.
    pub(super) fn largest_deviation(&self) -> f32 {
        if self.has_peaks && !self.lossy {
            limits::LARGEST_DEVIATION
        } else {
            limits::LARGEST_DEVIATION_OF_FEW_VALUES
        }
    }

    pub fn channels(&self) -> &'static [Channel] {
        if self.has_peaks {
            &[Channel::Rms, Channel::Peak]
        } else {
            &[Channel::Rms]
        }
    }
}
