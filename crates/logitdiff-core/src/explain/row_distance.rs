//! How far a row of the candidate is from any row of the reference.
//!
//! The runs have been read by now, so the distance rests on the few values that were kept of each row: its top tokens,
//! and its values at some fixed ids. It is the largest of three figures:
//!
//! - the RMS difference of the logprobs of the candidate's top tokens,
//! - the same for the reference's top tokens,
//! - the standard deviation of the difference at the fixed ids.
//!
//! Where the runs hold only the actual token's logprob, it is the absolute difference of that.

use super::matching::Distances;
use crate::measure::{MeasuredSequence, Position, RowFigures};
use crate::run::{Basis, is_number};
use crate::stats;

/// The distance of the candidate's row at `own` from the reference's row there, and from the reference's at `other`.
pub fn distances(own: &Position, other: &Position, basis: Basis) -> Option<Distances> {
    Some(Distances {
        before: distance(&own.candidate, &own.reference, basis)?,
        after: distance(&own.candidate, &other.reference, basis)?,
    })
}

/// None where that position of the sequence was not compared.
pub fn position_at(sequence: &MeasuredSequence, index: i64) -> Option<&Position> {
    let positions = &sequence.positions;
    let row = positions.binary_search_by_key(&index, |position| position.index.into());
    Some(&positions[row.ok()?])
}

fn distance(candidate: &RowFigures, reference: &RowFigures, basis: Basis) -> Option<f32> {
    if basis == Basis::ActualToken {
        return Some((candidate.actual? - reference.actual?).abs());
    }
    let mut differences = Vec::new();
    for (&own, &other) in candidate.at_fixed_ids.iter().zip(&reference.at_fixed_ids) {
        if is_number(own) && is_number(other) {
            differences.push(own - other);
        }
    }
    let at_fixed_ids = stats::deviation(differences).unwrap_or(0.0);
    let at_candidates_top = distance_at_top(candidate, reference)?;
    let at_references_top = distance_at_top(reference, candidate)?;
    Some(at_candidates_top.max(at_references_top).max(at_fixed_ids))
}

/// Over `own`'s top tokens. A token that `other` does not list is no likelier there than the last that it does list.
fn distance_at_top(own: &RowFigures, other: &RowFigures) -> Option<f32> {
    let last_listed = other.top().last()?.value - other.log_sum;
    let mut differences = Vec::new();
    for entry in own.top() {
        let logprob = entry.value - own.log_sum;
        differences.push(match other.top().iter().find(|listed| listed.id == entry.id) {
            Some(listed) => logprob - (listed.value - other.log_sum),
            None => (logprob - last_listed).max(0.0),
        });
    }
    stats::rms(differences)
}
