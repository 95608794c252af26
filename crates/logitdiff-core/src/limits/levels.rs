//! Limits on the mean ratio of a whole run and of its parts, and on what chance may add to such a mean. The formulas
//! are in `judge/series.rs`, `judge/levels.rs`, `judge/trend.rs` and `judge/stretches.rs`.

use super::thresholds::{SizeLimits, Thresholds};

// The whole run.

/// The limits on the mean ratio, where a baseline gives the floor.
pub const MEASURED: SizeLimits = SizeLimits {
    room: Thresholds::both(MEASURED_ROOM),
    least: Thresholds::both(MEASURED_LEAST),
};

/// The room against a baseline. Correct 16-bit runs of the zoos reach a ratio of 1.12 against theirs.
const MEASURED_ROOM: f32 = 1.2;

/// The lowest ratio that fails against a baseline. Correct 16-bit runs of the zoos reach 1.27 against the correct run
/// with the least error.
const MEASURED_LEAST: f32 = 1.3;

/// The limits on the mean ratio, where the floor is assumed. Correct runs of the zoos lie at 0.5 to 1.2, but Gemma 4
/// 12B is at 6.1 between two attention kernels of transformers. So size alone fails only well beyond that.
pub const ASSUMED: SizeLimits = SizeLimits {
    room: Thresholds { doubt: 1.5, fail: 8.0 },
    least: Thresholds { doubt: 2.2, fail: 9.0 },
};

/// The limits on the mean ratio, where values are stored more coarsely than they were computed. The floor is then their
/// rounding, which is known rather than assumed. Top logprobs show only their finest step, and the best of them may
/// have twice that.
pub const STORAGE: SizeLimits = SizeLimits {
    room: Thresholds { doubt: 1.3, fail: 1.7 },
    least: Thresholds { doubt: 1.5, fail: 1.9 },
};

/// The factor on every room for a hidden state. The first layers have seen few roundings, so a kernel that fuses some
/// of them changes the error by more than it does in the logits.
pub const LAYER_ROOM: f32 = 1.15;

/// The factor on every room for a row's largest single difference, which is a cruder figure than its RMS.
pub const PEAK_ROOM: f32 = 1.3;

// What chance may add to a mean.

/// The margins for chance, in standard errors. As normal quantiles they are one-sided chances of 1% and 0.05%.
pub const MARGINS: Thresholds = Thresholds { doubt: 2.3, fail: 3.3 };

/// The largest factors on a mean ratio that are put down to chance, however few the positions.
pub const WIDEST_MARGINS: Thresholds = Thresholds { doubt: 2.5, fail: 8.0 };

/// How many neighbouring positions count as one independent observation. Rounded up from the zoos.
pub const CORRELATED_POSITIONS: f32 = 3.0;

/// The share of the log ratio's variance that is common to a whole sequence, and so does not average out within it.
/// Rounded up from the zoos.
pub const SEQUENCE_SHARE: f32 = 0.03;

/// The deviation of the log ratio that is presumed before any position is seen. The zoos give 0.15 to 0.2 for dense
/// models, and 0.45 for a mixture of experts.
pub const PRIOR_DEVIATION: f32 = 0.3;

/// The weight of that presumption, in degrees of freedom.
pub const PRIOR_WEIGHT: f32 = 6.0;

/// The deviation is estimated from the steps between neighbours' log ratios. The usual step is this quantile of them.
pub const USUAL_STEP_QUANTILE: f32 = 0.7;

/// A step counts as at most this many usual steps, so that a wrong position does not widen its own limit. Steps of
/// normal noise all but never get so far.
pub const LARGEST_STEP: f32 = 4.0;

/// The fewest windows under the centre from which overdispersion is estimated. That is the factor by which windows'
/// means scatter more than their standard error predicts.
pub const FEWEST_LOW_WINDOWS: usize = 6;

/// The largest factor by which overdispersion widens the standard errors.
pub const LARGEST_OVERDISPERSION: f32 = 4.0;

// A run's own level.

/// The quantile of the log ratios from which the own level is estimated. It is low, so that a fault in most positions
/// does not move it.
pub const OWN_LEVEL_QUANTILE: f32 = 0.2;

/// How many deviations that quantile lies under the centre of a normal distribution.
pub const OWN_LEVEL_DEVIATIONS: f32 = 0.84;

/// The lowest own level, as a ratio to the assumed floor. Without it, a part with unusually little error would make
/// ordinary noise elsewhere look like a fault.
pub const LOWEST_OWN_LEVEL: f32 = 0.5;

// Stretches: consecutive positions of one sequence.

/// The fewest positions whose mean is tested as a window or a band.
pub const SHORTEST_STRETCH: usize = 8;

/// A trend is tested only over positions that span this many times [`SHORTEST_STRETCH`].
pub const STRETCHES_TO_A_TREND: f32 = 4.0;

/// The room for a stretch's mean ratio against a baseline. Correct sequences reach 1.38.
pub const STRETCH_ROOM: f32 = 1.35;

/// The room for a stretch's mean ratio against the run's own level. The text alone gives one sequence 1.9 times the
/// error of another.
pub const OWN_STRETCH_ROOM: f32 = 2.8;

/// In a stretch's mean, one position counts as at most e times the room, and this many deviations more. A single wrong
/// position is left to the test of spikes.
pub const STRETCH_CEILING_DEVIATIONS: f32 = 4.0;

// Bands: the later positions of all sequences together.

/// The quantiles of the positions after which the bands start: the last half, quarter and eighth.
pub const BAND_STARTS: [f32; 3] = [0.5, 0.75, 0.875];

/// The standard errors that are added to a band's margin, since several bands are tested.
pub const BAND_EXTRA_MARGIN: f32 = 0.7;

// Columns: one position in all sequences.

/// The fewest sequences that must reach a position for it to be tested as a column.
pub const FEWEST_COLUMN_SEQUENCES: usize = 4;

/// The most sequences of a column that count as independent. Sequences that start alike have the same rows there.
pub const MOST_INDEPENDENT_IN_COLUMN: usize = 8;

/// The room for a column's mean ratio. For the same reason, it is near the limit for a single position.
pub const COLUMN_ROOM: f32 = 3.0;

// Shares: many loud positions, wherever they lie.

/// The shares of all positions whose ratio is tested, each with the normal quantile over which that share lies.
pub const LOUD_SHARES: [(f32, f32); 4] = [(0.25, 0.67), (0.1, 1.28), (0.02, 2.05), (0.002, 2.88)];

/// The largest deviation of the log ratio that noise is taken to have. Correct runs of the zoos reach 0.52.
pub const LARGEST_DEVIATION: f32 = 0.6;

/// The same where a position's error is taken over a few values, or the candidate is lossy on purpose. Lone logprobs
/// of a mixture of experts on GPUs reach 1.14.
pub const LARGEST_DEVIATION_OF_FEW_VALUES: f32 = 1.2;
