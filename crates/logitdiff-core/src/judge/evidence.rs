//! What a test returns where noise does not explain what it sees.

use super::sample::Channel;
use crate::limits::Thresholds;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Test {
    /// The mean ratio of the whole run.
    Size,
    /// The mean ratio of neighbouring positions in one sequence.
    Stretch,
    /// The mean ratio of the later positions of all sequences.
    Band,
    /// The mean ratio of one position in all sequences.
    Column,
    /// A ratio that rises along the positions.
    Trend,
    /// The ratio of one position.
    Spike,
    /// An error that leans with the reference's values.
    Slope,
    /// A difference of one sign in all values.
    Offset,
    /// Sampled tokens whose logprobs lean further than noise of any size lets them.
    Skew,
    /// An error that sits in a range of each row's values.
    Range,
}

/// Sequences are numbered as in the sample's points.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Everywhere,
    /// From the first position to the last, both included.
    Stretch {
        sequence: u32,
        first: u32,
        last: u32,
    },
    Past {
        position: u32,
    },
    Generated,
    Column {
        position: u32,
    },
    Point {
        sequence: u32,
        position: u32,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Evidence {
    pub test: Test,
    pub channel: Channel,
    pub place: Place,
    /// A ratio to the noise. For a slope or an offset it is that itself, and for a range the ratio to the other values.
    pub size: f32,
    /// The size that fails.
    pub limit: f32,
    /// False where it only leaves the run in doubt.
    pub fails: bool,
}

impl Evidence {
    /// Returns evidence if the size is past either limit. Both are given as logarithms.
    pub(super) fn weigh(
        test: Test,
        channel: Channel,
        place: Place,
        log_size: f32,
        log_limits: Thresholds,
    ) -> Option<Self> {
        (log_size > log_limits.doubt.min(log_limits.fail)).then(|| Self {
            test,
            channel,
            place,
            size: log_size.exp().min(f32::MAX),
            limit: log_limits.fail.exp(),
            fails: log_size > log_limits.fail,
        })
    }

    /// The one furthest past its limit.
    pub(super) fn strongest(evidence: impl IntoIterator<Item = Self>) -> Option<Self> {
        evidence
            .into_iter()
            .max_by(|a, b| (a.size / a.limit).total_cmp(&(b.size / b.limit)))
    }
}
