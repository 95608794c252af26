//! Whether the two checkpoints are of one model at all.

use super::tensor::{Flaw, Judged};
use crate::limits;
use crate::pairing::Sides;
use logitdiff_core::internal::stats;

pub enum Kinship {
    /// With the median of the matrices' relative errors.
    Retrained(f32),
    Unrelated,
}

/// None where most matrices match, or where some are only out of place.
pub fn kinship(judged: &[Judged], missing: &[usize], sides: &Sides) -> Option<Kinship> {
    let (mut paired, mut alike, mut changes) = (0, 0, Vec::new());
    for pair in judged.iter().filter(|pair| !pair.link.sheets(sides).0.is_vector()) {
        let is_changed = match pair.flaw {
            Some(Flaw::Swapped(_)) => return None,
            Some(Flaw::Different | Flaw::WrongRows | Flaw::NoHead) => true,
            _ => false,
        };
        paired += 1;
        alike += usize::from(!is_changed || pair.sums.cosine() > limits::LIKE_TENSORS);
        if is_changed {
            changes.push(pair.sums.relative_error() as f32);
        }
    }
    let missing_matrices = missing
        .iter()
        .filter(|&&sheet| !sides.reference[sheet].is_vector())
        .count();
    let most_are_changed = 2 * changes.len() > paired;
    if paired + missing_matrices < limits::FEWEST_KINSHIP_MATRICES {
        None
    } else if alike == 0 || (most_are_changed && 2 * alike < paired) {
        Some(Kinship::Unrelated)
    } else if most_are_changed {
        stats::median(changes).map(Kinship::Retrained)
    } else {
        None
    }
}
