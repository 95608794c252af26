//! The run is clean up to a position, and wrong from it on. `step` finds the position, and this file describes it.

use std::collections::BTreeMap;

use super::failure::{Explained, Failure};
use super::finding::{Onset, Shape};
use super::step::{CleanErrors, ColumnUnit, find_step};
use crate::judge::Point;
use crate::limits;
use crate::stats::{self, Tally};

/// Engines differ by a position or two in which row is the first of the decode path.
const GENERATION_SLACK: usize = 2;
/// The positions after an onset are cut into this many parts. The run recovers if the last part is clean.
const PARTS: u32 = 8;

/// The first wrong position of each wrong sequence, by the sequence's index.
type Onsets = BTreeMap<u32, u32>;

pub fn find(failure: &Failure) -> Option<Explained> {
    let onsets = onsets(failure)?;
    let first = *onsets.values().min()?;
    let last = *onsets.values().max()?;
    let clean = failure.summary().clean;

    let (mut after, mut rest) = (Vec::new(), Vec::new());
    for &point in failure.points() {
        match onsets.get(&point.sequence) {
            Some(&onset) if point.position >= onset => after.push(point),
            _ => rest.push(point),
        }
    }

    let end = after.iter().map(|point| point.position).max()?;
    let last_part_start = end - (end - first) / PARTS;
    let mut loud_ratios = Vec::new();
    let mut last_part = Vec::new();
    for point in &after {
        let log_ratio = failure.log_ratio(point);
        if log_ratio > clean {
            loud_ratios.push(log_ratio.exp());
        }
        if point.position >= last_part_start {
            last_part.push(log_ratio);
        }
    }

    let shape = Shape::Onset(Onset {
        first,
        last,
        ratio: stats::median(loud_ratios)?,
        sequences: failure.sequence_numbers(&after),
        reaching: sequences_reaching(failure, first),
        is_at_generation: is_at_generation(failure, &onsets),
        was_clean: failure.level_past_position_0(&rest).is_none_or(|level| level <= clean),
        recovers: stats::mean(last_part)? <= clean,
    });
    Some(Explained::new(shape, rest))
}

/// The wrong sequences share one onset, unless most have their own and those lie far apart.
fn onsets(failure: &Failure) -> Option<Onsets> {
    let wrong = failure.wrong_sequences();
    let mut own = Onsets::new();
    for &points in &wrong {
        if let Some(onset) = onset_of(failure, &[points]) {
            own.insert(points[0].sequence, onset);
        }
    }
    let scatter = stats::deviation(own.values().map(|&onset| onset as f32));
    if 2 * own.len() > wrong.len() && scatter > Some(limits::ONSET_SCATTER) {
        return Some(own);
    }
    let shared = onset_of(failure, &wrong)?;
    Some(wrong.iter().map(|points| (points[0].sequence, shared)).collect())
}

/// The first position after a sharp step up in these sequences, taken together.
fn onset_of(failure: &Failure, sequences: &[&[Point]]) -> Option<u32> {
    let mut columns: BTreeMap<u32, Tally> = BTreeMap::new();
    for point in sequences.iter().copied().flatten() {
        // Position 0 is loud in correct runs.
        if !point.is_first {
            columns.entry(point.position).or_default().add(failure.log_ratio(point));
        }
    }
    let clean = CleanErrors {
        highest_mean: failure.summary().clean,
        deviation: failure.summary().deviation,
    };
    Some(find_step(columns, ColumnUnit::Position, clean)?.first)
}

fn sequences_reaching(failure: &Failure, position: u32) -> usize {
    let last_points = failure.sample.sequences().filter_map(<[Point]>::last);
    last_points.filter(|point| point.position >= position).count()
}

/// Whether every onset is where its sequence's generated tokens start.
fn is_at_generation(failure: &Failure, onsets: &Onsets) -> bool {
    for (&sequence, &onset) in onsets {
        match failure.selection.measurements.sequences[sequence as usize].generated_from {
            Some(start) if start.abs_diff(onset as usize) <= GENERATION_SLACK => {}
            _ => return false,
        }
    }
    true
}
