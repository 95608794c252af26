//! The figures that say how far one row lies from the reference's.

use serde::{Deserialize, Serialize};

use super::kernel::Mismatch;

/// Which run was set against the reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Candidate,
    Baseline,
}

/// The same figure of the candidate and of the baseline.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ByRole<T> {
    pub candidate: T,
    pub baseline: T,
}

impl<T> ByRole<T> {
    pub fn get(&self, role: Role) -> &T {
        match role {
            Role::Candidate => &self.candidate,
            Role::Baseline => &self.baseline,
        }
    }

    pub fn get_mut(&mut self, role: Role) -> &mut T {
        match role {
            Role::Candidate => &mut self.candidate,
            Role::Baseline => &mut self.baseline,
        }
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> ByRole<U> {
        ByRole {
            candidate: convert(self.candidate),
            baseline: convert(self.baseline),
        }
    }
}

/// How far one row lies from the reference's. `gap.rs` has the formulas.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Gap {
    /// The RMS of the difference about its mean, on the comparison's basis. This is what the judge tests.
    pub error: f32,
    /// The largest distance of the difference from its mean.
    pub peak: f32,
    /// The slope of the difference against the reference: 0.1 where the row is 1.1 times the reference.
    pub slope: f32,
    /// Where a row lists logprobs, the logarithm of their sum over the reference's for the same tokens. Noise moves
    /// probability among the tokens, and hardly any out of them.
    pub offset: Option<f32>,
    /// The error that comes from rounding this row's values, where they visibly are rounded.
    pub rounding: f32,
    pub kl: Option<f32>,
    pub max_abs: f32,
    pub max_rel: f32,
    /// The smallest atol that the row would meet at the user's rtol.
    pub atol_needed: f32,
}

/// Something that no noise explains.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Fault {
    /// NaN or infinity where the reference has a number.
    Lost(Mismatch),
    /// Probability on ids that the reference masks.
    Unmasked(Mismatch),
    /// The reference's own row holds NaN or infinity, or no number.
    BrokenReference,
}

/// A gap, with what else was seen while it was measured.
pub struct Comparison {
    pub gap: Gap,
    pub fault: Option<Fault>,
    pub identical: bool,
    /// The reference's standard deviation over the values that the error was taken from, and their number.
    pub spread: f32,
    pub entries: usize,
    /// The reference's probability on the tokens that KL was taken from.
    pub kl_coverage: f32,
    /// The error in each range of ids, on the basis of sketches.
    pub range_errors: Vec<f32>,
}

/// The largest differences between two rows' stored values.
#[derive(Default)]
pub struct Extremes {
    pub max_abs: f32,
    pub max_rel: f32,
    pub atol_needed: f32,
}
