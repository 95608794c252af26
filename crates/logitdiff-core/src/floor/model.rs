//! How much error does a correct run in a given precision have in one row of logits?
//!
//! This is the **implied error**. It is the noise where no baseline measures any, and the yardstick for a baseline that
//! does. It is an RMS over the row, and has three independent parts:
//!
//! ```text
//! implied error = √(arithmetic² + output rounding² + angles²)
//!
//! arithmetic      = the precision's typical error × scale      2% for bf16, 0.25% for fp16, 1.5e-6 for fp32
//! output rounding = binade × the precision's step / √12        the step is 2^-7 for bf16, 2^-10 for fp16
//! angles          = 1.5e-6 × scale × position / 256
//! ```
//!
//! - **Arithmetic** is the rounding inside the model. It is proportional to the **scale**, which is the standard
//!   deviation of the row's logits.
//! - **Output rounding** is that of the logits themselves. A float's step is proportional to its **binade**, the power
//!   of two at or under it, and rounding to a step leaves an RMS error of step / √12.
//! - Rotary **angles** are computed in fp32 and grow with the position, and so does their rounding error.
//!
//! For example, a row has a scale of 3 and a typical binade of 4. In bf16, arithmetic gives 0.06 and output rounding
//! 4 / 128 / √12 = 0.009, so the implied error is 0.0607. The angles matter only in fp32: at position 1,024 they give
//! 1.8e-5, four times as much as its arithmetic.
//!
//! A run may hold only the top logprobs of each row, or only the actual token's. That is a `Basis` under `Sketch`. Such
//! a row does not show its scale, and may not show its binade, so usual values stand in.

use crate::limits::{self, typical_error};
use crate::measure::kernel::binade;
use crate::measure::{Position, Setup};
use crate::precision::{Precision, rounding_error};
use crate::run::Basis;

/// The formula above.
pub fn implied_error(setup: &Setup, position: &Position, precision: Precision) -> f32 {
    let scale = scale(setup, position);
    let arithmetic = typical_error(precision) * scale;
    let rounding = if has_whole_rows(setup) {
        output_rounding(setup, position, precision)
    } else {
        // Only the best logits are compared, and they have the largest steps.
        let binade = top_binade(position).unwrap_or(limits::USUAL_TOP_BINADE);
        rounding_error(binade * precision.output_step())
    };
    arithmetic.hypot(rounding).hypot(angle_error(position.index, scale))
}

/// Whether the errors were taken over the whole vocabulary, from every value or from a golden's sketch of them.
pub fn has_whole_rows(setup: &Setup) -> bool {
    setup.basis >= Basis::Sketch
}

/// The standard deviation of the row's values, or what stands in for it.
pub fn scale(setup: &Setup, position: &Position) -> f32 {
    let Some(row) = position.shape else {
        return limits::USUAL_SPREAD;
    };
    let has_few_values = match setup.width {
        Some(width) => width < limits::MANY_VALUES as usize,
        None => true,
    };
    if setup.holds_vectors {
        // An embedding may be of any size, so its own counts however few its values are.
        row.spread.max(f32::MIN_POSITIVE)
    } else if has_few_values {
        // A few logits can lie close together by chance, which does not make their errors small.
        row.spread.max(row.binade).max(1.0)
    } else if has_whole_rows(setup) {
        row.spread.max(f32::MIN_POSITIVE)
    } else {
        limits::USUAL_SPREAD
    }
}

/// The RMS error of rounding the row's logits to `precision`.
///
/// No run in that precision has less error, so this serves as a lower bound, and an unknown binade is estimated low. A
/// value's binade is at least half of the value, hence the halves.
pub fn output_rounding(setup: &Setup, position: &Position, precision: Precision) -> f32 {
    let binade = if has_whole_rows(setup) {
        match position.shape {
            Some(row) if !position.reference.normalised => row.binade,
            // Logprobs do not show how large their logits were, only how far apart.
            _ => scale(setup, position) / 2.0,
        }
    } else {
        match top_binade(position) {
            Some(top) => top / 2.0,
            None => limits::USUAL_SPREAD,
        }
    };
    rounding_error(binade * precision.output_step()).max(f32::MIN_POSITIVE)
}

/// The error that the rounding of fp32 rotary angles adds at a position.
pub fn angle_error(position: u32, scale: f32) -> f32 {
    typical_error(Precision::Fp32) * scale * position as f32 / limits::ANGLE_ERROR_POSITION
}

/// The binade of the best logit. None where both runs hold logprobs, which do not show it.
pub fn top_binade(position: &Position) -> Option<f32> {
    for row in [&position.reference, &position.candidate] {
        if !row.normalised {
            return Some(binade(row.top().first()?.value));
        }
    }
    None
}

/// The factor on all of the judge's rooms. A room is the ratio of error to noise that correct kernels may reach.
///
/// In fp32 the order of summation is most of the noise, so correct kernels differ up to 7 times more. That fades where
/// the floor is already far over fp32's typical error. `floor_over_fp32` is their ratio.
pub fn extra_room(precision: Precision, floor_over_fp32: f32) -> f32 {
    if precision == Precision::Fp32 {
        (limits::FP32_REACH / floor_over_fp32).clamp(1.0, limits::FP32_ROOM)
    } else {
        1.0
    }
}

/// The most that [`extra_room`] gives: 7 in fp32, and otherwise 1.
pub fn largest_extra_room(precision: Precision) -> f32 {
    extra_room(precision, 1.0)
}
