//! Every number that a verdict or a finding depends on, with its evidence. docs/method.md tells how they are used, and
//! docs/glossary.md defines the words. "The zoos" are the five models of benchmarks/zoo, and a ratio is the candidate's
//! error over the noise at the same position.
//!
//! Constants elsewhere are facts of a format or of arithmetic, bounds on work, or choices of what to print.

mod routing;

use std::ops::RangeInclusive;

pub use self::routing::*;
use crate::precision::Precision;

/// One limit past which a run is in doubt, and one past which it fails.
#[derive(Debug, Clone, Copy)]
pub struct Thresholds {
    pub doubt: f32,
    pub fail: f32,
}

impl Thresholds {
    /// For a test that knows no doubt.
    pub const fn both(limit: f32) -> Self {
        Self {
            doubt: limit,
            fail: limit,
        }
    }

    pub fn map(self, change: impl Fn(f32) -> f32) -> Self {
        Self {
            doubt: change(self.doubt),
            fail: change(self.fail),
        }
    }

    /// Combines doubt with doubt, and failure with failure.
    pub fn with(self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        Self {
            doubt: combine(self.doubt, other.doubt),
            fail: combine(self.fail, other.fail),
        }
    }
}

/// The ratios allowed to a run's overall error. A margin for chance is added to the room. The least limit holds however
/// many positions there are.
#[derive(Debug, Clone, Copy)]
pub struct SizeLimits {
    pub room: Thresholds,
    pub least: Thresholds,
}

// What is compared.

/// Masked last ids are padding up to this share of the vocabulary. Padding to a multiple of 1,024 adds at most 3.2% to
/// 32,000 ids, and a lost shard out of sixteen is 6%.
pub const LARGEST_PADDING_SHARE: f32 = 0.04;
/// Where only the candidate masks them, they are at least this many (GPT-2 is padded by 47), and lie this far under the
/// reference's best logit.
pub const SMALLEST_PADDING: usize = 16;
pub const UNTRAINED_GAP: f32 = 10.0;
/// A probability that no longer matters. llama.cpp's probabilities sum to as much as 1.0003.
pub const NEGLIGIBLE_MASS: f32 = 1e-3;
/// What a stand-in for minus infinity is taken to mean: a probability under fp16's smallest, about e^-16.
pub const STAND_IN_CEILING: f32 = -16.0;
/// Logits wider than this give logprobs under -999, which only look masked.
pub const WIDEST_UNMASKED_LOGIT: f32 = 500.0;
/// A row holds logprobs where the log of its sum is this near 0. bf16 rounds a logprob of -8 by up to 0.03.
pub const NORMALISED_SLACK: f64 = 0.05;
/// A near-certain token's logprob hardly moves, so its error is magnified, but by no more than one over this.
pub const NEAR_CERTAIN_REST: f32 = 0.05;
/// Rows up to this wide are an encoder's classes or scores, not a vocabulary.
pub const FEW_CLASSES: usize = 10;
/// A row's error is taken about its mean, so with fewer top logprobs than this only the actual token is compared.
pub const FEWEST_TOP_ENTRIES: usize = 3;
/// An error from fewer values than this may be zero by chance, and has no slope or peak.
pub const FEW_VALUES: u32 = 4;
/// From this many values on, a row's deviation and rounding are those of a whole vocabulary.
pub const MANY_VALUES: u32 = 256;
/// Fewer positions than this do not show their own typical noise or scatter.
pub const FEW_POSITIONS: usize = 8;
/// `--max-kl` is refused where the listed tokens hold less than this of a row's probability.
pub const LEAST_KL_COVERAGE: f32 = 0.99;
/// A run is in doubt where it scores less than this share of any one sequence, or where more than this share of its rows
/// are blank. Hosted models round many real logprobs to 0, so only nearly all of them are too many.
pub const LEAST_SCORED: f32 = 0.5;
pub const MOST_BLANK: f32 = 0.9;

// The precision.

