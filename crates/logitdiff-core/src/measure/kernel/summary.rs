//! What one dense row says by itself.

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::{BLOCK, EXPONENT_BITS, LOWEST_EXPONENT, WIDEST_VECTOR, binade, exp, is_masked, is_number, pivot, total};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: u32,
    pub value: f32,
}

/// Masked and broken values are counted, and otherwise left out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    /// The highest values, best first. Of equal values the lower id comes first.
    pub top: Vec<Entry>,
    /// The log of the sum of exponentials: a value minus this is its logprob.
    pub log_sum: f64,
    pub entropy: f32,
    /// The variance of the logprob under the row's own distribution.
    pub varentropy: f32,
    pub mean: f32,
    /// The standard deviation over the vocabulary.
    pub spread: f32,
    /// The RMS of the values' binades. Times a type's epsilon, it is the typical rounding step.
    pub binade: f32,
    pub largest_magnitude: f32,
    pub masked: u32,
    /// NaN and plus infinity.
    pub broken: u32,
}

pub fn summarise(row: &[f32], top: usize) -> Summary {
    summarise_at(Level::new(), row, top)
}

pub(super) fn summarise_at(level: Level, row: &[f32], top: usize) -> Summary {
    let pivot = pivot(row.len(), |id| row.get(id).filter(|&&value| is_number(value)).map(|&value| value.into()));
    let mut sums = Sums { wanted: top.max(1), pivot, highest: f32::MIN, lowest: f32::MAX, ..Sums::default() };
    let (vectors, rest) = row.split_at(row.len() - row.len() % WIDEST_VECTOR);
    dispatch!(level, simd => sums.add_blocks(simd, vectors));
    sums.add_scalars(vectors.len(), rest);
    sums.finish()
}

#[derive(Default)]
struct Sums {
    wanted: usize,
    top: Vec<Entry>,
    pivot: f32,
    highest: f32,
    lowest: f32,
    /// The sums of e^x, x e^x and x^2 e^x, with x a value minus `highest`.
    weights: [f64; 3],
    count: usize,
    values: f64,
    squares: f64,
    binade_squares: f64,
    masked: u32,
    broken: u32,
}

impl Sums {
    #[inline(always)]
    fn add_blocks<S: Simd>(&mut self, simd: S, row: &[f32]) {
        for (index, block) in row.chunks(BLOCK).enumerate() {
            if !self.add_block(simd, index * BLOCK, block) {
                self.add_scalars(index * BLOCK, block);
            }
        }
    }

    /// Adds nothing, and says so, unless the block holds only ordinary numbers.
    #[inline(always)]
    fn add_block<S: Simd>(&mut self, simd: S, first_id: usize, block: &[f32]) -> bool {
        let zero = S::f32s::splat(simd, 0.0);
        let (mut values, mut squares, mut binades) = (zero, zero, zero);
        let (mut highest, mut lowest) = (zero + f32::MIN, zero + f32::MAX);
        for lanes in block.chunks_exact(S::f32s::LEN) {
            let value = S::f32s::from_slice(simd, lanes);
            let centred = value - self.pivot;
            let binade = S::f32s::from_bits(value.to_bits() & EXPONENT_BITS);
            (highest, lowest) = (highest.max(value), lowest.min(value));
            values += centred;
            squares = centred.mul_add(centred, squares);
            binades = binade.mul_add(binade, binades);
        }
        let (squares, highest, lowest) = (total::<S>(squares), highest.reduce_max(), lowest.reduce_min());
        if !squares.is_finite() || is_masked(lowest) {
            return false;
        }
        self.count += block.len();
        self.values += total::<S>(values);
        self.squares += squares;
        self.binade_squares += total::<S>(binades);
        self.lowest = self.lowest.min(lowest);
        self.raise_highest(highest);
        if highest > self.entry_bar() {
            self.offer_block(simd, first_id, block);
        }
        self.add_weights(simd, block);
        true
    }

