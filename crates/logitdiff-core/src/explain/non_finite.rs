//! NaN, infinity or a mask on one side only.

use super::finding::{Finding, NonFinite, Shape};
use crate::judge::Channel;
use crate::measure::Fault;
use crate::selection::Selection;

pub fn find(selection: &Selection) -> Option<Finding> {
    let mut faulty = Vec::new();
    for row in &selection.rows {
        match row.position.fault.as_deref() {
            Some(&Fault::Lost(ids)) => faulty.push((row, ids, false)),
            Some(&Fault::Unmasked(ids)) => faulty.push((row, ids, true)),
            Some(Fault::BrokenReference) | None => {}
        }
    }
    let &(earliest, ids, is_unmasked) = faulty.iter().min_by_key(|(row, ..)| row.position.index)?;
    let mut sequences = Vec::new();
    for (row, ..) in &faulty {
        sequences.push(selection.sequence_number(row.sequence));
    }
    sequences.dedup();
    let shape = Shape::NonFinite(NonFinite {
        sequence: selection.sequence_number(earliest.sequence),
        position: earliest.position.index,
        ids,
        is_unmasked,
        sequences,
        rows: faulty.len(),
        of_rows: selection.rows.len(),
    });
    Some(Finding {
        shape,
        channel: Channel::Rms,
        remaining: None,
    })
}
