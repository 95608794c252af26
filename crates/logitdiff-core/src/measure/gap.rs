//! How far does one row lie from the reference's?
//!
//! The answer is a [`Gap`], with the same figures whatever the runs hold. With d = row − reference,
//!
//! ```text
//! error = √(mean of (d − mean d)²)        peak = the largest |d − mean d|
//! slope = that of a least-squares line through d, against the reference
//! ```
//!
//! The mean is taken out because softmax ignores a constant. For example, the reference is 0, 2, 4, 6 and the row is
//! 1.0, 3.2, 5.4, 7.6. So d is 1.0, 1.2, 1.4, 1.6, with a mean of 1.3. The error is 0.22, the peak 0.3 and the slope
//! 0.1.
//!
//! `kernel` computes this for whole rows, `sketched` estimates it for a golden, and `entries` takes it over the tokens
//! that a list of logprobs holds. This file chooses among them.

use super::entries::{Entries, View};
use super::figures::{Comparison, Extremes, Fault, Gap};
use super::grid::{rounding, shown_step};
use super::kernel::{Difference, Mismatch, Sketcher};
use super::reader::Counterpart;
use super::row::Row;
use super::sketched;
use crate::limits::{NEGLIGIBLE_MASS, WIDEST_UNMASKED_LOGIT};
use crate::precision::rounding_error;
use crate::run::{Basis, UNKNOWN_TOKEN, is_masked, is_number};

/// What all comparisons at one position share.
pub struct Terms<'a> {
    pub basis: Basis,
    /// The tokens to compare, where a run holds only some.
    pub view: &'a View,
    pub sketcher: Option<&'a Sketcher>,
    pub rtol: f32,
    /// Whether the rows are embeddings, in which a constant counts.
    pub holds_vectors: bool,
    /// Whether a side holds only the order of its likeliest tokens, so that no values can be compared.
    pub has_only_ranks: bool,
}

/// Returns nothing where the rows have no value in common.
pub fn compare(reference: &Row, other: &Counterpart, terms: &Terms) -> Option<Comparison> {
    if terms.has_only_ranks {
        return Some(without_values(reference, &other.row));
    }
    let mut comparison = match &other.difference {
        Some(difference) => from_dense(reference, &other.row, difference, terms.holds_vectors),
        None => from_entries(reference, other, terms.rtol),
    };
    if reference.summary.broken > 0 || (reference.summary.top.is_empty() && !reference.is_partial()) {
        comparison.fault = Some(Fault::BrokenReference);
    }
    let whole_rows = !reference.is_partial() && !other.row.is_partial();
    match (terms.basis, terms.sketcher) {
        (Basis::Dense, _) => {}
        (Basis::Sketch, Some(sketcher)) if whole_rows => {
            sketched::estimate(&mut comparison, reference, &other.row, sketcher, terms.holds_vectors)
        }
        _ => {
            let entries = Entries::in_view(reference, &other.row, other.same_next, terms.view);
            if entries.is_empty() && comparison.fault.is_none() {
                return None;
            }
            entries.set_error(&mut comparison, terms.basis, entries.offset(reference, &other.row));
            comparison.gap.rounding = rounding_error(shown_step(&other.row).max(reference.step));
        }
    }
    comparison.identical &= comparison.fault.is_none() && comparison.gap.error == 0.0;
    Some(comparison)
}

/// What the baselines show at one position.
pub struct Noise<'a> {
    /// The baseline with the largest error. Every baseline is correct, so that error is the noise.
    pub noisiest: Option<(&'a Counterpart<'a>, Comparison)>,
    /// Whether any baseline has NaN or the like where the reference has not.
    pub is_broken: bool,
}

pub fn noise<'a>(reference: &Row, baselines: &'a [Counterpart<'a>], terms: &Terms) -> Noise<'a> {
    let mut noise = Noise {
        noisiest: None,
        is_broken: false,
    };
    for baseline in baselines {
        let Some(found) = compare(reference, baseline, terms) else {
            continue;
        };
        let is_noisiest = match &noise.noisiest {
            Some((_, so_far)) => found.gap.error >= so_far.gap.error,
            None => true,
        };
        match found.fault {
            Some(Fault::Lost(_) | Fault::Unmasked(_)) => noise.is_broken = true,
            None if is_noisiest => noise.noisiest = Some((baseline, found)),
            _ => {}
        }
    }
    noise
}

fn without_values(reference: &Row, other: &Row) -> Comparison {
    let fault = if reference.summary.broken > 0 {
        Some(Fault::BrokenReference)
    } else {
        lost_values(reference, other).map(Fault::Lost)
    };
    Comparison {
        gap: Gap::default(),
        fault,
        identical: false,
        spread: 0.0,
        entries: 0,
        kl_coverage: 0.0,
        range_errors: Vec::new(),
    }
}

fn from_dense(reference: &Row, other: &Row, difference: &Difference, holds_vectors: bool) -> Comparison {
    let &Difference {
        mut error,
        mut peak,
        slope,
        kl,
        max_abs,
        max_rel,
        atol_needed,
        ..
    } = difference;
    let entries = reference.values().map_or(0, <[f32]>::len);
    if holds_vectors || reference.counts_constant(other, entries) {
        (error, peak) = (error.hypot(other.summary.mean - reference.summary.mean), max_abs);
    }
    let unmasked = difference
        .unmasked
        .filter(|_| difference.unmasked_mass > NEGLIGIBLE_MASS);
    let mismatched = difference.lost.or(difference.unmasked).is_some();
    let gap = Gap {
        error,
        peak,
        slope,
        offset: None,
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
    let Extremes {
        max_abs,
        max_rel,
        atol_needed,
    } = entries.extremes(rtol);
    Comparison {
        gap: Gap {
            kl,
            max_abs,
            max_rel,
            atol_needed,
            ..Gap::default()
        },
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
    let masks_more =
        !reference.is_partial() && own.masked > theirs.masked && theirs.largest_magnitude < WIDEST_UNMASKED_LOGIT;
    if own.broken == 0 && !masks_more {
        return None;
    }
    let Some(values) = other.values() else {
        return Some(Mismatch {
            count: own.broken.max(1),
            first_id: UNKNOWN_TOKEN,
            last_id: UNKNOWN_TOKEN,
            value: f32::NAN,
        });
    };
    let mut lost = None;
    for (id, &value) in values.iter().enumerate() {
        if !is_number(value) && (masks_more || !is_masked(value)) {
            Mismatch::note(&mut lost, id as u32, value);
        }
    }
    lost
}
