//! The limits for near ties and for routing in mixtures of experts. The head of `routing` shows how they are used.

use super::thresholds::Thresholds;

// Which flips are harmless.

/// Two scores are tied within this many deviations of the noise in their gap. Noise has heavier tails than a normal
/// distribution, and a run makes millions of such choices.
pub const TIE_DEVIATIONS: f32 = 8.0;
/// A router's noise is taken at this quantile of the positions, since the noisier tokens are the ones that flip.
pub const ROUTER_NOISE_QUANTILE: f32 = 0.9;
/// A correct run has at most this many times as many flips as its baseline, before chance is counted. Flips grow in
/// proportion to the error, so three times as many need an error that fails by its size.
pub const FLIP_COUNT_ROOM: f32 = 3.0;
/// One token in this many may flip by a wide margin, as a long run reaches further into the tail of the noise.
pub const TOKENS_TO_A_WIDE_FLIP: usize = 1000;
/// Without a baseline, the share of tokens that flip is taken as this many times the precision's typical error. Half of
/// Granite's tokens flip in bf16, whose typical error is 0.02.
pub const FLIPS_PER_ERROR: f32 = 25.0;

// What a harmless flip explains.

/// A flip gets an allowance where its error is this many times the median of its sequence. A smaller one is within what
/// the judge grants any single position, which is at least `SPIKE_IN_STEADY_NOISE`.
pub const FLIP_STANDOUT: f32 = 4.0;
/// The largest error that a flip explains in a run that passes, as a share of the logits' deviation, unless the
/// baseline has larger ones. It is under `UNRELATED_ROW`, so that a flip does not hide a stale row. Granite's flips
/// reach 0.16.
pub const LARGEST_FLIP: f32 = 0.4;
/// How much of a flip's error reaches the next position. At 1, attention would pass on all of it, so only error beyond
/// that fails. The lower value only parts `noise` from `inconclusive`: Granite's echo is under it from a distance of 6
/// on.
pub const ECHO: Thresholds = Thresholds {
    doubt: 1.0 / 3.0,
    fail: 1.0,
};
/// Where no router shows a flip, an error under this share of the logits' deviation is not taken for one. Exchanging an
/// expert changes far more, and a fault in fp32 can be far fainter.
pub const SMALLEST_FLIP: f32 = 0.001;
