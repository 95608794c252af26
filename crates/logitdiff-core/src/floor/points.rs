//! Positions as the judge's points, before they have readings.

use super::model;
use crate::judge::{Point, Reading, TopSlope};
use crate::measure::{KeptValue, Position, Role};
use crate::selection::Selection;
use crate::{limits, stats};

/// Their figures are those of `role`. Where it has none, they are mute.
pub fn points(selection: &Selection, role: Role) -> impl Iterator<Item = Point> {
    // Where there is nothing but position 0, as with an encoder, it is nothing special.
    let has_later_positions = selection.positions().any(|position| position.index > 0);
    selection.rows.iter().map(move |selected| {
        let sequence = &selection.measurements.sequences[selected.sequence as usize];
        let position = selected.position;
        let gap = position.gap_of(role).copied().unwrap_or_default();
        // A near-certain token's logprob hardly moves, however wrong its logit is.
        let lone_logprob = position.lone_logprob(selection.basis());
        let is_near_certain = lone_logprob.is_some_and(|logprob| -logprob.exp_m1() < limits::NEAR_CERTAIN_REST);
        Point {
            sequence: selected.sequence,
            row: selected.row,
            position: position.index,
            is_first: position.index == 0 && sequence.numbered && has_later_positions,
            is_generated: sequence
                .generated_from
                .is_some_and(|from| position.index as usize >= from),
            is_uninformative: gap.error == 0.0 || is_near_certain,
            excused_up_to: None,
            scale: model::scale(selection.setup(), position),
            values: position.entries,
            spread: position.spread,
            slope: gap.slope,
            top: top_slope(position, selection.setup().sketch_width).filter(|_| role == Role::Candidate),
            offset: gap.offset,
            rms: Reading::default(),
            peak: Reading::default(),
        }
    })
}

fn top_slope(position: &Position, sketch_width: usize) -> Option<TopSlope> {
    if position.entries < limits::MANY_VALUES {
        return None;
    }
    let (top, ordinary) = (position.top_values(), position.fixed_id_values(sketch_width));
    let gap_in = |figure: fn(KeptValue) -> f32| {
        Some(stats::mean(top.clone().map(figure))? - stats::mean(ordinary.clone().map(figure))?)
    };
    let lead = gap_in(|value| value.reference).filter(|&lead| lead > 0.0)?;
    Some(TopSlope {
        slope: gap_in(KeptValue::difference)? / lead,
        lead,
    })
}
