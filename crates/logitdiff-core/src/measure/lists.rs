//! The gap between two lists of top logprobs, for a caller that pairs rows itself.

use super::entries::Entries;
use super::figures::{Comparison, Gap};
use super::row::Row;
use crate::run::{Basis, PartialRow};

/// Only its error, its peak and its slope are set. None where the rows have no value in common.
pub fn gap_between(reference: &PartialRow, other: &PartialRow) -> Option<Gap> {
    let (mut reference, mut other) = (Row::partial(reference, None, true), Row::partial(other, None, true));
    let mut comparison = Comparison {
        gap: Gap::default(),
        fault: None,
        identical: false,
        spread: 0.0,
        entries: 0,
        kl_coverage: 0.0,
        range_errors: Vec::new(),
    };
    if reference.summary.broken + other.summary.broken > 0 {
        (comparison.gap.error, comparison.gap.peak) = (f32::INFINITY, f32::INFINITY);
        return Some(comparison.gap);
    }
    reference.bound_if_disjoint(&mut other);
    let entries = Entries::listed(&reference, &other, false);
    if entries.is_empty() {
        return None;
    }
    entries.set_error(&mut comparison, Basis::TopK, entries.offset(&reference, &other));
    Some(comparison.gap)
}
