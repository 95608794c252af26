//! Exact sums over every compared logprob, from which `compare` and `rollouts` both take figures such as k3.

use serde::{Deserialize, Serialize};

use crate::measure::kernel::SMALLEST_DIVISOR;

/// With d the candidate's logprob minus the reference's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub sequences: usize,
    pub positions: usize,
    pub longest_position: u32,
    pub non_finite_positions: usize,
    /// The positions where both sides have a number. The rest is over those.
    pub scored: usize,
    pub reference: f64,
    pub difference: f64,
    pub abs_difference: f64,
    /// The sums of exp(d) - 1 - d and of exp|d|.
    pub k3: f64,
    pub exp_abs: f64,
    pub max_abs: f32,
    pub max_rel: f32,
}

/// One token's importance weight, exp(d), in the two forms that are summed.
#[derive(Clone, Copy)]
pub struct Weight {
    /// exp(d) - 1, which keeps the digits of a small d.
    pub excess: f64,
    /// exp|d|: the weight or its inverse, whichever is larger.
    pub factor: f64,
}

impl Weight {
    #[inline]
    fn of(d: f64) -> Self {
        if d.abs() > 0.125 {
            let factor = d.abs().exp();
            let weight = if d < 0.0 { factor.recip() } else { factor };
            return Self {
                excess: weight - 1.0,
                factor,
            };
        }
        // Most differences are so small that six terms of the series have all of an f32's digits, and are much quicker.
        let excess = d * (1.0 + d * (1.0 / 2.0 + d * (1.0 / 6.0 + d * (1.0 / 24.0 + d * (1.0 / 120.0 + d / 720.0)))));
        let weight = 1.0 + excess;
        let factor = if d < 0.0 { weight.recip() } else { weight };
        Self { excess, factor }
    }
}

impl Totals {
    /// Adds a position where both sides have a number. In the exponentials, |d| counts as at most `largest_exponent`.
    #[inline]
    pub fn add(&mut self, reference: f32, candidate: f32, largest_exponent: f64) -> Weight {
        let difference = f64::from(candidate) - f64::from(reference);
        let size = difference.abs();
        let weight = Weight::of(difference.clamp(-largest_exponent, largest_exponent));
        self.scored += 1;
        self.reference += f64::from(reference);
        self.difference += difference;
        self.abs_difference += size;
        self.k3 += weight.excess - difference;
        self.exp_abs += weight.factor;
        self.max_abs = self.max_abs.max(size as f32);
        self.max_rel = self.max_rel.max(size as f32 / reference.abs().max(SMALLEST_DIVISOR));
        weight
    }

    pub fn merge(&mut self, other: &Self) {
        self.sequences += other.sequences;
        self.positions += other.positions;
        self.longest_position = self.longest_position.max(other.longest_position);
        self.non_finite_positions += other.non_finite_positions;
        self.scored += other.scored;
        self.reference += other.reference;
        self.difference += other.difference;
        self.abs_difference += other.abs_difference;
        self.k3 += other.k3;
        self.exp_abs += other.exp_abs;
        self.max_abs = self.max_abs.max(other.max_abs);
        self.max_rel = self.max_rel.max(other.max_rel);
    }
}