/// Top values lie on a grid where this many gaps between them are multiples of one step, to within this share of it.
/// By chance that happens to one row in 200 million.
pub const FEWEST_GRID_GAPS: usize = 4;
pub const GRID_SLACK: f32 = 4e-3;
/// The steps that are tried, as powers of two: from fp16's at logits of 2 to bf16's at 512.
pub const GRID_POWERS: RangeInclusive<i32> = -9..=2;
/// Top logits from 4 to 64 have steps of at least this in bf16, and finer ones in fp16.
pub const FINEST_BF16_STEP: f32 = 1.0 / 32.0;
/// A side is stored in a precision where more than this share of its rows lie on that grid.
pub const ROWS_ON_GRID: f32 = 0.75;
/// A precision is inferred where the error is at most this many times its typical one.
pub const INFERENCE_ROOM: f32 = 1.4;
/// A run of which this share matches as only fp32 does is held to fp32. A near-certain token's logprob is all but exact
/// in any precision, so of lone logprobs more must.
pub const FP32_SHARE: f32 = 0.25;
pub const FP32_SHARE_OF_LOGPROBS: f32 = 0.75;
/// A position 0 that is under this many times fp32's typical error was not computed in 16 bits.
pub const CLEAN_START_REACH: f32 = FP32_REACH / 4.0;

// The noise floor.

/// The error that a precision's arithmetic typically leaves, as a share of the logits' standard deviation. The zoos
/// give 0.9e-6 to 3e-6 for fp32, 0.002 for fp16, 0.013 to 0.03 for bf16, 0.027 for int8 and 0.32 for int4 (on a 135M
/// model, which suffers more than most). tf32 has fp16's mantissa, and fp8 lies between the integers.
pub fn typical_error(precision: Precision) -> f32 {
    match precision {
        Precision::Fp32 => 1.5e-6,
        Precision::Tf32 | Precision::Fp16 => 0.0025,
        Precision::Bf16 => 0.02,
        Precision::Int8 => 0.035,
        Precision::Fp8 => 0.08,
        Precision::Int4 => 0.2,
    }
}
/// Rotary angles in fp32 lose precision in proportion to the position. Scaled from the zoo's bf16 angles, a few
/// roundings of them equal fp32's other noise at about this position.
pub const ANGLE_ERROR_POSITION: f32 = 256.0;
/// The logits' standard deviation and the top logits' binade, where a run does not show them. Four of the zoos' five
/// models have a deviation of 3.2 to 3.5.
pub const USUAL_SPREAD: f32 = 3.0;
pub const USUAL_TOP_BINADE: f32 = 16.0;
/// A baseline with less than this share of its precision's output rounding did not use that precision. It shows the
/// noise if it has more at one position in `BASELINE_NOISE_ONE_IN`.
pub const LEAST_BASELINE_ERROR: f32 = 0.25;
pub const BASELINE_NOISE_ONE_IN: usize = 10;
/// At a position where a baseline is under this share of its median, it ran the reference's own arithmetic.
pub const NEGLIGIBLE_NOISE_SHARE: f32 = 0.1;
/// The fp32 floor stays above this share of the typical error. The zoos' quietest fp32 baseline is at 0.58.
pub const LEAST_FP32_NOISE: f32 = 0.4;
/// This share of the output rounding that both runs have is taken out of both errors. The rest is left as room.
pub const ROUNDING_DISCOUNT: f32 = 0.7;
/// An error from n values is softened by this share of the typical noise, over n - 1.
pub const SOFTENING: f32 = 0.5;
/// A baseline this far from the reference, as a share of the logits' deviation, would hide almost any bug.
pub const USELESS_BASELINE: f32 = 0.6;
/// A baseline's values are rounded this many times more coarsely than the candidate's may be. bf16 is 8 times fp16.
pub const COARSER_GRID: f32 = 4.0;
/// The candidate agrees with the baseline when it is at most this share as far from it as from the reference.
/// Independent noise gives 1.4.
pub const SHARED_ERROR_DISTANCE: f32 = 0.3;
/// A hidden state's floor stays above this share of a rounding step, and in fp32 of the typical error.
pub const LEAST_STATE_NOISE: f32 = 0.1;

// The tests. Each has a room, for honest differences between kernels, and a margin, for chance.

