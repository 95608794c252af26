//! Where in the vocabulary the error lies: the mean logarithm of its size for each id, or each range of a sketch.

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
        self.sums
            .iter_mut()
            .zip(&other.sums)
            .for_each(|(sum, other)| *sum += other);
        self.rows += other.rows;
    }

    /// `quiet` keeps an error of exactly zero from counting as endlessly small.
    fn add(&mut self, errors: impl ExactSizeIterator<Item = f32>, quiet: f32) {
        self.sums.resize(errors.len(), 0);
        dispatch!(Level::new(), _simd => for (sum, error) in self.sums.iter_mut().zip(errors) {
                    let size = if error.abs() < f32::INFINITY { error.abs() } else { 0.0 };
                    *sum += u64::from((size + quiet).to_bits() >> 16);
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
            self.add(errors.iter().copied(), quiet(reference, typical));
        }
    }

    fn add_dense(&mut self, reference: &Row, other: &Row) {
        const SAMPLES: usize = 255;
        let Some((left, right)) = reference.values().zip(other.values()) else {
            return;
        };
        let pairs = left.iter().zip(right);
        let numbers = pairs
            .clone()
            .step_by(left.len().div_ceil(SAMPLES))
            .filter(|(l, r)| is_number(**l) && is_number(**r));
        let sample = numbers.map(|(left, right)| right - left);
        let Some(centre) = stats::median(sample.clone()) else {
            return;
        };
        let typical = stats::quantile(sample.map(|difference| (difference - centre).abs()), 0.25).unwrap_or(0.0);
        let error = |(&left, &right)| {
            if is_number(left) & is_number(right) {
                right - left - centre
            } else {
                0.0
            }
        };
        self.add(pairs.map(error), quiet(reference, typical));
    }
}

fn quiet(reference: &Row, typical_error: f32) -> f32 {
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
