//! What a test returns where noise does not explain what it sees. A ratio is a position's error over its noise.

use super::reading::Channel;
use crate::limits::Thresholds;

/// The figure that was too large.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Test {
    /// The mean ratio of the whole run.
    Size,
    /// The mean ratio of consecutive positions in one sequence.
    Stretch,
    /// The mean ratio of the later, or the generated, positions of all sequences.
    Band,
    /// The mean ratio of one position in all sequences.
    Column,
    /// The ratio at the last position, on a line that rises along the positions.
    Trend,
    /// The ratio of one position.
    Spike,
    /// The ratio that a share of all positions reaches.
    Share,
    /// The part of the difference that is proportional to the reference's values.
    Slope,
    /// The part of the difference that is common to all listed logprobs.
    Offset,
    /// The mean difference in the logprobs of sampled tokens.
    Skew,
    /// The error in a range of token ids, over that of the other ids.
    Range,
}

/// Where the figure was taken. Sequences are numbered as in the sample's points.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Everywhere,
    /// In one sequence, from the first position to the last, both included.
    Stretch {
        sequence: u32,
        first: u32,
        last: u32,
    },
    /// In all sequences, after this position.
    Past {
        position: u32,
    },
    /// In all sequences, after the prompt.
    Generated,
    /// In all sequences, at this position.
    Column {
        position: u32,
    },
    /// At so many positions, wherever they lie.
    Scattered {
        positions: u32,
    },
    /// At one position of one sequence.
    Point {
        sequence: u32,
        position: u32,
    },
}

/// One test's objection.
#[derive(Debug, Clone, Copy)]
pub struct Evidence {
    pub test: Test,
    pub channel: Channel,
    pub place: Place,
    /// The figure that [`Test`] names.
    pub size: f32,
    /// The size above which the run fails.
    pub limit: f32,
    /// False where the size only leaves the run in doubt.
    pub fails: bool,
}

impl Evidence {
    /// Returns evidence if the size is past either limit. The size and the limits are given as logarithms.
    pub(super) fn if_past(
        test: Test,
        channel: Channel,
        place: Place,
        log_size: f32,
        log_limits: Thresholds,
    ) -> Option<Self> {
        if log_size > log_limits.doubt.min(log_limits.fail) {
            Some(Self {
                test,
                channel,
                place,
                size: log_size.exp().min(f32::MAX),
                limit: log_limits.fail.exp(),
                fails: log_size > log_limits.fail,
            })
        } else {
            None
        }
    }

    /// The one whose size is the largest multiple of its limit.
    pub(super) fn strongest(evidence: impl IntoIterator<Item = Self>) -> Option<Self> {
        evidence
            .into_iter()
            .max_by(|a, b| (a.size / a.limit).total_cmp(&(b.size / b.limit)))
    }
}