/// Correct 16-bit runs of the zoos reach 1.12 against their baseline, and 1.27 against the quietest correct run.
pub const MEASURED: SizeLimits = SizeLimits {
    room: Thresholds::both(MEASURED_ROOM),
    least: Thresholds::both(MEASURED_LEAST),
};
const MEASURED_ROOM: f32 = 1.2;
const MEASURED_LEAST: f32 = 1.3;
/// Correct runs of the zoos lie at 0.5 to 1.2 times the assumed floor, but Gemma 4 12B is at 6.1 between two attention
/// kernels of transformers. So size alone fails only well beyond that.
pub const ASSUMED: SizeLimits = SizeLimits {
    room: Thresholds { doubt: 1.5, fail: 8.0 },
    least: Thresholds { doubt: 2.2, fail: 9.0 },
};
/// Where values are stored more coarsely than they were computed, the floor is their rounding, which is known rather
/// than assumed. Top logprobs show only their finest step, and the best of them may have twice that.
pub const STORAGE: SizeLimits = SizeLimits {
    room: Thresholds { doubt: 1.3, fail: 1.7 },
    least: Thresholds { doubt: 1.5, fail: 1.9 },
};
/// The first layers have seen few roundings, so fusing some of them counts for more than it does in the logits.
pub const LAYER_ROOM: f32 = 1.15;
/// The largest single difference is cruder than the RMS, so its limits are this much wider.
pub const PEAK_ROOM: f32 = 1.3;
/// Rooms are this much wider in fp32, where summing in another order is most of the noise: vLLM is at 2.0, and the
/// zoo's faintest bug at 135. The widening fades as the floor rises to `FP32_REACH` times fp32's typical error.
pub const FP32_ROOM: f32 = 7.0;
pub const FP32_REACH: f32 = 120.0;
/// Normal quantiles: one-sided chances of 1% and 0.05%.
pub const MARGINS: Thresholds = Thresholds { doubt: 2.3, fail: 3.3 };
/// However few the positions, chance explains no more than these factors.
pub const WIDEST_MARGINS: Thresholds = Thresholds { doubt: 2.5, fail: 8.0 };
/// This many neighbouring positions count as one independent observation, and this share of the ratio's variance is
/// common to a whole sequence. Both are rounded up from the zoos.
pub const CORRELATED_POSITIONS: f32 = 3.0;
pub const SEQUENCE_SHARE: f32 = 0.03;
/// The deviation of the log ratio that a short run starts from, and how many positions that is worth. The zoos give
/// 0.15 to 0.2 for dense models and 0.45 for a mixture of experts.
pub const PRIOR_DEVIATION: f32 = 0.3;
pub const PRIOR_WEIGHT: f32 = 6.0;
/// In the deviation, a step between neighbours counts as at most this many times the step at this quantile. Normal
/// steps never get so far.
pub const LARGEST_STEP: f32 = 4.0;
pub const USUAL_STEP_QUANTILE: f32 = 0.7;
/// A run's own level is found from this quantile, which lies this many deviations under the centre of normal noise.
pub const OWN_LEVEL_QUANTILE: f32 = 0.2;
pub const OWN_LEVEL_DEVIATIONS: f32 = 0.84;
/// It counts as at least this share of the assumed floor, so that a quiet part does not turn ordinary noise elsewhere
/// into a step.
pub const LOWEST_OWN_LEVEL: f32 = 0.5;
/// Fewer positions than this, or fewer than this many times that for a trend, make no stretch.
pub const SHORTEST_STRETCH: usize = 8;
pub const STRETCHES_TO_A_TREND: f32 = 4.0;
/// The room for a stretch of one sequence: against a baseline, where correct sequences reach 1.38, and against the
/// run's own level, where text alone makes one sequence 1.9 times as loud as another.
pub const STRETCH_ROOM: f32 = 1.35;
pub const OWN_STRETCH_ROOM: f32 = 2.8;
/// In a stretch, one position counts as at most e times the room, and this many deviations more.
pub const STRETCH_CEILING_DEVIATIONS: f32 = 4.0;
/// Where this many quiet stretches scatter more than chance explains, margins widen with them, by this at the most.
pub const FEWEST_LOW_WINDOWS: usize = 6;
pub const LARGEST_OVERDISPERSION: f32 = 4.0;
/// Bands are the positions past these quantiles. Several are tested, so each gets this many more standard errors.
pub const BAND_STARTS: [f32; 3] = [0.5, 0.75, 0.875];
pub const BAND_EXTRA_MARGIN: f32 = 0.7;
/// A column is one position in at least this many sequences, of which no more than `MOST_INDEPENDENT_IN_COLUMN` count as
/// independent. Sequences that start alike have the same rows there, so its room is near a single position's.
pub const FEWEST_COLUMN_SEQUENCES: usize = 4;
pub const MOST_INDEPENDENT_IN_COLUMN: usize = 8;
pub const COLUMN_ROOM: f32 = 3.0;
/// With fewer lone logprobs than this, a pass in 16 bits would mean nothing.
pub const FEWEST_LOGPROBS: usize = 4;

