//! The loops that touch every logit. They work on blocks that fit the first-level cache, in f32 lanes that are added
//! up in f64 after each block. A block with anything but ordinary numbers in it takes the scalar path.

mod difference;
mod sketch;
mod summary;
#[cfg(test)]
mod tests;

use fearless_simd::prelude::*;

pub use difference::{Difference, Mismatch, difference, difference_f64};
pub use sketch::{SKETCH_RANGES, Sketcher};
pub use summary::{Entry, Summary, summarise};

const BLOCK: usize = 1024;

/// A multiple of every vector width. What is left of a row after its last multiple takes the scalar path.
const WIDEST_VECTOR: usize = 16;

/// Engines mask a token with minus infinity, or with a stand-in: -9999, -1e4, -1e9 or their type's lowest number.
const MASK_CEILING: f32 = -9000.0;

pub fn is_masked(value: f32) -> bool {
    value <= MASK_CEILING
}

/// Neither masked, NaN nor plus infinity.
pub fn is_number(value: f32) -> bool {
    value > MASK_CEILING && value < f32::INFINITY
}

/// The power of two at or under `value`'s magnitude, to which its rounding step is proportional.
pub fn binade(value: f32) -> f32 {
    f32::from_bits(value.to_bits() & EXPONENT_BITS)
}

const EXPONENT_BITS: u32 = 0x7f80_0000;

/// Probabilities under e^-50 count as e^-50: too small to move a KL of 1e-12, and large enough that products with
/// them never become subnormal, which some processors handle a hundred times slower.
const LOWEST_EXPONENT: f32 = -50.0;

/// e^x to about one unit in the last place, for x between [`LOWEST_EXPONENT`] and 88.
#[inline(always)]
fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 0.693_359_4;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let power = rounded - ROUNDER;
    let rest = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2_HIGH, x));
    let series = polynomial(simd, rest, [8.312_480_5e-3, 4.189_056e-2, 0.166_671_16, 0.499_992_28, 1.0, 1.0]);
    S::f32s::from_bits(series.to_bits() + (rounded.to_bits() << 23))
}

/// `coefficients` run from the highest power down.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[0]);
    for coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, *coefficient);
    }
    sum
}

#[inline(always)]
fn total<S: Simd>(lanes: S::f32s) -> f64 {
    f64::from(lanes.reduce_sum())
}

/// The median of a few of `length` values. Sums of squares are taken about it, so that they do not cancel.
fn pivot(length: usize, value: impl Fn(usize) -> Option<f64>) -> f32 {
    const SAMPLES: usize = 9;
    let mut sample: Vec<f64> = (0..SAMPLES).filter_map(|i| value((2 * i + 1) * length / (2 * SAMPLES))).collect();
    sample.sort_by(f64::total_cmp);
    sample.get(sample.len() / 2).map_or(0.0, |&middle| middle as f32)
}
