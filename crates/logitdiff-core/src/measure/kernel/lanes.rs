//! Arithmetic on vectors, which all of the loops share.

use fearless_simd::prelude::*;

pub const BLOCK: usize = 2048;

/// A multiple of every vector width. What is left of a row after its last multiple takes the scalar path.
pub const WIDEST_VECTOR: usize = 16;

/// The power of two at or under `value`'s magnitude, to which its rounding step is proportional.
pub fn binade(value: f32) -> f32 {
    f32::from_bits(value.to_bits() & 0x7f80_0000)
}

/// Probabilities under e^-50 count as e^-50: too small to move a KL of 1e-12, and large enough that products with
/// them never become subnormal, which some processors handle a hundred times slower.
pub const LOWEST_EXPONENT: f32 = -50.0;

/// e^x to about one unit in the last place, for x between [`LOWEST_EXPONENT`] and 88.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
    const ROUNDER: f32 = 12_582_912.0;
    const POWERS_OF_TWO: [f32; 6] = [
        1.330019e-03,
        9.669811e-03,
        5.550561e-02,
        2.402228e-01,
        std::f32::consts::LN_2,
        1.0,
    ];
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let series = polynomial(
        simd,
        x.mul_sub(std::f32::consts::LOG2_E, rounded - ROUNDER),
        POWERS_OF_TWO,
    );
    S::f32s::from_bits(series.to_bits() + (rounded.to_bits() << 23))
}

/// `coefficients` run from the highest power down.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[0]);
    for coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, *coefficient);
    }
    sum
}

#[inline(always)]
pub fn total<S: Simd>(lanes: S::f32s) -> f64 {
    f64::from(lanes.reduce_sum())
}