    #[inline(always)]
    fn offer_block<S: Simd>(&mut self, simd: S, first_id: usize, block: &[f32]) {
        let mut bar = self.entry_bar();
        for (index, lanes) in block.chunks_exact(S::f32s::LEN).enumerate() {
            if S::f32s::from_slice(simd, lanes).simd_gt(bar).any_true() {
                for (lane, &value) in lanes.iter().enumerate() {
                    if value > bar {
                        self.enter(first_id + index * S::f32s::LEN + lane, value);
                        bar = self.entry_bar();
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_weights<S: Simd>(&mut self, simd: S, block: &[f32]) {
        let mut sums = [S::f32s::splat(simd, 0.0); 3];
        for lanes in block.chunks_exact(S::f32s::LEN) {
            let x = (S::f32s::from_slice(simd, lanes) - self.highest).max(LOWEST_EXPONENT);
            let weight = exp(simd, x);
            let weighted = weight * x;
            sums = [sums[0] + weight, sums[1] + weighted, weighted.mul_add(x, sums[2])];
        }
        for (weight, lanes) in self.weights.iter_mut().zip(sums) {
            *weight += total::<S>(lanes);
        }
    }

    fn add_scalars(&mut self, first_id: usize, values: &[f32]) {
        for (offset, &value) in values.iter().enumerate() {
            if is_masked(value) {
                self.masked += 1;
            } else if is_number(value) {
                self.add_scalar(first_id + offset, value);
            } else {
                self.broken += 1;
            }
        }
    }

    fn add_scalar(&mut self, id: usize, value: f32) {
        let centred = f64::from(value) - f64::from(self.pivot);
        self.count += 1;
        self.values += centred;
        self.squares += centred * centred;
        self.binade_squares += f64::from(binade(value)).powi(2);
        self.lowest = self.lowest.min(value);
        self.raise_highest(value);
        if value > self.entry_bar() {
            self.enter(id, value);
        }
        let x = f64::from(value) - f64::from(self.highest);
        let weight = x.exp();
        let [plain, first, second] = self.weights;
        self.weights = [plain + weight, first + weight * x, second + weight * x * x];
    }

    fn raise_highest(&mut self, value: f32) {
        if value > self.highest {
            let shift = f64::from(self.highest) - f64::from(value);
            let [plain, first, second] = self.weights.map(|sum| sum * shift.exp());
            self.weights = [plain, first + shift * plain, second + 2.0 * shift * first + shift * shift * plain];
            self.highest = value;
        }
    }

    /// What a value must exceed to be among the top entries so far.
    fn entry_bar(&self) -> f32 {
        self.top.get(self.wanted - 1).map_or(f32::NEG_INFINITY, |last| last.value)
    }

    fn enter(&mut self, id: usize, value: f32) {
        self.top.truncate(self.wanted - 1);
        let place = self.top.partition_point(|entry| entry.value >= value);
        self.top.insert(place, Entry { id: id as u32, value });
    }

    fn finish(self) -> Summary {
        let (masked, broken) = (self.masked, self.broken);
        if self.count == 0 {
            return Summary { masked, broken, ..Summary::default() };
        }
        let count = self.count as f64;
        let [plain, first, second] = self.weights;
        let mean = self.values / count;
        Summary {
            top: self.top,
            log_sum: f64::from(self.highest) + plain.ln(),
            entropy: (plain.ln() - first / plain) as f32,
            varentropy: (second / plain - (first / plain).powi(2)).max(0.0) as f32,
            mean: (mean + f64::from(self.pivot)) as f32,
            spread: (self.squares / count - mean * mean).max(0.0).sqrt() as f32,
            binade: (self.binade_squares / count).sqrt() as f32,
            largest_magnitude: self.highest.abs().max(self.lowest.abs()),
            masked,
            broken,
        }
    }
}
