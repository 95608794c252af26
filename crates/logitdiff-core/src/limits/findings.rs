//! Limits that choose the explanation of a failure, in `crate::explain`. A few also serve where the verdict has to tell
//! the shape of an error.

use std::ops::RangeInclusive;

// Wrong and clean positions.

/// The least factor between the error of the wrong part of a run and that of the clean part: between two groups of
/// sequences, or between the positions after an onset and those before.
pub const CLEAR_STEP: f32 = 2.0;

/// A position is wrong where its log ratio is this many deviations over the highest clean level. In a mean, it counts
/// as no lower than as many deviations under the level.
pub const HIGH_ERROR_DEVIATIONS: f32 = 2.0;

/// The error that an explanation leaves counts as noise up to this ratio, since it is estimated from a few values.
pub const ROUGH_REMAINDER: f32 = 4.0;

// Rows in the wrong place: shifted along a sequence, or swapped between sequences.

/// A candidate's row matches the reference's at another place where its distance from that one is under this share of
/// its distance from its own.
pub const ROW_MATCH: f32 = 0.25;

/// The least share of the wrong rows that a shift or a swap must match.
pub const MATCHED_ROWS: f32 = 0.7;

/// The fewest rows that it must match.
pub const FEWEST_MATCHED_ROWS: usize = 3;

/// The same where each row is one logprob, which can match by chance.
pub const FEWEST_MATCHED_LOGPROBS: usize = 6;

/// The longest shift that is tried, in positions.
pub const LONGEST_SHIFT: i64 = 64;

// Logits that are the reference's times a constant, the scale.

/// The least share of the error's variance above the noise that a scale must explain. Bugs inside the zoos' models
/// shrink the logits too, but that explains at most 0.4.
pub const EXPLAINED_SHARE: f32 = 0.8;

/// The least scatter of the rows' slopes about a true scale, as a share of their other error over their standard
/// deviation.
pub const LEAST_SCALE_SCATTER: f32 = 0.35;

/// The further scatter that is allowed, as a share of the scale's distance from 1.
pub const SCALE_DRIFT: f32 = 0.03;

/// The largest error that a scale may leave, as a share of the scaled logits' standard deviation. Flat or unrelated
/// logits also have a slope, but leave more.
pub const SCALE_FOLLOWS: f32 = 0.3;

// Listed logprobs with an offset.

/// Offsets whose scatter is over this share of their size come from renormalising, and not from a constant.
pub const RENORMALISED_SCATTER: f32 = 0.2;

// A soft cap on the logits. It is fitted to a few values of each row, so it must fit well. It may leave the sum of the
// two allowances below, but never over half of the squared error.

/// The caps that are tried, in logits. Models use 15 to 50.
pub const CAPS: RangeInclusive<f64> = 1.0..=2000.0;

/// The share of the squared error that a cap may leave.
pub const CAP_MISFIT: f32 = 0.05;

/// The multiple of the squared noise that a cap may leave.
pub const CAP_NOISE_ROOM: f32 = 3.0;

/// A cap must leave under this share of the squared error that the best scale leaves.
pub const CAP_OVER_SCALE: f32 = 0.7;

// Single wrong positions between sound neighbours.

/// The least factor by which such a position's ratio stands over the level of its neighbours.
pub const STANDOUT: f32 = 1.5 * CLEAR_STEP;

/// How many neighbours on each side give a level. The higher of the two sides' levels counts.
pub const NEIGHBOURS: usize = 5;

/// The quantile of one side's neighbours that is their level.
pub const NEIGHBOUR_QUANTILE: f32 = 0.4;

/// Beside another fault, a position must stand over its neighbours by this many deviations.
pub const STANDOUT_DEVIATIONS: f32 = 8.0;

/// Wrong rows that have no period are called isolated if they are at most one in this many.
pub const ISOLATED_ONE_IN: usize = 16;

/// They are also called so if they lie at no more than this many different positions.
pub const MOST_ISOLATED_PLACES: usize = 4;

// An onset: the position at which the error steps up.

/// Within this many positions of the start, a step could be the steep beginning of an error that grows.
pub const EARLY_ONSET: usize = 16;

/// Where the sequences' onsets have a standard deviation of more positions than this, each has its own.
pub const ONSET_SCATTER: f32 = 4.0;

/// The onset is placed where the log ratio first rises by this many deviations.
pub const ONSET_DEVIATIONS: f32 = 1.5;

/// A step is sharp where the ratio rises by [`CLEAR_STEP`] within this many positions. After a start that was not clean
/// its logarithm must rise twice as far. Near the start of a sequence it must rise twice as far in half the positions.
pub const ONSET_WIDTH: usize = 4;

/// The least factor by which the ratio must rise in all for a faint step, one under [`CLEAR_STEP`], to be an onset.
pub const FAINTEST_ONSET: f32 = 1.5;

/// The share of its rise that a faint step must make within twice [`ONSET_WIDTH`].
pub const FAINT_ONSET_SHARE: f32 = 0.75;

/// The least height of a step, in standard errors. Where the error is patchy, some split always looks like a step.
pub const ONSET_MARGIN: f32 = 4.0;

// Error that is spread over whole sequences.

/// To blame some sequences, at least this share of them must be wrong in their first
/// [`SHORTEST_STRETCH`](super::SHORTEST_STRETCH) positions.
pub const WRONG_FROM_THE_START: f32 = 2.0 / 3.0;

/// To see whether an error grows, the positions up to this quantile are the early ones.
pub const EARLY_QUANTILE: f32 = 0.15;

/// The positions past this quantile are the late ones.
pub const LATE_QUANTILE: f32 = 0.6;

/// The least factor between the late and the early positions' mean ratio that is called growth.
pub const LEAST_GROWTH: f32 = 1.15;
