//! A row's sketch: for each of 256 ranges of ids, the sum of its values under fixed pseudo-random signs.
//!
//! It is linear, so two sketches differ by the sketch of the rows' difference, and a sum's square is on average the
//! sum of the squares that went into it. The ranges and the signs are part of the golden format.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::summary::Summary;
use crate::run::golden::SKETCH_RANGES;
use crate::run::is_number;

pub struct Sketcher {
    signs: Vec<f32>,
    /// The sum of the signs in each range: the sketch of a constant.
    balances: Vec<f32>,
}

impl Sketcher {
    pub fn new(vocabulary: usize) -> Self {
        let signs = (0..vocabulary as u64)
            .map(|id| if split_mix(id) >> 63 == 0 { 1.0 } else { -1.0 })
            .collect();
        let mut sketcher = Self {
            signs,
            balances: Vec::new(),
        };
        sketcher.balances = sketcher.ranges().map(|ids| sketcher.signs[ids].iter().sum()).collect();
        sketcher
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let vocabulary = self.signs.len();
        let count = vocabulary.min(SKETCH_RANGES);
        (0..count).map(move |index| index * vocabulary / count..(index + 1) * vocabulary / count)
    }

    pub fn width(&self) -> usize {
        self.signs.len()
    }

    pub fn balances(&self) -> &[f32] {
        &self.balances
    }

    /// The sketch of `row` about its mean, as far as whole ranges lie in it. What is no number counts as the mean.
    pub fn sketch(&self, row: &[f32], summary: &Summary) -> Vec<f32> {
        let ranges = self.ranges().take_while(|ids| ids.end <= row.len());
        let ordinary = summary.masked == 0 && summary.broken == 0;
        let level = Level::new();
        let sum = |ids: Range<usize>| {
            let (values, signs) = (&row[ids.clone()], &self.signs[ids]);
            if ordinary {
                dispatch!(level, simd => signed_sum(simd, values, signs, summary.mean))
            } else {
                scalar_signed_sum(values, signs, summary.mean)
            }
        };
        ranges.map(sum).collect()
    }
}

#[inline(always)]
fn signed_sum<S: Simd>(simd: S, values: &[f32], signs: &[f32], mean: f32) -> f32 {
    let whole = values.len() - values.len() % S::f32s::LEN;
    let mut sum = S::f32s::splat(simd, 0.0);
    for (values, signs) in values.chunks_exact(S::f32s::LEN).zip(signs.chunks_exact(S::f32s::LEN)) {
        sum = (S::f32s::from_slice(simd, values) - mean).mul_add(S::f32s::from_slice(simd, signs), sum);
    }
    sum.reduce_sum() + scalar_signed_sum(&values[whole..], &signs[whole..], mean)
}

fn scalar_signed_sum(values: &[f32], signs: &[f32], mean: f32) -> f32 {
    let terms = values.iter().zip(signs).filter(|(value, _)| is_number(**value));
    terms.map(|(value, sign)| f64::from((value - mean) * sign)).sum::<f64>() as f32
}

/// The output of SplitMix64 after `index + 1` steps from a state of zero.
fn split_mix(index: u64) -> u64 {
    let state = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}