// Single positions.

/// The chances, for a whole run, that noise alone puts one position past its limit.
pub const SPIKE_CHANCES: Thresholds = Thresholds {
    doubt: 0.01,
    fail: 0.001,
};
/// The noise's tail is fitted to one in this many positions, and again to its far end, within these numbers of them.
pub const TAIL_ONE_IN: usize = 8;
pub const FAR_TAIL_ONE_IN: usize = 40;
pub const SHORTEST_TAIL: usize = 8;
pub const SHORTEST_FAR_TAIL: usize = 24;
pub const LONGEST_TAIL: usize = 200;
/// With fewer values than this no tail is fitted, and the least limit is widened by this factor instead.
pub const FEWEST_TAIL_VALUES: usize = 4;
pub const UNFITTED_TAIL_ROOM: f32 = 2.0;
/// One position never fails under e^(`SPIKE_DEVIATIONS` deviations), kept between the two ratios. Correct runs reach
/// 3.6 at a deviation of 0.18, and 11 at 0.4.
pub const SPIKE_DEVIATIONS: f32 = 13.0;
pub const SPIKE_IN_STEADY_NOISE: f32 = 5.0;
pub const SPIKE_IN_BURSTY_NOISE: f32 = 12.0;
/// Nor does it fail within this factor of the baseline's own loudest position, or of the typical one.
pub const SPIKE_OVER_LARGEST_NOISE: f32 = 2.0;
/// Without a baseline, the least ratios for doubt, to the run's own level, and for failure, to that or the floor.
/// Correct runs reach 9 in Granite and 16 in Pythia.
pub const OWN_SPIKE: Thresholds = Thresholds {
    doubt: 16.0,
    fail: 25.0,
};
/// The further room at position 0, which is 22 times the median in SmolLM2-360M: with a baseline, and without.
pub const FIRST_POSITION_ROOM: f32 = 2.0;
pub const OWN_FIRST_POSITION_ROOM: f32 = 3.0;
/// An error of this share of the logits' deviation means an unrelated row (stale rows give 0.75 to 1.1), provided
/// that it is `UNRELATED_LEAD` times the loudest noise. Top logprobs need twice that, and a lone logprob so many nats.
pub const UNRELATED_ROW: f32 = 0.5;
pub const UNRELATED_TOP_LOGPROBS: f32 = 2.0 * UNRELATED_ROW;
pub const UNRELATED_NATS: f32 = 5.0;
pub const UNRELATED_LEAD: f32 = 5.0;
/// Without a baseline, these quantiles of the run's other errors stand for the loudest noise.
pub const OWN_LARGEST_NOISE_QUANTILES: Thresholds = Thresholds {
    doubt: 0.75,
    fail: 0.99,
};

// Slopes and offsets.

