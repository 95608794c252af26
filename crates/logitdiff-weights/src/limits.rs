//! The numbers that decide whether a checkpoint is sound, with their evidence. The figures are of SmolLM2, Pythia and
//! Granite, quantised by llama.cpp and llm-compressor.

pub use logitdiff_core::internal::limits::{LARGEST_PADDING_SHARE, MARGINS};

/// The cosine from which the starts of two lines are one line's, and that which needs no rival tried. Chance gives
/// 0.125, and 2-bit formats keep over 0.9.
pub const LIKE_LINES: f32 = 0.55;
pub const SURELY_LIKE_LINES: f32 = 0.93;
/// What a match gains by being of the same layer, which decides between copies.
pub const AKIN_BONUS: f32 = 0.03;
/// Two vectors' values are the same within this share, which is a rounding to bf16.
pub const LIKE_VALUES: f32 = 1.0 / 128.0;
/// Tensors with this cosine are versions of one. AWQ's scales leave as little as 0.27, and chance far under 0.01.
pub const LIKE_TENSORS: f64 = 0.7;
pub const LIKE_RESCALED: f64 = 0.05;
/// How many times its format's error a tensor may have, and one of GPTQ's, which moves weights on purpose.
/// llama.cpp reaches 1.1 and GPTQ 2.9. Nothing bounds GPTQ, so beyond its room it is only in doubt while it keeps this
/// cosine.
pub const FORMAT_ROOM: f64 = 1.6;
pub const CALIBRATED_ROOM: f64 = 4.0;
pub const LIKE_CALIBRATED: f64 = 0.85;
/// The same for one row of at least so many values.
pub const ROW_ROOM: f64 = 4.0;
pub const SHORTEST_JUDGED_ROW: usize = 128;
/// An importance matrix lets a quantiser give up single values, so such a row must also be off by this share.
pub const LEAST_ROW_ERROR: f64 = 0.4;
/// In any format, a row of at least so many values is lost where its error is this share of its values, and this many
/// times the format's.
pub const SHORTEST_LOST_ROW: usize = 32;
pub const LOST_ROW_ERROR: f64 = 0.95;
pub const LOST_ROW_ROOM: f64 = 2.0;
/// Rounding's errors have no common direction, so their mean stays under this share of their RMS.
pub const OFFSET_SHARE: f64 = 0.3;
/// Nor do those of neighbours. The means of runs of so many hold a 32nd of rounding's squared error, and nearly all
/// of what a wrong zero point adds.
pub const RUN_OF_NEIGHBOURS: usize = 32;
pub const RUNS_SHARE: f64 = 0.5;
/// A tensor's factor may depart from 1 by this many times the square of its format's error, and this share of that
/// error.
pub const SLOPE_ROOM: f64 = 1.5;
pub const SLOPE_SHARE: f64 = 0.3;
/// A factor or an offset explains an error if it leaves no more than the format's, or than this share.
pub const SHARE_LEFT_BY_A_FIT: f64 = 0.02;
/// With fewer matrices than this, each gets its own finding, even if none matches.
pub const FEWEST_KINSHIP_MATRICES: usize = 4;
