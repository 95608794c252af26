//! Where in the vocabulary does the error lie?
//!
//! A **profile** has a cell for each token id, or for each range of a golden's sketch. Over the rows that are added,
//!
//! ```text
//! cell = mean of log₂(|the error at this id| + softening)          softening = 0.3 × the row's typical error
//! ```
//!
//! Logarithms keep a few very wrong rows from deciding the profile, and the softening keeps an error of zero from
//! counting as endlessly small. For example, the typical error is 0.05, and in one shard of the output layer it is 0.8.
//! The shard's cells lie log₂(0.815 / 0.065) = 3.6 over the others.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::figures::Comparison;
use super::row::Row;
use crate::limits::PROFILE_SOFTENING;
use crate::run::{Basis, is_number};
use crate::stats;

/// The upper half of a positive f32's bits is close to its base-2 logarithm times the first of these, plus the second.
const LEVELS_AN_OCTAVE: f32 = 128.0;
const LEVEL_OF_ONE: f32 = 127.0 * LEVELS_AN_OCTAVE;

/// Sums of integers, so that the order of threads and shards cannot change them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Profile {
    sums: Vec<u64>,
    rows: u64,
}

impl Profile {
    pub fn from_logarithms(logarithms: &[f32]) -> Self {
        let sums: Vec<u64> = logarithms
            .iter()
            .map(|log| (log * LEVELS_AN_OCTAVE + LEVEL_OF_ONE).round() as u64)
            .collect();
        Self {
            rows: u64::from(!sums.is_empty()),
            sums,
        }
    }

    /// The base-2 logarithm of the typical error at each id or range.
    pub fn logarithms(&self) -> Vec<f32> {
        self.sums
            .iter()
            .map(|&sum| ((sum as f64 / self.rows as f64) as f32 - LEVEL_OF_ONE) / LEVELS_AN_OCTAVE)
            .collect()
    }

    pub fn merge(&mut self, other: &Self) {
        self.sums.resize(self.sums.len().max(other.sums.len()), 0);
        for (sum, other) in self.sums.iter_mut().zip(&other.sums) {
            *sum += other;
        }
        self.rows += other.rows;
    }

    fn add(&mut self, errors: impl ExactSizeIterator<Item = f32>, softening: f32) {
        self.sums.resize(errors.len(), 0);
        dispatch!(Level::new(), _simd => for (sum, error) in self.sums.iter_mut().zip(errors) {
                    let size = if error.abs() < f32::INFINITY { error.abs() } else { 0.0 };
                    *sum += u64::from((size + softening).to_bits() >> 16);
        });
        self.rows += 1;
    }

    pub fn add_row(&mut self, basis: Basis, reference: &Row, other: &Row, comparison: &Comparison) {
        match basis {
            Basis::Dense => self.add_dense(reference, other),
            _ => self.add_ranges(reference, &comparison.range_errors),
        }
    }

    pub fn add_ranges(&mut self, reference: &Row, errors: &[f32]) {
        let typical = stats::median(errors.iter().map(|error| error.abs()));
        if let Some(typical) = typical {
            self.add(errors.iter().copied(), softening(reference, typical));
        }
    }

    fn add_dense(&mut self, reference: &Row, other: &Row) {
        const SAMPLES: usize = 255;
        let Some((left, right)) = reference.values().zip(other.values()) else {
            return;
        };
        let pairs = left.iter().zip(right);
        // A sample gives the row's constant and its typical error. Both are quantiles, which a broken range leaves
        // alone.
        let mut sample = Vec::with_capacity(SAMPLES);
        for (&left, &right) in pairs.clone().step_by(left.len().div_ceil(SAMPLES)) {
            if is_number(left) && is_number(right) {
                sample.push(right - left);
            }
        }
        let Some(centre) = stats::median(sample.iter().copied()) else {
            return;
        };
        let distances = sample.iter().map(|difference| (difference - centre).abs());
        let typical = stats::quantile(distances, 0.25).unwrap_or(0.0);
        let error = |(&left, &right)| {
            if is_number(left) & is_number(right) {
                right - left - centre
            } else {
                0.0
            }
        };
        self.add(pairs.map(error), softening(reference, typical));
    }
}

/// It is never under one fp32 step of the logits.
fn softening(reference: &Row, typical_error: f32) -> f32 {
    (PROFILE_SOFTENING * typical_error).max(reference.summary.binade.max(1.0) * f32::EPSILON)
}

/// Whether the row at `position` goes into the profiles. Of dense rows a sample is enough, which keeps this off the hot
/// path.
pub fn is_profiled(basis: Basis, positions: &Range<usize>, position: usize) -> bool {
    const ROWS_OF_A_SHORT_SEQUENCE: usize = 8;
    const WIDEST_STRIDE: usize = 64;
    let stride = (positions.len() / ROWS_OF_A_SHORT_SEQUENCE).clamp(1, WIDEST_STRIDE);
    basis == Basis::Sketch || (basis == Basis::Dense && (position - positions.start) % stride == stride / 2)
}