/// A rounded constant can scale all logits by one output step, so that is a slope's room. An assumed floor adds this
/// share of it, where a baseline would add its own slope.
pub const ASSUMED_SLOPE: f32 = 0.5;
/// The room is never finer than fp16's step, and is no wider where the logits have no other error.
pub const FINEST_SLOPE_ROOM: f32 = 1.0 / 1024.0;
/// The room is this much wider for the slope of the best tokens alone, which in the zoos lie about this many
/// deviations above the ordinary ones.
pub const TOP_SLOPE_ROOM: f32 = 2.0;
pub const TOP_LEAD_DEVIATIONS: f32 = 4.0;
/// The slope that unrelated error may bring, over that error's share of the logits' variance. The zoo's int8 and int4
/// weights give -1.5 and -0.9.
pub const NEGATIVE_SLOPE_FROM_ERROR: f32 = 2.0;
pub const POSITIVE_SLOPE_FROM_ERROR: f32 = 0.3;
/// The errors of a row's values are not independent, so its slope scatters by at least this share of them.
pub const LEAST_SLOPE_SCATTER: f32 = 0.2;
/// Rows' slopes and offsets have heavy tails, so their median gets this many more standard errors.
pub const MEDIAN_EXTRA_MARGIN: f32 = 1.0;
/// An offset of listed logprobs, in nats, that rounding explains: that of their sum to bf16, or of a logprob to two
/// decimals.
pub const OFFSET_ROOM: f32 = 0.01;

// Sampled tokens. The figures are of SmolLM2, with samplers in bf16 and fp8 at temperatures from 0.3 to 1.5.

/// A difference of more nats than this is wild: it is counted, but enters no mean.
pub const WILD_NATS: f32 = 1.0;
/// Likely tokens have a probability over a half, and rare ones under 8%.
pub const LIKELY_SURPRISE: f32 = 0.7;
pub const RARE_SURPRISE: f32 = 2.5;
/// After a truncation, rare tokens move at least as far as likely ones. After a temperature, they move the other way.
pub const RARE_OVER_LIKELY: f32 = 0.5;
/// Where more than this share of the tokens is wild, a setting is named only if the likely ones' mean is this many of
/// their deviations. Temperatures give 1.4 to 1.9, and gross bugs, which also flatten the logits, up to 0.94.
pub const MOST_WILD_SHARE: f32 = 0.1;
pub const CONSISTENT_SHIFT_DEVIATIONS: f32 = 1.2;
/// A temperature is read off tokens with these log odds, at this quantile. fp32 rounds surer ones to a logprob of 0.
pub const CONFIDENT_LOG_ODDS: RangeInclusive<f32> = 1.5..=5.0;
pub const ONE_RIVAL_QUANTILE: f32 = 0.1;

// Millions of logprobs.

/// Of more than this many, the judge sees an even sample of this size. That puts the error's level within 1%.
pub const SAMPLED_LOGPROBS: usize = 150_000;
/// It is made of passages up to this long, so that most sequences are whole.
pub const PASSAGE_LENGTH: usize = 4096;
/// The judge also sees this many passages for each sign of trouble, of which one is the loudest window of this length.
pub const WORST_PASSAGES: usize = 3;
pub const SCREENED_WINDOW: usize = 32;

// Ranges of the vocabulary.

/// How many times louder than the other ids a range must be: against the baseline's own profile, and without one.
pub const RANGE_CONTRAST: f32 = 3.0;
pub const OWN_RANGE_CONTRAST: f32 = 6.0;
/// A range this much louder, and at least one id in this many, is a fault even where the other ids are not clean.
pub const SHARD_CONTRAST: f32 = 9.0;
pub const MOST_SHARDS: usize = 100;
/// In a profile, an id's error counts as at least this share of the row's typical one.
pub const PROFILE_SOFTENING: f32 = 0.3;
/// A profile has at least this many cells. Its clean level is found from this quantile, which lies this many deviations
/// under the centre of normal noise.
pub const FEWEST_PROFILE_CELLS: usize = 16;
pub const CLEAN_IDS_QUANTILE: f32 = 0.1;
pub const CLEAN_IDS_DEVIATIONS: f32 = 1.3;
/// Chance makes a range once in about e to this many profiles.
pub const RANGE_LOG_ODDS: f32 = 5.0;
/// More ranges than this are no shape.
pub const MOST_RANGES: usize = 8;

// Findings. These choose the explanation of a failure, and never the verdict.

