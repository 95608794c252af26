//! Every limit that a verdict or a finding depends on, with its evidence. "The zoos" are the five models of
//! benchmarks/zoo, and a ratio is the candidate's error over the noise at the same position.

use crate::Precision;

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
/// A near-certain token's logprob hardly moves, so its error is magnified, but by no more than one over this.
pub const LEAST_DOUBT: f32 = 0.05;
/// Rows up to this wide are an encoder's classes or scores, not a vocabulary.
pub const FEW_CLASSES: usize = 10;
/// `--max-kl` is refused where the listed tokens hold less than this of a row's probability.
pub const LEAST_KL_COVERAGE: f32 = 0.99;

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
/// A baseline with less than this share of its precision's output rounding did not use that precision.
pub const SILENT_BASELINE: f32 = 0.25;
/// At a position where a baseline is under this share of its median, it ran the reference's own arithmetic.
pub const SILENT_POSITION: f32 = 0.1;
/// The fp32 floor stays above this share of the typical error. The zoos' quietest fp32 baseline is at 0.58.
pub const QUIETEST_FP32: f32 = 0.4;
/// This share of the output rounding that both runs have is taken out of both errors. The rest is left as room.
pub const ROUNDING_DISCOUNT: f32 = 0.7;
/// A baseline this far from the reference, as a share of the logits' deviation, would hide almost any bug.
pub const USELESS_BASELINE: f32 = 0.6;
/// The candidate agrees with the baseline when it is at most this share as far from it as from the reference.
/// Independent noise gives 1.4.
pub const AGREEMENT: f32 = 0.3;
/// A precision is inferred where the error is at most this many times its typical one.
pub const INFERENCE_ROOM: f32 = 1.4;

// The tests. Each has a room, for honest differences between kernels, and a margin, for chance.

/// Ratios at which a run's overall error is in doubt, and fails. A margin for chance is added to the room; the least
/// limit holds however many positions there are.
#[derive(Debug, Clone, Copy)]
pub struct Band {
    pub room: [f32; 2],
    pub least: [f32; 2],
}
/// Correct 16-bit runs of the zoos reach 1.12 against their baseline, and 1.27 against the quietest correct run.
pub const MEASURED: Band = Band { room: [1.2, 1.2], least: [1.3, 1.3] };
/// Correct runs of the zoos lie at 0.5 to 1.2 times the assumed floor. Larger mixtures of experts are louder.
pub const ASSUMED: Band = Band { room: [1.5, 4.0], least: [2.2, 4.5] };
/// Where values are stored more coarsely than they were computed, the floor is their rounding, which is known rather
/// than assumed. Top logprobs show only their finest step, and the best of them may have twice that.
pub const STORAGE: Band = Band { room: [1.3, 1.7], least: [1.5, 1.9] };
/// The first layers have seen few roundings, so fusing some of them counts for more than it does in the logits.
pub const LAYER_ROOM: f32 = 1.15;
/// The largest single difference is cruder than the RMS, so its limits are this much wider.
pub const PEAK_ROOM: f32 = 1.3;
/// Rooms are this much wider in fp32, where summing in another order is most of the noise: vLLM is at 2.0, and the
/// zoo's faintest bug at 135. The widening fades as the floor rises to `FP32_REACH` times fp32's typical error.
pub const FP32_ROOM: f32 = 7.0;
pub const FP32_REACH: f32 = 120.0;
/// The room for a stretch of one sequence: against a baseline, where correct sequences reach 1.38, and against the
/// run's own level, where text alone makes one sequence 1.9 times as loud as another.
pub const STRETCH_ROOM: f32 = 1.35;
pub const OWN_STRETCH_ROOM: f32 = 2.8;
/// A run's own level counts as at least this share of the assumed floor, so that a quiet part does not turn ordinary
/// noise elsewhere into a step.
pub const LOWEST_OWN_LEVEL: f32 = 0.5;
/// The rise from the first position to the last that correct kernels may show against a baseline.
pub const TREND_ROOM: f32 = 1.1;
/// Normal quantiles for doubt and for failure: one-sided chances of 1% and 0.05%.
pub const MARGINS: [f32; 2] = [2.3, 3.3];
/// The chances, for a whole run, that noise alone puts one position in doubt or fails it.
pub const SPIKE_CHANCES: [f32; 2] = [0.01, 0.001];
/// However few the positions, chance explains no more than these factors.
pub const WIDEST_MARGINS: [f32; 2] = [2.5, 8.0];
/// This many neighbouring positions count as one independent observation, and this share of the ratio's variance is
/// common to a whole sequence. Both are rounded up from the zoos.
pub const CORRELATED_POSITIONS: f32 = 3.0;
pub const SEQUENCE_SHARE: f32 = 0.03;
/// The deviation of the log ratio that a short run starts from, and how many positions that is worth. The zoos give
/// 0.15 to 0.2 for dense models and 0.45 for a mixture of experts.
pub const PRIOR_DEVIATION: f32 = 0.3;
pub const PRIOR_WEIGHT: f32 = 6.0;
/// One position never fails under e^(`SPIKE_DEVIATIONS` deviations), kept within these ratios. Correct runs reach 3.6
/// at a deviation of 0.18, and 11 at 0.4.
pub const SPIKE_DEVIATIONS: f32 = 13.0;
pub const LEAST_SPIKE: [f32; 2] = [5.0, 12.0];
/// Nor does it fail within this factor of the baseline's own loudest position.
pub const SPIKE_OVER_LOUDEST: f32 = 2.0;
/// Without a baseline, the least ratios for doubt, to the run's own level, and for failure, to that or the floor.
/// Correct runs reach 9 in Granite and 16 in Pythia.
pub const OWN_SPIKE: [f32; 2] = [16.0, 25.0];
/// The further room at position 0, which is 22 times the median in SmolLM2-360M: with a baseline, and without.
pub const FIRST_POSITION_ROOM: [f32; 2] = [2.0, 3.0];
/// An error of this share of the logits' deviation means an unrelated row (stale rows give 0.75 to 1.1), provided
/// that it is `UNRELATED_LEAD` times the loudest noise. For a lone logprob the error is in nats.
pub const UNRELATED_ROW: f32 = 0.5;
pub const UNRELATED_NATS: f32 = 5.0;
pub const UNRELATED_LEAD: f32 = 5.0;
/// A slope fails past this many output steps, since a rounded constant can scale all logits by one.
pub const SLOPE_STEPS: f32 = 1.0;
/// The room is this much wider for the slope of the best tokens alone.
pub const TOP_SLOPE_ROOM: f32 = 2.0;
/// The slope that unrelated error may bring, downward and upward, over that error's share of the logits' variance.
/// The zoo's int8 and int4 weights give -1.5 and -0.9.
pub const SHRINKING: [f32; 2] = [2.0, 0.3];
/// With fewer lone logprobs than this, a pass in 16 bits would mean nothing.
pub const FEWEST_LOGPROBS: usize = 4;

