//! Limits on the error of a single position. The formulas are in `judge/spikes.rs` and `judge/tail.rs`.

use super::thresholds::Thresholds;

// The limit that is fitted to the tail of the noise.

/// The chances, for a whole run, that noise alone puts any position past the fitted limit.
pub const SPIKE_CHANCES: Thresholds = Thresholds {
    doubt: 0.01,
    fail: 0.001,
};

/// The tail is fitted to the largest values: one in this many.
pub const TAIL_ONE_IN: usize = 8;

/// It is fitted a second time to its far end, which may be heavier: one value in this many.
pub const FAR_TAIL_ONE_IN: usize = 40;

/// The first fit takes at least this many values, as long as they are no more than half of all.
pub const SHORTEST_TAIL: usize = 8;

/// The second fit takes at least this many values.
pub const SHORTEST_FAR_TAIL: usize = 24;

/// Neither fit takes more values than this.
pub const LONGEST_TAIL: usize = 200;

/// A tail of fewer values than this is not fitted.
pub const FEWEST_TAIL_VALUES: usize = 4;

/// Where no tail is fitted, the limit is this many times the least limit below.
pub const UNFITTED_TAIL_ROOM: f32 = 2.0;

// The least limit, which holds however light the fitted tail is.

/// With a baseline, the least limit on the log ratio is this many deviations, kept between the next two ratios.
pub const SPIKE_DEVIATIONS: f32 = 13.0;

/// The least limit on the ratio where the deviation is small. Correct runs reach 3.6 at a deviation of 0.18.
pub const SPIKE_IN_STEADY_NOISE: f32 = 5.0;

/// The least limit on the ratio where the deviation is large. Correct runs reach 11 at a deviation of 0.4.
pub const SPIKE_IN_BURSTY_NOISE: f32 = 12.0;

/// An error is no spike within this factor of the median noise, or of a baseline's largest error.
pub const SPIKE_OVER_LARGEST_NOISE: f32 = 2.0;

/// Without a baseline, the least limits on the ratio. Doubt is counted from the run's own level, and failure from that
/// or the floor, whichever is higher. Correct runs reach 9 in Granite and 16 in Pythia.
pub const OWN_SPIKE: Thresholds = Thresholds {
    doubt: 16.0,
    fail: 25.0,
};

// Position 0, whose error is 22 times the median in a correct run of SmolLM2-360M.

/// The factor on the limit at position 0, with a baseline.
pub const FIRST_POSITION_ROOM: f32 = 2.0;

/// The factor on the limit at position 0, without a baseline.
pub const OWN_FIRST_POSITION_ROOM: f32 = 3.0;

// The highest limit: a row that is unrelated to the reference's is a spike however heavy the tail is.

/// The error of an unrelated row, as a share of the logits' standard deviation. Stale rows give 0.75 to 1.1.
pub const UNRELATED_ROW: f32 = 0.5;

/// The same share where only top logprobs are compared.
pub const UNRELATED_TOP_LOGPROBS: f32 = 2.0 * UNRELATED_ROW;

/// The error of an unrelated row, in nats, where only the actual token's logprob is compared.
pub const UNRELATED_NATS: f32 = 5.0;

/// A row counts as unrelated only if its error is also this many times the largest noise.
pub const UNRELATED_LEAD: f32 = 5.0;

/// Without a baseline, these quantiles of the run's other errors stand for the largest noise.
pub const OWN_LARGEST_NOISE_QUANTILES: Thresholds = Thresholds {
    doubt: 0.75,
    fail: 0.99,
};
