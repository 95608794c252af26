//! Single wrong positions between sound neighbours, as at the edge of a chunk or in one stale slot of a cache.
//!
//! ```text
//! prominence = a point's log ratio - max(level of the 5 points before it, level of the 5 points after it)
//! ```
//!
//! The level of some neighbours is their 0.4 quantile, so that a second wrong one among them does not raise it. Taking
//! the louder side keeps the first point of an onset from counting. For example, a ratio of 20 between neighbours at
//! ratios of 1 and 2 has a prominence of ln 10, which is over the ln 3 that is needed.

use std::collections::BTreeMap;

use super::failure::{Explained, Failure};
use super::finding::{Isolated, Shape};
use super::landmarks::period;
use super::matching::Distances;
use super::row_distance::{distances, position_at};
use crate::judge::{Point, Test};
use crate::limits::{self, NEIGHBOURS};
use crate::run::Basis;
use crate::stats;

/// Where the single positions are all that is wrong.
pub fn alone(failure: &Failure) -> Option<Explained> {
    let prominences = prominences(failure);
    let mut is_wrong = vec![false; prominences.len()];
    for channel in &failure.judgement.channels {
        for &index in &channel.spikes {
            is_wrong[index] = prominences[index] > limits::STANDOUT.ln();
        }
    }
    if failure.judgement.has(Test::Column) {
        for index in prominent_columns(failure, &prominences) {
            is_wrong[index] = true;
        }
    }
    let explained = describe(failure, &is_wrong)?;
    if failure.fails_with(&explained.rest) {
        return None;
    }
    Some(explained)
}

/// Where unrelated rows stand far out of another fault's error.
pub fn beside_another(failure: &Failure) -> Option<Explained> {
    let by_chance = limits::STANDOUT_DEVIATIONS * failure.summary().deviation;
    let least_prominence = by_chance.max(limits::SPIKE_IN_BURSTY_NOISE.ln());
    let mut is_wrong = Vec::new();
    for (point, prominence) in failure.points().iter().zip(prominences(failure)) {
        let is_unrelated = point.rms.error > limits::UNRELATED_ROW * point.scale;
        is_wrong.push(!point.is_first && prominence > least_prominence && is_unrelated);
    }
    describe(failure, &is_wrong)
}

/// One for each point. A point without neighbours has 0.
fn prominences(failure: &Failure) -> Vec<f32> {
    let mut prominences = Vec::new();
    for points in failure.sample.sequences() {
        let log_ratios: Vec<f32> = points.iter().map(|point| failure.log_ratio(point)).collect();
        for (index, log_ratio) in log_ratios.iter().enumerate() {
            let before = level_of(&log_ratios[index.saturating_sub(NEIGHBOURS)..index]);
            let after = level_of(&log_ratios[index + 1..log_ratios.len().min(index + 1 + NEIGHBOURS)]);
            prominences.push(match stats::max(before.into_iter().chain(after)) {
                Some(louder_side) => log_ratio - louder_side,
                None => 0.0,
            });
        }
    }
    prominences
}

fn level_of(neighbours: &[f32]) -> Option<f32> {
    stats::quantile(neighbours.iter().copied(), limits::NEIGHBOUR_QUANTILE)
}

/// The indices of the points at positions that are prominent on average over several sequences.
fn prominent_columns(failure: &Failure, prominences: &[f32]) -> Vec<usize> {
    let mut columns: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (index, point) in failure.points().iter().enumerate() {
        if !point.is_first {
            columns.entry(point.position).or_default().push(index);
        }
    }
    let mut prominent = Vec::new();
    for column in columns.into_values() {
        let mean = stats::mean(column.iter().map(|&index| prominences[index]));
        if column.len() > 1 && mean > Some(limits::CLEAR_STEP.ln()) {
            prominent.extend(column);
        }
    }
    prominent
}

/// None where no point is wrong, or where so many are that they are not isolated.
fn describe(failure: &Failure, is_wrong: &[bool]) -> Option<Explained> {
    let (mut wrong, mut rest) = (Vec::new(), Vec::new());
    let (mut positions, mut ratios) = (Vec::new(), Vec::new());
    for (point, &is_wrong) in failure.points().iter().zip(is_wrong) {
        if is_wrong {
            wrong.push(point);
            positions.push(point.position);
            ratios.push(failure.log_ratio(point).exp());
        } else {
            rest.push(*point);
        }
    }
    let ratio = stats::median(ratios)?;
    positions.sort_unstable();
    positions.dedup();
    let period = period(&positions);
    let are_many =
        wrong.len() > is_wrong.len() / limits::ISOLATED_ONE_IN && positions.len() > limits::MOST_ISOLATED_PLACES;
    if are_many && period.is_none() {
        return None;
    }
    let shape = Shape::Isolated(Isolated {
        is_stale: wrong.iter().all(|point| repeats_previous_row(failure, point)),
        positions,
        sequences: failure.sequence_numbers(wrong),
        ratio,
        period,
    });
    Some(Explained::new(shape, rest))
}

fn repeats_previous_row(failure: &Failure, point: &Point) -> bool {
    let selection = failure.selection;
    // One logprob may equal the previous one by chance.
    if selection.basis() == Basis::ActualToken {
        return false;
    }
    let Some(previous) = position_at(selection.sequence(point), i64::from(point.position) - 1) else {
        return false;
    };
    distances(selection.position(point), previous, selection.basis()).is_some_and(Distances::is_match)
}
