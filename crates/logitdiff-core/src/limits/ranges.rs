//! Limits on error that sits in a range of token ids, as that of a broken shard of the output layer does.
//!
//! A profile gives the typical error in each cell: a token id, or one range of a golden's sketch. A range's contrast is
//! its typical error over that of the clean cells.

/// The least contrast of a range, after the baseline's profile is divided out.
pub const RANGE_CONTRAST: f32 = 3.0;

/// The least contrast of a range, without a baseline.
pub const OWN_RANGE_CONTRAST: f32 = 6.0;

/// The contrast from which a range is a fault even where the other ids are not clean.
pub const SHARD_CONTRAST: f32 = 9.0;

/// To be named as such a fault, the range must hold at least one id in this many.
pub const MOST_SHARDS: usize = 100;

/// The share of a row's typical error that is added to each id's before its logarithm enters a profile. Without it, an
/// error of zero would count as endlessly small.
pub const PROFILE_SOFTENING: f32 = 0.3;

/// The fewest cells in which ranges are looked for.
pub const FEWEST_PROFILE_CELLS: usize = 16;

/// The quantile of the cells from which the clean level is estimated.
pub const CLEAN_IDS_QUANTILE: f32 = 0.1;

/// How many deviations of the cells that quantile lies under the centre of a normal distribution.
pub const CLEAN_IDS_DEVIATIONS: f32 = 1.3;

/// The logarithm of the odds against chance making a range: about once in e^5, or 150, profiles.
pub const RANGE_LOG_ODDS: f32 = 5.0;

/// The most ranges that are reported. Error that falls into more is not described by ranges.
pub const MOST_RANGES: usize = 8;
