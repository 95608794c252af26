//! Whether a run has more flips than noise gives: `flips > 3 * expected + z²`.
//!
//! `expected` is the baseline's count. `z²` is the count that lies `z` of its own deviations above none, so that a
//! baseline which has no flip by chance condemns nothing. Past it at the `z` for doubt the flips are unclear, and at
//! the `z` for failure they are too frequent.
//!
//! For example, beside a baseline with 4 flips, 17 are noise, 18 to 22 are unclear, and 23 are too frequent.

use super::token::Class;
use crate::limits::{self, typical_error};
use crate::precision::Precision;

/// The best class that flips can have where there are `flips` of them.
pub fn class_by_count(flips: usize, expected: f32) -> Class {
    let excess = flips as f32 - limits::FLIP_COUNT_ROOM * expected;
    if excess > limits::MARGINS.fail.powi(2) {
        Class::TooFrequent
    } else if excess > limits::MARGINS.doubt.powi(2) {
        Class::Unclear
    } else {
        Class::NearTie
    }
}

/// How many of `tokens` flip in a correct run, where no baseline shows it.
pub fn assumed_flips(tokens: usize, precision: Precision) -> f32 {
    limits::FLIPS_PER_ERROR * typical_error(precision) * tokens as f32
}
