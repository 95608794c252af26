//! The error sits in one range of token ids, or in a few ids.

use std::ops::Range;

use super::case::{Case, Found, left_with};
use super::finding::{LoudIds, Shape, Shard};
use crate::judge::Point;
use crate::measure::kernel::Sketcher;
use crate::measure::{KeptValue, Setup};
use crate::run::Basis;
use crate::verdict::loud_ranges;
use crate::{limits, stats};

pub fn find(case: &Case) -> Option<Found> {
    let setup = case.selection.setup();
    let loud = loud_ranges(case.selection, case.sample.allowance.measured)?;
    let ranges = in_ids(setup, loud.cells);
    let widest = ranges.iter().max_by_key(|ids| ids.len())?.clone();

    // Any bug is louder at some ids than at others, so the rest of the vocabulary must be clean, or far cleaner.
    let outside = |point: &Point| error_outside(case, point, &ranges);
    let any_loud = case.points().iter().any(|point| case.is_loud(point));
    let loud_points = case.points().iter().filter(|point| !any_loud || case.is_loud(point));
    let remaining = stats::median(loud_points.filter_map(|point| Some(outside(point)? / point.rms.noise)))?;
    let rest_is_loud = remaining > limits::CLEAR_STEP * case.judgement.rms().clean.exp();
    let is_shard = loud.contrast > limits::SHARD_CONTRAST && limits::MOST_SHARDS * widest.len() >= setup.sketch_width;
    if rest_is_loud && case.sample.allowance.judges_size && !is_shard {
        return None;
    }

    let rest = case
        .points()
        .iter()
        .map(|point| left_with(point, outside(point).unwrap_or(0.0)))
        .collect();
    let shard = shard(&widest, setup.sketch_width);
    let is_approximate = setup.basis == Basis::Sketch;
    let shape = Shape::LoudIds(LoudIds {
        ranges,
        widest,
        contrast: loud.contrast,
        shard,
        is_approximate,
    });
    Some(Found {
        shape,
        rest,
        remaining: Some(remaining),
    })
}

/// A golden's profile has a cell for each range of its sketch.
fn in_ids(setup: &Setup, cells: Vec<Range<usize>>) -> Vec<Range<usize>> {
    if setup.basis != Basis::Sketch {
        return cells;
    }
    let ranges: Vec<Range<usize>> = Sketcher::new(setup.sketch_width).ranges().collect();
    cells
        .into_iter()
        .filter_map(|cells| Some(ranges.get(cells.start)?.start..ranges.get(cells.end - 1)?.end))
        .collect()
}

/// The row's error by the values that were kept from outside the ranges.
fn error_outside(case: &Case, point: &Point, ranges: &[Range<usize>]) -> Option<f32> {
    let position = case.selection.position(point);
    let kept = position
        .fixed_id_values(case.selection.setup().sketch_width)
        .chain(position.top_values());
    let outside = kept.filter(|value| !ranges.iter().any(|ids| ids.contains(&(value.id as usize))));
    let differences: Vec<f32> = outside.map(KeptValue::difference).collect();
    if differences.len() < 2 {
        None
    } else {
        stats::deviation(differences)
    }
}

/// Which of how many equal shards the range is, if it is one.
fn shard(ids: &Range<usize>, width: usize) -> Option<Shard> {
    const USUAL_COUNTS: [usize; 7] = [2, 3, 4, 6, 8, 16, 32];
    // A little more than a range of a golden's sketch.
    let slack = width / 200;
    let count = (width + ids.len() / 2) / ids.len();
    let index = (ids.start * count + width / 2) / width;
    let is_near = |id: usize, edge: usize| id.abs_diff(edge * width / count) <= slack;
    (USUAL_COUNTS.contains(&count) && is_near(ids.start, index) && is_near(ids.end, index + 1))
        .then_some(Shard { index, count })
}
