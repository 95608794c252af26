//! Limits on errors that have a direction, which noise has not. The formulas are in `judge/slopes.rs`,
//! `judge/offsets.rs` and `judge/skew.rs`.

use std::ops::RangeInclusive;

// Slopes. A row that is 1.1 times the reference has a slope of 0.1. A constant that was rounded to the precision can
// scale all logits by one rounding step, so that step is the room for a slope.

/// The further room without a baseline, as a share of that step. A baseline would add its own slope instead.
pub const ASSUMED_SLOPE: f32 = 0.5;

/// The least room for a slope, which is fp16's step. Logits that have no other error get no more than this.
pub const FINEST_SLOPE_ROOM: f32 = 1.0 / 1024.0;

/// The factor on the room for the slope between the best tokens and ordinary ones.
pub const TOP_SLOPE_ROOM: f32 = 2.0;

/// How many standard deviations of the logits the best tokens lie above ordinary ones, roughly, in the zoos.
pub const TOP_LEAD_DEVIATIONS: f32 = 4.0;

/// Error inside a model shrinks its logits. This is the negative slope that is allowed for that, over the error's share
/// of the logits' variance. The zoo's int8 and int4 weights give 1.5 and 0.9.
pub const NEGATIVE_SLOPE_FROM_ERROR: f32 = 2.0;

/// The positive slope that is allowed, in the same unit.
pub const POSITIVE_SLOPE_FROM_ERROR: f32 = 0.3;

/// The least scatter of a row's slope, as a share of its error over its standard deviation. n independent values would
/// give 1/√n, but the errors within a row are not independent.
pub const LEAST_SLOPE_SCATTER: f32 = 0.2;

/// The standard errors that are added to the margin for a median slope or offset, since those of rows have heavy tails.
pub const MEDIAN_EXTRA_MARGIN: f32 = 1.0;

// Offsets: listed logprobs that are all too high or all too low.

/// The offset, in nats, that rounding explains: that of the logprobs' sum to bf16, or of a logprob to two decimals.
pub const OFFSET_ROOM: f32 = 0.01;

// Sampled tokens, each with a logprob from the sampler and from a rescorer. A token's surprise is minus the mean of the
// two. The figures are of SmolLM2, with samplers in bf16 and fp8 at temperatures from 0.3 to 1.5.

/// A token whose two logprobs differ by more nats than this is an outlier, called wild. It is counted, but is left out
/// of the means that are tested.
pub const WILD_NATS: f32 = 1.0;

/// A token is likely where its surprise is under this many nats, which is a probability over a half.
pub const LIKELY_SURPRISE: f32 = 0.7;

/// A token is rare where its surprise is over this many nats, which is a probability under 8%.
pub const RARE_SURPRISE: f32 = 2.5;

/// The cause is a temperature where the rare tokens' mean difference, over the likely ones', is under this. After a
/// truncation rare tokens move at least as far as likely ones, and after a temperature they move the other way.
pub const RARE_OVER_LIKELY: f32 = 0.5;

/// Where more than this share of the tokens is wild, a setting is named only if the likely tokens shift consistently.
pub const MOST_WILD_SHARE: f32 = 0.1;

/// They do where their mean difference is over this many of its standard deviations. Temperatures give 1.4 to 1.9.
/// Gross bugs, which also flatten the logits, give up to 0.94.
pub const CONSISTENT_SHIFT_DEVIATIONS: f32 = 1.2;

/// The log odds of the tokens from which a temperature is estimated. fp32 rounds surer ones to a logprob of 0.
pub const CONFIDENT_LOG_ODDS: RangeInclusive<f32> = 1.5..=5.0;

/// The quantile of those tokens' estimates that is taken. Only a token with a single rival gives the true factor, and
/// the others give more.
pub const ONE_RIVAL_QUANTILE: f32 = 0.1;
