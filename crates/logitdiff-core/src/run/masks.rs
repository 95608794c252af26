//! Which stored values are scores, and which only say that a token is ruled out.

/// Engines mask a token with minus infinity, or with a stand-in: -1000, -9999, -1e9 or their type's lowest number.
pub const MASK_CEILING: f32 = -999.0;

pub fn is_masked(value: f32) -> bool {
    value <= MASK_CEILING
}

/// Neither masked, NaN nor plus infinity.
pub fn is_number(value: f32) -> bool {
    value > MASK_CEILING && value < f32::INFINITY
}
