//! Single wrong positions between sound neighbours.

use std::collections::BTreeMap;

use super::case::{Case, Found};
use super::finding::{Isolated, Shape};
use super::landmarks::period;
use super::misplaced::{distance, position_at};
use crate::judge::{Point, Test};
use crate::limits::{self, NEIGHBOURS};
use crate::run::Basis;
use crate::stats;

/// Where the single positions are all that is wrong.
pub fn alone(case: &Case) -> Option<Found> {
    let standouts = standouts(case);
    let mut is_wrong = vec![false; standouts.len()];
    for &index in case.judgement.channels.iter().flat_map(|summary| &summary.spikes) {
        is_wrong[index] = standouts[index] > limits::STANDOUT.ln();
    }
    if case.judgement.has(Test::Column) {
        for index in loud_columns(case, &standouts) {
            is_wrong[index] = true;
        }
    }
    conclude(case, &is_wrong).filter(|found| !case.fails_with(&found.rest))
}

/// Where unrelated rows stand far out of another fault's error.
pub fn beside_another(case: &Case) -> Option<Found> {
    let least = limits::SPIKE_IN_BURSTY_NOISE
        .ln()
        .max(limits::STANDOUT_DEVIATIONS * case.summary().deviation);
    let is_wrong = |(point, standout): (&Point, f32)| {
        !point.is_first && standout > least && point.rms.error > limits::UNRELATED_ROW * point.scale
    };
    conclude(
        case,
        &case
            .points()
            .iter()
            .zip(standouts(case))
            .map(is_wrong)
            .collect::<Vec<_>>(),
    )
}

/// How far each point's log ratio lies above its neighbours on the louder side.
fn standouts(case: &Case) -> Vec<f32> {
    let level = |neighbours: &[f32]| stats::quantile(neighbours.iter().copied(), limits::NEIGHBOUR_QUANTILE);
    let mut standouts = Vec::new();
    for points in case.sample.sequences() {
        let log_ratios: Vec<f32> = points.iter().map(|point| case.log_ratio(point)).collect();
        for (index, log_ratio) in log_ratios.iter().enumerate() {
            let before = level(&log_ratios[index.saturating_sub(NEIGHBOURS)..index]);
            let after = level(&log_ratios[index + 1..log_ratios.len().min(index + 1 + NEIGHBOURS)]);
            standouts.push(stats::max(before.into_iter().chain(after)).map_or(0.0, |louder| log_ratio - louder));
        }
    }
    standouts
}

/// The indices of the points at positions that stand out over several sequences.
fn loud_columns(case: &Case, standouts: &[f32]) -> Vec<usize> {
    let mut columns: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (index, point) in case.points().iter().enumerate().filter(|(_, point)| !point.is_first) {
        columns.entry(point.position).or_default().push(index);
    }
    let stands_out = |column: &Vec<usize>| {
        column.len() > 1 && stats::mean(column.iter().map(|&index| standouts[index])) > Some(limits::CLEAR_STEP.ln())
    };
    columns.into_values().filter(stands_out).flatten().collect()
}

fn conclude(case: &Case, is_wrong: &[bool]) -> Option<Found> {
    let (mut wrong, mut rest) = (Vec::new(), Vec::new());
    for (point, &is_wrong) in case.points().iter().zip(is_wrong) {
        if is_wrong { wrong.push(point) } else { rest.push(*point) }
    }
    let ratio = stats::median(wrong.iter().map(|point| case.log_ratio(point).exp()))?;
    let mut positions: Vec<u32> = wrong.iter().map(|point| point.position).collect();
    positions.sort_unstable();
    positions.dedup();
    let period = period(&positions);
    let are_many =
        wrong.len() > is_wrong.len() / limits::ISOLATED_ONE_IN && positions.len() > limits::MOST_ISOLATED_PLACES;
    if are_many && period.is_none() {
        return None;
    }
    let is_stale = wrong.iter().all(|point| repeats_previous(case, point) == Some(true));
    let shape = Shape::Isolated(Isolated {
        positions,
        sequences: case.sequence_numbers(wrong),
        ratio,
        period,
        is_stale,
    });
    Some(Found {
        shape,
        rest,
        remaining: None,
    })
}

fn repeats_previous(case: &Case, point: &Point) -> Option<bool> {
    let basis = Some(case.selection.basis()).filter(|&basis| basis > Basis::ActualToken)?;
    let own = case.selection.position(point);
    let previous = position_at(case.selection.sequence(point), i64::from(point.position) - 1)?;
    let from_own = distance(&own.candidate, &own.reference, basis)?;
    Some(distance(&own.candidate, &previous.reference, basis)? < limits::ROW_MATCH * from_own)
}
