//! How far one row lies from the reference's, in the same terms for every kind of run.

use serde::{Deserialize, Serialize};

use super::entries::{Entries, View};
use super::grid::{rounding, shown_step};
use super::kernel::{Difference, Mismatch, Sketcher, is_masked, is_number};
use super::reader::Counterpart;
use super::{Row, sketched};
use crate::limits::{FEW_CLASSES, NEGLIGIBLE_MASS};
use crate::run::Basis;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Gap {
    /// The RMS of the difference about its mean, on the comparison's basis. This is what the judge weighs.
    pub error: f32,
    /// The largest distance of the difference from its mean.
    pub peak: f32,
    /// Of the difference against the reference: 0.1 where the row is 1.1 times the reference.
    pub slope: f32,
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

/// What all comparisons at one position share.
pub struct Terms<'a> {
    pub basis: Basis,
    pub view: &'a View,
    pub sketcher: Option<&'a Sketcher>,
    pub rtol: f32,
}

/// Returns nothing where the rows have no value in common.
pub fn compare(reference: &Row, other: &Counterpart, terms: &Terms) -> Option<Comparison> {
    let mut comparison = match &other.difference {
        Some(difference) => from_dense(reference, &other.row, difference),
        None => from_entries(reference, other, terms.rtol),
    };
    if reference.summary.broken > 0 || (reference.summary.top.is_empty() && !reference.is_partial()) {
        comparison.fault = Some(Fault::BrokenReference);
    }
    let whole_rows = !reference.is_partial() && !other.row.is_partial();
    match (terms.basis, terms.sketcher) {
        (Basis::Dense, _) => {}
        (Basis::Sketch, Some(sketcher)) if whole_rows => {
            sketched::weigh(&mut comparison, reference, &other.row, sketcher)
        }
        _ => {
            let entries = Entries::in_view(reference, &other.row, other.same_next, terms.view);
            if entries.is_empty() && comparison.fault.is_none() {
                return None;
            }
            entries.weigh(&mut comparison, terms.basis);
            comparison.gap.rounding = shown_step(&other.row).max(reference.step) / 12_f32.sqrt();
        }
    }
    comparison.identical &= comparison.fault.is_none() && comparison.gap.error == 0.0;
    Some(comparison)
}

fn from_dense(reference: &Row, other: &Row, difference: &Difference) -> Comparison {
    let &Difference { mut error, mut peak, slope, kl, max_abs, max_rel, atol_needed, .. } = difference;
    let entries = reference.values().map_or(0, <[f32]>::len);
    // A few class logits may feed sigmoids or be a score, where a constant does matter.
    if entries <= FEW_CLASSES && !reference.is_normalised() && !other.is_normalised() {
        (error, peak) = (error.hypot(other.summary.mean - reference.summary.mean), max_abs);
    }
    let unmasked = difference.unmasked.filter(|_| difference.unmasked_mass > NEGLIGIBLE_MASS);
    let mismatched = difference.lost.or(difference.unmasked).is_some();
    let gap = Gap {
        error,
        peak,
        slope,
        rounding: rounding(&other.summary),
        kl: difference.lost.is_none().then_some(kl as f32),
        max_abs,
        max_rel,
        atol_needed: if mismatched { f32::INFINITY } else { atol_needed },
    };
    Comparison {
        gap,
        fault: difference.lost.map(Fault::Lost).or(unmasked.map(Fault::Unmasked)),
        identical: max_abs == 0.0 && !mismatched,
        spread: reference.summary.spread,
        entries,
        kl_coverage: 1.0,
        range_errors: Vec::new(),
    }
}

fn from_entries(reference: &Row, other: &Counterpart, rtol: f32) -> Comparison {
    let entries = Entries::listed(reference, &other.row, other.same_next);
    let (kl, kl_coverage) = entries.kl();
    let (max_abs, max_rel, atol_needed) = entries.extremes(rtol);
    Comparison {
        gap: Gap { kl, max_abs, max_rel, atol_needed, ..Gap::default() },
        fault: lost_values(reference, &other.row).map(Fault::Lost),
        identical: max_abs == 0.0,
        spread: 0.0,
        entries: 0,
        kl_coverage,
        range_errors: Vec::new(),
    }
}

/// Where the rows cannot be compared id by id, only their counts of broken and masked values can.
fn lost_values(reference: &Row, other: &Row) -> Option<Mismatch> {
    let (own, theirs) = (&other.summary, &reference.summary);
    // Logits that spread over a thousand give logprobs that only look masked.
    let masks_more = !reference.is_partial() && own.masked > theirs.masked && theirs.largest_magnitude < 500.0;
    if own.broken == 0 && !masks_more {
        return None;
    }
    let Some(values) = other.values() else {
        return Some(Mismatch { count: own.broken.max(1), first_id: u32::MAX, last_id: u32::MAX, value: f32::NAN });
    };
    let mut lost = None;
    for (id, &value) in values.iter().enumerate() {
        if !is_number(value) && (masks_more || !is_masked(value)) {
            Mismatch::note(&mut lost, id as u32, value);
        }
    }
    lost
}
