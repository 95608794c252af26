//! Positions as the judge's points, before they have readings.

use super::model;
use crate::judge::{Point, Reading, TopSlope};
use crate::measure::{KeptValue, Position};
use crate::selection::Selection;
use crate::{limits, stats};

pub fn points(selection: &Selection) -> impl Iterator<Item = Point> {
    // Where there is nothing but position 0, as with an encoder, it is nothing special.
    let has_later_positions = selection.positions().any(|position| position.index > 0);
    selection.rows.iter().map(move |selected| {
        let sequence = &selection.measurements.sequences[selected.sequence as usize];
        let position = selected.position;
        Point {
            sequence: selected.sequence,
            row: selected.row,
            position: position.index,
            is_first: position.index == 0 && sequence.numbered && has_later_positions,
            is_generated: sequence.generated_from.is_some_and(|from| position.index as usize >= from),
            excused_up_to: None,
            scale: model::scale(selection.setup(), position),
            values: position.entries,
            spread: position.spread,
            slope: position.gap.slope,
            top: top_slope(position, selection.setup().probe_width),
            rms: Reading::default(),
            peak: Reading::default(),
        }
    })
}

fn top_slope(position: &Position, probe_width: usize) -> Option<TopSlope> {
    if position.entries < limits::MANY_VALUES {
        return None;
    }
    let (top, ordinary) = (position.top_values(), position.probe_values(probe_width));
    let gap_in = |figure: fn(KeptValue) -> f32| {
        Some(stats::mean(top.clone().map(figure))? - stats::mean(ordinary.clone().map(figure))?)
    };
    let lead = gap_in(|value| value.reference).filter(|&lead| lead > 0.0)?;
    Some(TopSlope { slope: gap_in(KeptValue::difference)? / lead, lead })
}
