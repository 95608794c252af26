//! Figures that only a user's rule needs, and that are measured only when it is given.

use serde::{Deserialize, Serialize};

use super::figures::ByRole;
use super::fork::Fork;
use super::row::Row;
use crate::options::Options;

/// The depth of the two-tier check, and how many of those ids both sides must share.
pub const TIER_DEPTH: usize = 5;
const TIER_OVERLAP: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RuleFigures {
    pub clipped_kl: ByRole<Option<f32>>,
    /// The atol that the second tier needs, or infinity where the first tier fails.
    pub two_tier_atol: ByRole<Option<f32>>,
    /// How the two sides see each other's best token.
    pub best_tokens: Option<Fork>,
}

pub fn measure(
    reference: &Row,
    candidate: &Row,
    baseline: Option<&Row>,
    options: &Options,
) -> Option<Box<RuleFigures>> {
    let two_tier_rtol = match options.tolerance() {
        Some(tolerance) if options.two_tier => Some(tolerance.rtol as f32),
        _ => None,
    };
    if two_tier_rtol.is_none() && options.clip_logits_epsilon.is_none() && options.top_n.is_none() {
        return None;
    }
    let rows = ByRole {
        candidate: Some(candidate),
        baseline,
    };
    Some(Box::new(RuleFigures {
        clipped_kl: rows.map(|other| clipped_kl(reference, other?, options.clip_logits_epsilon?)),
        two_tier_atol: rows.map(|other| two_tier_atol(reference, other?, two_tier_rtol?)),
        best_tokens: options.top_n.and_then(|_| Fork::of_best_tokens(reference, candidate)),
    }))
}

/// KL from the reference, after each side's probabilities are raised to at least `epsilon` and normalised again.
fn clipped_kl(reference: &Row, other: &Row, epsilon: f64) -> Option<f32> {
    let floor = epsilon.ln();
    let clipped = |row: &Row, value: f32| {
        let logprob = f64::from(value) - row.summary.log_sum;
        if logprob > floor {
            (logprob, logprob.exp())
        } else {
            (floor, epsilon)
        }
    };
    let (mut mass, mut extra_mass, mut sum) = (0.0, 0.0, 0.0);
    for (&left, &right) in reference.values()?.iter().zip(other.values()?) {
        let ((left_log, left), (right_log, right)) = (clipped(reference, left), clipped(other, right));
        mass += left;
        extra_mass += right - left;
        sum += if left > 0.0 { left * (left_log - right_log) } else { 0.0 };
    }
    Some((sum / mass + (extra_mass / mass).ln_1p()).max(0.0) as f32)
}

/// The first tier asks that each side's best token is among the other's top five, and that they share three of those.
/// The second holds the values of both sides' top five to a tolerance.
fn two_tier_atol(reference: &Row, other: &Row, rtol: f32) -> Option<f32> {
    let (left, right) = (tier_ids(reference), tier_ids(other));
    let shared = left.iter().filter(|id| right.contains(id)).count();
    if !right.contains(left.first()?) || !left.contains(right.first()?) || shared < TIER_OVERLAP.min(left.len()) {
        return Some(f32::INFINITY);
    }
    let (reference, other) = (reference.values()?, other.values()?);
    let mut atol = 0.0_f32;
    for &id in left.iter().chain(&right) {
        let (expected, found) = (reference[id as usize], other[id as usize]);
        atol = atol.max((found - expected).abs() - rtol * expected.abs());
    }
    Some(atol)
}

fn tier_ids(row: &Row) -> Vec<u32> {
    row.summary.top.iter().take(TIER_DEPTH).map(|entry| entry.id).collect()
}
