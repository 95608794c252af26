//! The error sits in one range of token ids, or in a few ids, as when one shard of the output layer is wrong.
//!
//! The verdict has found the loud ranges already. This file checks that they hold the whole error, and whether the
//! widest is one of some equal shards: ids 24,000 to 31,999 of 32,000 are the last shard of four.

use std::ops::Range;

use super::failure::{Explained, Failure, with_error};
use super::finding::{LoudIds, Shape, Shard};
use crate::judge::Point;
use crate::measure::Setup;
use crate::measure::kernel::Sketcher;
use crate::run::Basis;
use crate::verdict::loud_ranges;
use crate::{limits, stats};

pub fn find(failure: &Failure) -> Option<Explained> {
    let setup = failure.selection.setup();
    let loud = loud_ranges(failure.selection, failure.sample.settings.measured)?;
    let ranges = in_ids(setup, loud.cells);
    let widest = ranges.iter().max_by_key(|ids| ids.len())?.clone();

    // Any bug is louder at some ids than at others, so the rest of the vocabulary must be clean, or far cleaner.
    let remaining = ratio_outside(failure, &ranges)?;
    let rest_is_loud = remaining > limits::CLEAR_STEP * failure.judgement.rms().clean.exp();
    let is_shard = loud.contrast > limits::SHARD_CONTRAST && limits::MOST_SHARDS * widest.len() >= setup.sketch_width;
    if rest_is_loud && failure.sample.settings.judges_size && !is_shard {
        return None;
    }

    let mut rest = Vec::new();
    for point in failure.points() {
        let error = error_outside(failure, point, &ranges).unwrap_or(0.0);
        rest.push(with_error(point, error));
    }
    let shard = shard(&widest, setup.sketch_width);
    let is_approximate = setup.basis == Basis::Sketch;
    let shape = Shape::LoudIds(LoudIds {
        ranges,
        widest,
        contrast: loud.contrast,
        shard,
        is_approximate,
    });
    Some(Explained::new(shape, rest).leaving(remaining))
}

/// The loud cells as token ids. A cell is one id, except in a golden, which has one for each range of its sketch.
fn in_ids(setup: &Setup, loud_cells: Vec<Range<usize>>) -> Vec<Range<usize>> {
    if setup.basis != Basis::Sketch {
        return loud_cells;
    }
    let ids_of_cell: Vec<Range<usize>> = Sketcher::new(setup.sketch_width).ranges().collect();
    let mut ranges = Vec::new();
    for cells in loud_cells {
        if let (Some(first), Some(last)) = (ids_of_cell.get(cells.start), ids_of_cell.get(cells.end - 1)) {
            ranges.push(first.start..last.end);
        }
    }
    ranges
}

/// The median ratio to the noise outside the ranges: over the loud points, or over all where none is loud.
fn ratio_outside(failure: &Failure, ranges: &[Range<usize>]) -> Option<f32> {
    let loud = failure.loud_among(failure.points());
    let points = if loud.is_empty() { failure.points() } else { &loud };
    let mut ratios = Vec::new();
    for point in points {
        if let Some(error) = error_outside(failure, point, ranges) {
            ratios.push(error / point.rms.noise);
        }
    }
    stats::median(ratios)
}

/// The row's error by the values that were kept from outside the ranges.
fn error_outside(failure: &Failure, point: &Point, ranges: &[Range<usize>]) -> Option<f32> {
    let position = failure.selection.position(point);
    let at_fixed_ids = position.fixed_id_values(failure.selection.setup().sketch_width);
    let mut differences = Vec::new();
    for value in at_fixed_ids.chain(position.top_values()) {
        if !ranges.iter().any(|ids| ids.contains(&(value.id as usize))) {
            differences.push(value.difference());
        }
    }
    if differences.len() < 2 {
        return None;
    }
    stats::deviation(differences)
}

/// Which of how many equal shards the range is, if it is one.
fn shard(ids: &Range<usize>, width: usize) -> Option<Shard> {
    const USUAL_COUNTS: [usize; 7] = [2, 3, 4, 6, 8, 16, 32];
    // A little more than a range of a golden's sketch.
    let slack = width / 200;
    // Both are rounded to the nearest whole number.
    let count = (width + ids.len() / 2) / ids.len();
    let index = (ids.start * count + width / 2) / width;
    let starts_at_edge = ids.start.abs_diff(index * width / count) <= slack;
    let ends_at_edge = ids.end.abs_diff((index + 1) * width / count) <= slack;
    (USUAL_COUNTS.contains(&count) && starts_at_edge && ends_at_edge).then_some(Shard { index, count })
}
