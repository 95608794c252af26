//! Turns measured positions into the judge's points. The caller fills in their error and noise.

use super::model;
use crate::judge::{Point, Reading, TopSlope};
use crate::limits;
use crate::measure::{KeptValue, Position, Role};
use crate::run::Basis;
use crate::selection::Selection;
use crate::stats::Tally;

/// One point for each selected position, with the figures of `role`. Where that run has no row, it is uninformative.
pub fn points(selection: &Selection, role: Role) -> impl Iterator<Item = Point> {
    // Where there is nothing but position 0, as with an encoder, it is treated like any other.
    let has_later_positions = selection.positions().any(|position| position.index > 0);
    selection.rows.iter().map(move |selected| {
        let sequence = &selection.measurements.sequences[selected.sequence as usize];
        let position = selected.position;
        let gap = position.gap_of(role).copied().unwrap_or_default();
        let top = match role {
            Role::Candidate => top_slope(position, selection.setup().sketch_width),
            // A baseline's single values are not kept.
            Role::Baseline => None,
        };
        Point {
            sequence: selected.sequence,
            row: selected.row,
            position: position.index,
            is_first: position.index == 0 && sequence.numbered && has_later_positions,
            is_generated: matches!(sequence.generated_from, Some(from) if position.index as usize >= from),
            is_uninformative: gap.error == 0.0 || is_near_certain(position, selection.basis()),
            excused_up_to: None,
            scale: model::scale(selection.setup(), position),
            values: position.entries,
            spread: position.spread,
            slope: gap.slope,
            top,
            offset: gap.offset,
            rms: Reading::default(),
            peak: Reading::default(),
        }
    })
}

/// Whether all that was compared is one near-certain token's logprob, which hardly moves however wrong its logit is.
fn is_near_certain(position: &Position, basis: Basis) -> bool {
    let Some(logprob) = position.lone_logprob(basis) else {
        return false;
    };
    let probability_of_others = -logprob.exp_m1();
    probability_of_others < limits::NEAR_CERTAIN_REST
}

/// The slope of the difference between two groups of tokens: the reference's best, and those at a few fixed ids, which
/// stand for ordinary ones. If the best lead by 12 and moved 0.6 further down, it is -0.05.
fn top_slope(position: &Position, sketch_width: usize) -> Option<TopSlope> {
    if position.entries < limits::MANY_VALUES {
        return None;
    }
    let best = GroupMeans::of(position.top_values())?;
    let ordinary = GroupMeans::of(position.fixed_id_values(sketch_width))?;
    let lead = best.reference - ordinary.reference;
    (lead > 0.0).then_some(TopSlope {
        slope: (best.difference - ordinary.difference) / lead,
        lead,
    })
}

/// Over some tokens, the mean of the reference's values and the mean of the candidate's difference from them.
struct GroupMeans {
    reference: f32,
    difference: f32,
}

impl GroupMeans {
    fn of(values: impl Iterator<Item = KeptValue>) -> Option<Self> {
        let (mut references, mut differences) = (Tally::default(), Tally::default());
        for value in values {
            references.add(value.reference);
            differences.add(value.difference());
        }
        (references.count > 0).then_some(Self {
            reference: references.mean(),
            difference: differences.mean(),
        })
    }
}
