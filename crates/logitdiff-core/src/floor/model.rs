//! The error that a precision's arithmetic and rounding leave in a row.

use crate::limits::{self, typical_error};
use crate::measure::kernel::binade;
use crate::measure::{Position, Setup};
use crate::precision::{Precision, rounding_error};
use crate::run::Basis;

/// The standard deviation of the logits, which the noise is proportional to.
pub fn scale(setup: &Setup, position: &Position) -> f32 {
    let is_narrow = setup.width.is_none_or(|width| width < limits::MANY_VALUES as usize);
    match position.shape {
        // An embedding's size is its own, however few its values.
        Some(shape) if setup.holds_vectors => shape.spread.max(f32::MIN_POSITIVE),
        // Few values can lie close together by chance, which does not make their errors small.
        Some(shape) if is_narrow => shape.spread.max(shape.binade).max(1.0),
        Some(shape) if setup.basis >= Basis::Sketch => shape.spread.max(f32::MIN_POSITIVE),
        _ => limits::USUAL_SPREAD,
    }
}

/// The error of rounding the logits to `precision`, at the least. A value's binade is at least half of the value.
pub fn output_rounding(setup: &Setup, position: &Position, precision: Precision) -> f32 {
    let magnitude = match position.shape {
        _ if setup.basis < Basis::Sketch => top_binade(position).map_or(limits::USUAL_SPREAD, |top| top / 2.0),
        Some(shape) if !position.reference.normalised => shape.binade,
        _ => scale(setup, position) / 2.0,
    };
    rounding_error(magnitude * precision.output_step()).max(f32::MIN_POSITIVE)
}

/// The typical error of arithmetic in `precision`, with the rounding of its output.
pub fn implied_error(setup: &Setup, position: &Position, precision: Precision) -> f32 {
    let scale = scale(setup, position);
    let rounding = if setup.basis >= Basis::Sketch {
        output_rounding(setup, position, precision)
    } else {
        rounding_error(top_binade(position).unwrap_or(limits::USUAL_TOP_BINADE) * precision.output_step())
    };
    (typical_error(precision) * scale)
        .hypot(rounding)
        .hypot(angle_error(position.index, scale))
}

/// What rotary angles in fp32 add at a position.
pub fn angle_error(position: u32, scale: f32) -> f32 {
    typical_error(Precision::Fp32) * scale * position as f32 / limits::ANGLE_ERROR_POSITION
}

/// The binade of the best logit, where a side holds logits.
pub fn top_binade(position: &Position) -> Option<f32> {
    let side = [&position.reference, &position.candidate]
        .into_iter()
        .find(|side| !side.normalised)?;
    Some(binade(side.top().first()?.value))
}

/// How much wider the rooms are, where the floor is `fp32_level` times fp32's typical error.
pub fn room(precision: Precision, fp32_level: f32) -> f32 {
    if precision == Precision::Fp32 {
        (limits::FP32_REACH / fp32_level).clamp(1.0, limits::FP32_ROOM)
    } else {
        1.0
    }
}

/// The most that [`room`] gives.
pub fn widest_room(precision: Precision) -> f32 {
    room(precision, 1.0)
}
