//! A step: clean up to a position, wrong from it on.

use std::collections::BTreeMap;

use super::case::{Case, Found};
use super::finding::{Onset, Shape};
use crate::judge::{ChannelSummary, Point};
use crate::limits::{self, EARLY_ONSET, ONSET_WIDTH};
use crate::stats::{self, Tally};

/// Engines differ by a position or two in which row is the first of the decode path.
const GENERATION_SLACK: usize = 2;
/// An error has faded if the last of so many parts of it is clean.
const PARTS: u32 = 8;

pub fn find(case: &Case) -> Option<Found> {
    let onsets = onsets(case)?;
    let (after, rest): (Vec<Point>, Vec<Point>) = case.points().iter().partition(|point| {
        onsets
            .get(&point.sequence)
            .is_some_and(|&onset| point.position >= onset)
    });
    let (first, last) = (*onsets.values().min()?, *onsets.values().max()?);
    let clean = case.summary().clean;

    let ratios = after.iter().map(|point| case.log_ratio(point).exp());
    let end = after.iter().map(|point| point.position).max()?;
    let last_part = after
        .iter()
        .filter(|point| point.position >= end - (end - first) / PARTS);
    let is_at_generation = onsets.iter().all(|(&sequence, &onset)| {
        let generated_from = case.selection.measurements.sequences[sequence as usize].generated_from;
        generated_from.is_some_and(|from| from.abs_diff(onset as usize) <= GENERATION_SLACK)
    });
    let shape = Shape::Onset(Onset {
        first,
        last,
        ratio: stats::median(ratios.filter(|ratio| ratio.ln() > clean))?,
        sequences: case.sequence_numbers(&after),
        reaching: case
            .sample
            .sequences()
            .filter(|points| points.last().is_some_and(|point| point.position >= first))
            .count(),
        is_at_generation,
        was_clean: case
            .mean_log_ratio(rest.iter().filter(|point| !point.is_first))
            .is_none_or(|mean| mean <= clean),
        recovers: case.mean_log_ratio(last_part)? <= clean,
    });
    Some(Found {
        shape,
        rest,
        remaining: None,
    })
}

/// The first wrong position of each wrong sequence: one that all share, unless their own lie far apart.
fn onsets(case: &Case) -> Option<BTreeMap<u32, u32>> {
    let wrong = case.wrong_sequences();
    let own: BTreeMap<u32, u32> = wrong
        .iter()
        .filter_map(|points| Some((points[0].sequence, step(case, &[points])?)))
        .collect();
    let scatter = stats::deviation(own.values().map(|&onset| onset as f32));
    if 2 * own.len() > wrong.len() && scatter > Some(limits::ONSET_SCATTER) {
        return Some(own);
    }
    let shared = step(case, &wrong)?;
    Some(wrong.iter().map(|points| (points[0].sequence, shared)).collect())
}

/// The first position after a sharp step up in these sequences, taken together.
fn step(case: &Case, sequences: &[&[Point]]) -> Option<u32> {
    let mut by_position: BTreeMap<u32, Tally> = BTreeMap::new();
    for point in sequences.iter().copied().flatten().filter(|point| !point.is_first) {
        by_position
            .entry(point.position)
            .or_default()
            .add(case.log_ratio(point));
    }
    let (positions, columns): (Vec<u32>, Vec<Tally>) = by_position.into_iter().unzip();
    let summary = case.summary();

    let rough = stats::best_split(&columns)?.index;
    let level_before = Tally::of(&columns[..rough]).mean();
    let rise = Tally::of(&columns[rough..]).mean() - level_before;
    // The error often starts faintly, so look for where it first leaves the level before.
    let threshold = level_before + (limits::ONSET_DEVIATIONS * summary.deviation).min(rise / 2.0);
    let split = start_above(&columns[..columns.len().min(rough + ONSET_WIDTH)], threshold)?;

    let step = Step {
        before: &columns[..split],
        after: &columns[split..],
    };
    (step.is_sharp(summary, rise) && step.is_beyond_chance(summary)).then_some(positions[split])
}

/// The index, past 0, from which the columns to the end lie furthest above `threshold` in sum.
fn start_above(columns: &[Tally], threshold: f32) -> Option<usize> {
    let mut sum = 0.0;
    let sums = (1..columns.len()).rev().map(|index| {
        sum += columns[index].sum as f32 - threshold * columns[index].count as f32;
        (index, sum)
    });
    sums.max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(index, _)| index)
}

struct Step<'a> {
    before: &'a [Tally],
    after: &'a [Tally],
}

impl Step<'_> {
    /// The columns just before it and just after.
    fn sides(&self, width: usize) -> (Tally, Tally) {
        let before = &self.before[self.before.len().saturating_sub(width)..];
        (Tally::of(before), Tally::of(&self.after[..self.after.len().min(width)]))
    }

    fn height(&self, width: usize) -> f32 {
        let (before, after) = self.sides(width);
        after.mean() - before.mean()
    }

    /// `rise` is from the whole start to the whole end.
    fn is_sharp(&self, summary: &ChannelSummary, rise: f32) -> bool {
        let clear = limits::CLEAR_STEP.ln();
        let was_clean = Tally::of(self.before).mean() <= summary.clean;
        if self.before.len() < EARLY_ONSET {
            let width = ONSET_WIDTH / 2;
            was_clean && self.before.len() >= width && self.height(width) > 2.0 * clear
        } else if was_clean {
            let is_faint_step =
                rise > limits::FAINTEST_ONSET.ln() && self.height(2 * ONSET_WIDTH) > limits::FAINT_ONSET_SHARE * rise;
            self.height(ONSET_WIDTH) > clear || is_faint_step
        } else {
            self.height(ONSET_WIDTH) > 2.0 * clear
        }
    }

    fn is_beyond_chance(&self, summary: &ChannelSummary) -> bool {
        let (before, after) = self.sides(EARLY_ONSET);
        let averaging = ((before.count as f32).recip() + (after.count as f32).recip()).sqrt();
        self.height(EARLY_ONSET) > limits::ONSET_MARGIN * summary.deviation * averaging
    }
}
