//! Limits that decide which precision a run used, and how much noise to expect of it. `crate::floor` has the formulas.

use std::ops::RangeInclusive;

use crate::precision::Precision;

// The noise that a precision implies.

/// The RMS error that a precision's arithmetic typically leaves in the logits, as a share of their standard deviation.
///
/// The zoos give 0.9e-6 to 3e-6 for fp32, 0.002 for fp16, 0.013 to 0.03 for bf16, 0.027 for int8 and 0.32 for int4 (on
/// a 135M model, which suffers more than most). tf32 has fp16's mantissa, and fp8 lies between the integers.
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

/// The position at which the rounding of fp32 rotary angles adds as much error as all other fp32 arithmetic. That
/// error grows in proportion to the position. The figure is for a few roundings, scaled from the zoo's bf16 angles.
pub const ANGLE_ERROR_POSITION: f32 = 256.0;

/// The standard deviation of the logits, for a run that does not show it. Four of the zoos' five models have 3.2 to
/// 3.5.
pub const USUAL_SPREAD: f32 = 3.0;

/// The power of two at or under the best logit, for a run that holds only logprobs. It sets the rounding step.
pub const USUAL_TOP_BINADE: f32 = 16.0;

/// The most by which every room is multiplied in fp32. There, summing in another order is most of the noise, so correct
/// kernels differ more: vLLM has a ratio of 2.0, whereas the zoo's faintest bug has 135.
pub const FP32_ROOM: f32 = 7.0;

/// The floor, in multiples of fp32's typical error, at which that factor has faded to 1. In between, the factor is this
/// over the floor.
pub const FP32_REACH: f32 = 120.0;

/// The offset, in nats, that a softmax in fp32 may leave in all of a row's logprobs. A running sum drops the terms that
/// are under half its last bit. In llama.cpp that comes to 1.3e-4 in a typical row of 49,152 tokens, and it grows with
/// the vocabulary, which can be five times as large.
pub const NORMALISING_ERROR: f32 = 2e-3;

/// Lone logprobs may hold such an offset where at least this share of their differences have one sign.
pub const NORMALISING_ONE_SIDED: f32 = 0.9;

// The noise that a baseline shows.

/// The least error, as a share of the error of rounding the logits to the precision, at which a baseline's position
/// counts as computed in that precision.
pub const LEAST_BASELINE_ERROR: f32 = 0.25;

/// A baseline gives the floor only if at least one position in this many has that much error.
pub const BASELINE_NOISE_ONE_IN: usize = 10;

/// Noise under this share of the baseline's median is negligible. At such a position the baseline ran the reference's
/// own arithmetic, so its median stands in. The same share of the noise is the least softening (see [`SOFTENING`]).
pub const NEGLIGIBLE_NOISE_SHARE: f32 = 0.1;

/// The least measured noise, as a share of fp32's typical error. The lowest of the zoos' fp32 baselines is at 0.58.
pub const LEAST_FP32_NOISE: f32 = 0.4;

/// The least noise of a hidden state, as a share of one rounding step, or in fp32 of the typical error.
pub const LEAST_STATE_NOISE: f32 = 0.1;

/// Where both the error and the noise hold the rounding of stored logits, this share of its variance is subtracted from
/// both, so that it does not hide a fault. The rest is left in as room.
pub const ROUNDING_DISCOUNT: f32 = 0.7;

/// An error taken over few values is often near zero by chance, which would give an extreme ratio. So for n values,
/// this share of the median noise, over n - 1, is added in quadrature to both the error and the noise.
pub const SOFTENING: f32 = 0.5;

// Baselines that cannot be trusted.

/// The largest error of a baseline, as a share of the logits' standard deviation. More would hide almost any bug.
pub const USELESS_BASELINE: f32 = 0.6;

/// A baseline is too coarse where its rounding error is over this many times what the candidate may have. bf16's is 8
/// times fp16's.
pub const COARSER_GRID: f32 = 4.0;

/// The candidate shares the baseline's error where its distance from the baseline is under this share of its distance
/// from the reference. Independent noise gives 1.4.
pub const SHARED_ERROR_DISTANCE: f32 = 0.3;

// Reading the precision off the stored values. Values that were rounded to 16 bits lie on a grid: a whole number of
// steps apart.

/// The fewest gaps between a row's top values that must be multiples of one step to show a grid. With [`GRID_SLACK`],
/// that happens by chance to one row in 200 million.
pub const FEWEST_GRID_GAPS: usize = 4;

/// How far a gap may be from a multiple of the step, as a share of the step.
pub const GRID_SLACK: f32 = 4e-3;

/// The steps that are tried, as powers of two: from fp16's at logits of 2 to bf16's at logits of 512.
pub const GRID_POWERS: RangeInclusive<i32> = -9..=2;

/// The smallest step that is put down to bf16. Top logits from 4 to 64 have at least this step in bf16, and a finer one
/// in fp16.
pub const FINEST_BF16_STEP: f32 = 1.0 / 32.0;

/// A run is stored in a precision where more than this share of its rows lie on that precision's grid.
pub const ROWS_ON_GRID: f32 = 0.75;

// Reading the precision off the size of an error.

/// A precision explains an error of up to this many times the one that it implies. In fp32, [`FP32_ROOM`] multiplies
/// it.
pub const INFERENCE_ROOM: f32 = 1.4;

/// A run is held to fp32 where at least this share of its rows match as closely as only fp32 does.
pub const FP32_SHARE: f32 = 0.25;

/// The same share where only the actual token's logprob is compared. It is higher, since a near-certain token's logprob
/// is all but exact in any precision.
pub const FP32_SHARE_OF_LOGPROBS: f32 = 0.75;

/// A position 0 whose error is under this many times fp32's typical error was not computed in 16 bits.
pub const CLEAN_START_REACH: f32 = FP32_REACH / 4.0;
