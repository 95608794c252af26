//! What one dense row says by itself.

use fearless_simd::{Level, dispatch, prelude::*};

use super::lanes::{BLOCK, LOWEST_EXPONENT, WIDEST_VECTOR, binade, exp, total};
use super::top::Entry;
use crate::run::{is_masked, is_number};
use crate::stats;

/// Masked and broken values are counted, and otherwise left out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    pub top: Vec<Entry>,
    /// The log of the sum of exponentials: a value minus this is its logprob.
    pub log_sum: f64,
    pub entropy: f32,
    /// The variance of the logprob under the row's own distribution.
    pub varentropy: f32,
    pub mean: f32,
    /// The standard deviation over the vocabulary.
    pub spread: f32,
    /// The RMS of the values' binades, from a sample. Times a type's epsilon, it is the typical rounding step.
    pub binade: f32,
    pub largest_magnitude: f32,
    pub masked: u32,
    /// NaN and plus infinity.
    pub broken: u32,
}

impl Summary {
    pub(super) fn best(&self) -> Entry {
        self.top.first().copied().unwrap_or_default()
    }
}

/// Fills in all but `summary.top`, which must be the row's.
pub fn summarise(row: &[f32], summary: &mut Summary) {
    summarise_at(Level::new(), row, summary);
}

pub(super) fn summarise_at(level: Level, row: &[f32], summary: &mut Summary) {
    let mut sums = RowSums::about(summary.best().value);
    let (vectors, rest) = row.split_at(row.len() - row.len() % WIDEST_VECTOR);
    dispatch!(level, simd => sums.add_blocks(simd, vectors));
    rest.iter().for_each(|&value| sums.add(value.into()));
    sums.finish(row, summary);
}

/// Sums over x, a value minus `best`, and its weight p = e^x.
#[derive(Clone, Copy, Default)]
pub(super) struct RowSums {
    pub best: f32,
    pub count: usize,
    pub x: f64,
    pub xx: f64,
    pub p: f64,
    pub px: f64,
    pub pxx: f64,
    pub lowest: f32,
    pub masked: u32,
    pub broken: u32,
}

/// The same for one block, in the lanes of vectors.
pub(super) struct RowLanes<S: Simd> {
    x: S::f32s,
    xx: S::f32s,
    p: S::f32s,
    px: S::f32s,
    pxx: S::f32s,
    lowest: S::f32s,
}

impl<S: Simd> RowLanes<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        Self {
            x: zero,
            xx: zero,
            p: zero,
            px: zero,
            pxx: zero,
            lowest: zero,
        }
    }

    /// Returns the weights.
    #[inline(always)]
    pub fn add(&mut self, simd: S, x: S::f32s) -> S::f32s {
        let p = exp(simd, x.max(LOWEST_EXPONENT));
        let square = x * x;
        self.x += x;
        self.xx += square;
        self.p += p;
        self.px = p.mul_add(x, self.px);
        self.pxx = p.mul_add(square, self.pxx);
        self.lowest = self.lowest.min(x);
        p
    }

    /// The lowest value of the block, unless it holds anything but ordinary numbers.
    #[inline(always)]
    pub fn lowest_number(&self, best: f32) -> Option<f32> {
        let lowest = best + self.lowest.reduce_min();
        // The 1 allows for the rounding of x.
        (self.xx.reduce_sum().is_finite() && !is_masked(lowest - 1.0)).then_some(lowest)
    }
}

impl RowSums {
    pub fn about(best: f32) -> Self {
        Self {
            best,
            lowest: best,
            ..Self::default()
        }
    }

    #[inline(always)]
    fn add_blocks<S: Simd>(&mut self, simd: S, row: &[f32]) {
        for block in row.chunks(BLOCK) {
            let mut lanes = RowLanes::new(simd);
            for values in block.chunks_exact(S::f32s::LEN) {
                lanes.add(simd, S::f32s::from_slice(simd, values) - self.best);
            }
            match lanes.lowest_number(self.best) {
                Some(lowest) => self.add_lanes(&lanes, block.len(), lowest),
                None => block.iter().for_each(|&value| self.add(value.into())),
            }
        }
    }

    #[inline(always)]
    pub fn add_lanes<S: Simd>(&mut self, lanes: &RowLanes<S>, count: usize, lowest: f32) {
        self.count += count;
        self.x += total::<S>(lanes.x);
        self.xx += total::<S>(lanes.xx);
        self.p += total::<S>(lanes.p);
        self.px += total::<S>(lanes.px);
        self.pxx += total::<S>(lanes.pxx);
        self.lowest = self.lowest.min(lowest);
    }

    fn add(&mut self, value: f64) {
        if is_number(value as f32) {
            self.add_number(value);
        } else if is_masked(value as f32) {
            self.masked += 1;
        } else {
            self.broken += 1;
        }
    }

    /// Returns its x and its weight.
    pub fn add_number(&mut self, value: f64) -> (f64, f64) {
        let x = value - f64::from(self.best);
        let p = x.exp();
        self.count += 1;
        self.x += x;
        self.xx += x * x;
        self.p += p;
        self.px += p * x;
        self.pxx += p * x * x;
        self.lowest = self.lowest.min(value as f32);
        (x, p)
    }

    pub fn finish(&self, row: &[f32], summary: &mut Summary) {
        const SAMPLES: usize = 257;
        (summary.masked, summary.broken) = (self.masked, self.broken);
        if self.count == 0 {
            return;
        }
        let (mean, expected) = (self.x / self.count as f64, self.px / self.p);
        summary.log_sum = f64::from(self.best) + self.p.ln();
        summary.entropy = (self.p.ln() - expected) as f32;
        summary.varentropy = (self.pxx / self.p - expected * expected).max(0.0) as f32;
        summary.mean = (f64::from(self.best) + mean) as f32;
        summary.spread = (self.xx / self.count as f64 - mean * mean).max(0.0).sqrt() as f32;
        summary.largest_magnitude = summary.best().value.abs().max(self.lowest.abs());
        let sample = row
            .iter()
            .copied()
            .step_by(row.len().div_ceil(SAMPLES))
            .filter(|&value| is_number(value));
        summary.binade = stats::rms(sample.map(binade)).unwrap_or(binade(summary.best().value));
    }
}
