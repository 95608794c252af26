//! Where in the vocabulary the error lies: the mean logarithm of its size for each id, or each range of a sketch.

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::gap::Comparison;
use super::kernel::is_number;
use super::{Reader, Row};
use crate::align::Pair;
use crate::run::Basis;
use crate::stats;

/// The upper half of a positive f32's bits is close to 128 times its base-2 logarithm, plus this.
const LEVEL_OF_ONE: f32 = 127.0 * 128.0;

/// Sums of integers, so that the order of threads and shards cannot change them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Profile {
    sums: Vec<u64>,
    rows: u64,
}

impl Profile {
    pub fn from_logarithms(logarithms: &[f32]) -> Self {
        let sums: Vec<u64> = logarithms.iter().map(|log| (log * 128.0 + LEVEL_OF_ONE).round() as u64).collect();
        Self { rows: u64::from(!sums.is_empty()), sums }
    }

    /// The base-2 logarithm of the typical error at each id or range.
    pub fn logarithms(&self) -> Vec<f32> {
        self.sums.iter().map(|&sum| ((sum as f64 / self.rows as f64) as f32 - LEVEL_OF_ONE) / 128.0).collect()
    }

    pub fn merge(&mut self, other: &Self) {
        self.sums.resize(self.sums.len().max(other.sums.len()), 0);
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, other)| *sum += other);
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

    pub fn add_ranges(&mut self, reference: &Row, errors: &[f32]) {
        let typical = stats::median(errors.iter().map(|error| error.abs()));
        typical.inspect(|&typical| self.add(errors.iter().copied(), quiet(reference, typical)));
    }

    fn add_dense(&mut self, reference: &Row, other: &Row) {
        const SAMPLES: usize = 255;
        let Some((left, right)) = reference.values().zip(other.values()) else { return };
        let pairs = left.iter().zip(right);
        let numbers =
            pairs.clone().step_by(left.len().div_ceil(SAMPLES)).filter(|(l, r)| is_number(**l) && is_number(**r));
        let sample = numbers.map(|(left, right)| right - left);
        let Some(centre) = stats::median(sample.clone()) else { return };
        let typical = stats::quantile(sample.map(|difference| (difference - centre).abs()), 0.25).unwrap_or(0.0);
        let error = |(&left, &right)| if is_number(left) & is_number(right) { right - left - centre } else { 0.0 };
        self.add(pairs.map(error), quiet(reference, typical));
    }
}

fn quiet(reference: &Row, typical_error: f32) -> f32 {
    (0.3 * typical_error).max(reference.summary.binade.max(1.0) * f32::EPSILON)
}

/// Adds the candidate's row and the baseline's. Of dense rows a sample is enough, and keeps this off the hot path.
pub fn add_rows(
    reader: &Reader,
    pair: &Pair,
    position: usize,
    reference: &Row,
    others: [Option<(&Row, &Comparison)>; 2],
) {
    let stride = (pair.positions.len() / 8).clamp(1, 64);
    let sampled = (position - pair.positions.start) % stride == stride / 2;
    if reader.basis() < Basis::Sketch || (reader.basis() == Basis::Dense && !sampled) {
        return;
    }
    let Ok(mut profiles) = reader.profiles.lock() else { return };
    for (profile, (row, comparison)) in profiles.iter_mut().zip(others).filter_map(|(p, other)| Some((p, other?))) {
        match reader.basis() {
            Basis::Dense => profile.add_dense(reference, row),
            _ => profile.add_ranges(reference, &comparison.range_errors),
        }
    }
}