/// How many times louder than the clean ones the wrong sequences, or the positions after an onset, must be.
pub const CLEAR_STEP: f32 = 2.0;
/// One position is loud this many deviations above a clean level, and counts as no quieter than as many under it.
pub const HIGH_ERROR_DEVIATIONS: f32 = 2.0;
/// What an explanation leaves is estimated from a few values, so up to this many times the noise counts as noise.
pub const ROUGH_REMAINDER: f32 = 4.0;
/// A row matches another position's when it is at most this share as far from that one as from its own.
pub const ROW_MATCH: f32 = 0.25;
/// The share and the number of loud rows that a shift or a swap must match. One logprob can match by chance.
pub const MATCHED_ROWS: f32 = 0.7;
pub const FEWEST_MATCHED_ROWS: usize = 3;
pub const FEWEST_MATCHED_LOGPROBS: usize = 6;
pub const LONGEST_SHIFT: i64 = 64;
/// The share of the error's variance above the noise that a scale must explain. Bugs inside the zoos'
/// models shrink the logits too, but that explains at most 0.4.
pub const EXPLAINED_SHARE: f32 = 0.8;
/// The rows' slopes scatter about a true scale by at least this share of their unrelated error, and may drift by this
/// share of the scale's change.
pub const LEAST_SCALE_SCATTER: f32 = 0.35;
pub const SCALE_DRIFT: f32 = 0.03;
/// Scaled logits follow the reference to within this share of their deviation. Flat or unrelated ones do not.
pub const SCALE_FOLLOWS: f32 = 0.3;
/// Offsets that scatter by more than this share of their size come from renormalising, and not from a constant.
pub const RENORMALISED_SCATTER: f32 = 0.2;
/// The caps that are tried. Models use 15 to 50.
pub const CAPS: RangeInclusive<f64> = 1.0..=2000.0;
/// A cap may leave this share of the squared error, and this many times the squared noise, but never over half. It is
/// fitted to a few values of each row, so it must fit well.
pub const CAP_MISFIT: f32 = 0.05;
pub const CAP_NOISE_ROOM: f32 = 3.0;
/// A cap's misfit is under this share of a scale's.
pub const CAP_OVER_SCALE: f32 = 0.7;
/// A single wrong position stands this far above this quantile of so many neighbours on either side.
pub const STANDOUT: f32 = 1.5 * CLEAR_STEP;
pub const NEIGHBOUR_QUANTILE: f32 = 0.4;
pub const NEIGHBOURS: usize = 5;
/// Beside another fault, it stands out by this many deviations.
pub const STANDOUT_DEVIATIONS: f32 = 8.0;
/// Without a period, single positions are no more than one in this many, or lie at no more than so many places.
pub const ISOLATED_ONE_IN: usize = 16;
pub const MOST_ISOLATED_PLACES: usize = 4;
/// Under this many positions from the start, a step could be the steep start of a growing error.
pub const EARLY_ONSET: usize = 16;
/// Sequences whose onsets deviate by more than this many positions each have their own.
pub const ONSET_SCATTER: f32 = 4.0;
/// An onset lies where the log ratio first rises by this many deviations.
pub const ONSET_DEVIATIONS: f32 = 1.5;
/// A step is sharp where it is clear within this many positions. Near the start it must be twice as high and twice as
/// quick. A faint one, from `FAINTEST_ONSET` up, may take twice as long to make `FAINT_ONSET_SHARE` of its rise. After
/// a loud start it must be twice as high.
pub const ONSET_WIDTH: usize = 4;
pub const FAINTEST_ONSET: f32 = 1.5;
pub const FAINT_ONSET_SHARE: f32 = 0.75;
/// Where the error is patchy, some split always looks like a step, so one must be this many standard errors high.
pub const ONSET_MARGIN: f32 = 4.0;
/// This share of the wrong sequences must be wrong in their first `SHORTEST_STRETCH` positions.
pub const WRONG_FROM_THE_START: f32 = 2.0 / 3.0;
/// An error grows where the positions past the second quantile are this much louder than those up to the first.
pub const EARLY_QUANTILE: f32 = 0.15;
pub const LATE_QUANTILE: f32 = 0.6;
pub const LEAST_GROWTH: f32 = 1.15;
