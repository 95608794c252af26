use crate::judge::Judged;
use crate::measure::Fault;
use crate::report::body::{Finding, Pattern};
use crate::wording::count;

pub fn explain(judged: &Judged) -> Option<Finding> {
    let faults = || {
        judged.rows.iter().filter_map(|&(sequence, _, position)| match *position.fault.as_deref()? {
            Fault::Lost(ids) => {
                Some((judged.measurements.sequences[sequence as usize].index, position.index, ids, true))
            }
            Fault::Unmasked(ids) => {
                Some((judged.measurements.sequences[sequence as usize].index, position.index, ids, false))
            }
            Fault::BrokenReference => None,
        })
    };
    let (sequence, position, ids, lost) = faults().min_by_key(|&(_, position, ..)| position)?;
    let (what, look_at) = match ids.value {
        _ if !lost => (
            "a number where the reference has a mask",
            "a list of suppressed tokens, a grammar or a top-k filter on one side",
        ),
        value if value.is_nan() => {
            ("NaN", "overflow in 16 bits, a softmax over a fully masked row, or memory that was never written")
        }
        value if value > 0.0 => ("infinity", "overflow in 16 bits, or a division by zero"),
        _ => (
            "a masked value",
            "a list of suppressed tokens, a grammar, a top-k filter, or a shard that was never filled",
        ),
    };
    let known_ids = (ids.first_id != u32::MAX).then_some([ids.first_id, ids.last_id]);
    let at_ids = match known_ids {
        Some([only, _]) if ids.count == 1 => format!(", at id {only}"),
        Some([first, last]) => format!(", at {} from {first} to {last}", count(ids.count as usize, "id")),
        None => String::new(),
    };
    let mut sequences: Vec<usize> = faults().map(|(sequence, ..)| sequence).collect();
    sequences.dedup();
    let evidence = format!(
        "The candidate first has {what} at position {position} of sequence {sequence}{at_ids}. That or the like is in {} of {}.",
        faults().count(),
        count(judged.rows.len(), "row"),
    );
    Some(Finding {
        first_position: Some(position),
        sequences,
        ids: known_ids,
        ..Finding::new(Pattern::NonFinite, format!("{what} at position {position}"), evidence, look_at)
    })
}