// Near ties.

/// One routing flip moves its position by this share of the logits' deviation (0.03 to 0.1 in Granite), and later
/// positions by at least `FLIP_TAIL` times less.
pub const FLIP_SIZE: [f32; 2] = [0.001, 0.2];
pub const FLIP_TAIL: f32 = 4.0;
/// With fp16's mantissa, Granite's flips are 7 to 40 times its other noise, and few stretches of 50 positions have none.
/// A baseline this long and without such a burst is of a dense model.
pub const FLIP_BURST: f32 = 6.0;
pub const POSITIONS_TO_A_FLIP: usize = 150;
/// The deviation of the log ratio above which error comes in bursts. Bugs inside dense models stay under 0.4.
pub const BURSTY_DEVIATION: f32 = 0.4;
/// Two scores are tied within this many deviations of the noise in their gap.
pub const TIE_DEVIATIONS: f32 = 8.0;

// Findings.

/// A row matches another position's when it is at most this share as far from that one as from its own.
pub const ROW_MATCH: f32 = 0.25;
/// The share of the loud rows that a shift or a swap must match.
pub const MATCHED_ROWS: f32 = 0.7;
pub const LONGEST_SHIFT: isize = 64;
/// The share of the error's variance above the noise that a scale must explain. Bugs inside the zoos' models
/// shrink the logits too, but that explains at most 0.4.
pub const EXPLAINED_SHARE: f32 = 0.8;
/// The share that a cap may leave beside the noise. It is fitted to a few values of each row, so it must fit well.
pub const CAP_MISFIT: f32 = 0.05;
/// How many times louder than the other ids a range must be: against the baseline's own profile, and without one.
pub const RANGE_CONTRAST: [f32; 2] = [3.0, 6.0];
/// A range this much louder is a fault of its own, even where the other ids are not clean.
pub const SHARD_CONTRAST: f32 = 9.0;
/// How many times louder than the clean ones the wrong sequences, or the positions after an onset, must be.
pub const CLEAR_STEP: f32 = 2.0;
