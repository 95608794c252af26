//! Exact sums over every compared logprob.

use serde::{Deserialize, Serialize};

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

impl Totals {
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
