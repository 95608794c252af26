//! Rows that are right, but belong to another position or another sequence.

use super::{Case, Explanation, sampled};
use crate::judge::Point;
use crate::limits::{LONGEST_SHIFT, MATCHED_ROWS, ROW_MATCH};
use crate::measure::kernel::{Entry, is_number};
use crate::measure::{MeasuredSequence, Position, Side};
use crate::report::body::{Finding, Pattern};
use crate::run::Basis;
use crate::stats;
use crate::wording::{count, listed, number, percent};

const SAMPLED_ROWS: usize = 12;
/// The search for a sequence's double is quadratic, so it gives up if the first few wrong ones have none, and stops
/// after some more.
const FIRST_SEARCHED: usize = 16;
const MOST_SEARCHED: usize = 256;

/// How far a candidate's row is from some row of the reference, by the few values that were kept of each.
pub fn distance(candidate: &Side, reference: &Side, basis: Basis) -> Option<f32> {
    if basis == Basis::ActualToken {
        return Some((candidate.actual? - reference.actual?).abs());
    }
    let logprob = |side: &Side, entry: &Entry| entry.value - side.log_sum;
    let one_way = |own: &Side, other: &Side| {
        let last = logprob(other, other.top().last()?);
        stats::rms(own.top().iter().map(|entry| match other.top().iter().find(|theirs| theirs.id == entry.id) {
            Some(theirs) => logprob(own, entry) - logprob(other, theirs),
            None => (logprob(own, entry) - last).max(0.0),
        }))
    };
    let probes = candidate.probes.iter().zip(&reference.probes).filter(|(a, b)| is_number(**a) && is_number(**b));
    let elsewhere = stats::deviation(probes.map(|(a, b)| a - b)).unwrap_or(0.0);
    Some(one_way(candidate, reference)?.max(one_way(reference, candidate)?).max(elsewhere))
}

pub fn position_at(sequence: &MeasuredSequence, index: i64) -> Option<&Position> {
    let row = sequence.positions.binary_search_by_key(&index, |position| position.index.into()).ok()?;
    Some(&sequence.positions[row])
}

/// How well the candidate's rows match other rows of the reference.
struct Match {
    share: f32,
    before: f32,
    after: f32,
}

fn matching<'a>(
    case: &Case,
    points: impl Iterator<Item = &'a Point>,
    other: impl Fn(&Point) -> Option<&'a Position>,
) -> Option<Match> {
    let basis = case.judged.basis();
    let distances = |point: &Point| {
        let own = case.judged.position(point);
        Some((
            distance(&own.candidate, &own.reference, basis)?,
            distance(&own.candidate, &other(point)?.reference, basis)?,
        ))
    };
    let (tried, pairs): (Vec<_>, Vec<_>) = points.map(|point| ((), distances(point))).unzip();
    let pairs: Vec<(f32, f32)> = pairs.into_iter().flatten().collect();
    let matched = pairs.iter().filter(|(before, after)| *after < ROW_MATCH * before).count();
    // One logprob can match by chance, so more of them must.
    let fewest = if basis == Basis::ActualToken { 6 } else { tried.len().min(3) };
    let share = matched as f32 / pairs.len().max(1) as f32;
    (matched >= fewest && share >= MATCHED_ROWS).then_some(())?;
    Some(Match {
        share,
        before: stats::median(pairs.iter().map(|pair| pair.0))?,
        after: stats::median(pairs.iter().map(|pair| pair.1))?,
    })
}

/// The loud points of a sequence, unless they are scattered: single stale rows are no shift.
fn loud_run(case: &Case, points: &[Point]) -> Option<Vec<Point>> {
    let loud: Vec<Point> = points.iter().filter(|point| case.is_loud(point)).copied().collect();
    let adjacent = loud.windows(2).filter(|pair| pair[1].row == pair[0].row + 1).count();
    (loud.len() >= points.len().min(3) && 2 * (adjacent + 1) > loud.len()).then_some(loud)
}

/// A sequence's loud points, where they belong, and how well they match there.
type Found<T> = (Vec<Point>, T, Match);

fn best<T>(matches: impl Iterator<Item = (T, Option<Match>)>) -> Option<T> {
    let found = matches.filter_map(|(choice, found)| Some((choice, found?)));
    found.min_by(|(_, a), (_, b)| a.after.total_cmp(&b.after)).map(|(choice, _)| choice)
}

pub fn shifted(case: &Case) -> Option<Explanation> {
    let find = |points: &[Point]| -> Option<Found<i64>> {
        let loud = loud_run(case, points).filter(|loud| loud.len() >= 3)?;
        let sequence = case.judged.sequence(&loud[0]);
        let moved = |shift: i64| move |point: &Point| position_at(sequence, i64::from(point.position) + shift);
        let reach = (LONGEST_SHIFT as i64).min(points.len() as i64 / 2);
        let shifts = (1..=reach).flat_map(|size| [size, -size]);
        let shift = best(shifts.map(|shift| (shift, matching(case, sampled(&loud, SAMPLED_ROWS), moved(shift)))))?;
        let found = matching(case, loud.iter(), moved(shift))?;
        Some((loud, shift, found))
    };
    let found: Vec<Found<i64>> = case.sequences().filter_map(find).collect();
    let &(_, shift, _) = found.iter().max_by_key(|(loud, ..)| loud.len())?;
    let direction = if shift > 0 { "early" } else { "late" };
    let varies =
        if found.iter().any(|(_, other, _)| *other != shift) { " The shift differs between sequences." } else { "" };
    let finding = Finding {
        shift: Some(shift),
        ..Finding::new(
            Pattern::Shifted,
            format!("rows come {} {direction}", count(shift.unsigned_abs() as usize, "position")),
            format!("The candidate's row t is the reference's row t{shift:+}.{varies}"),
            "logits paired with labels, a BOS or padding on one side, or a buffer read a step late",
        )
    };
    explanation(case, finding, &found)
}

pub fn swapped(case: &Case) -> Option<Explanation> {
    let sequences = &case.judged.measurements.sequences;
    let find = |loud: Vec<Point>| -> Option<Found<usize>> {
        let same_row = |other: usize| move |point: &Point| sequences[other].positions.get(point.row as usize);
        let others = (0..sequences.len()).filter(|&other| other != loud[0].sequence as usize);
        let other = best(others.map(|other| (other, matching(case, sampled(&loud, SAMPLED_ROWS), same_row(other)))))?;
        let found = matching(case, loud.iter(), same_row(other))?;
        Some((loud, sequences[other].index, found))
    };
    let mut wrong = case.sequences().filter_map(|points| loud_run(case, points));
    let mut found: Vec<Found<usize>> = wrong.by_ref().take(FIRST_SEARCHED).filter_map(find).collect();
    found.first()?;
    found.extend(wrong.by_ref().take(MOST_SEARCHED).filter_map(find));
    let pairs: Vec<String> =
        found.iter().map(|(loud, other, _)| format!("{} for {other}", case.judged.sequence(&loud[0]).index)).collect();
    let (loud, other, _) = found.first()?;
    let finding = Finding::new(
        Pattern::SequencesSwapped,
        format!("sequence {} holds the logits of sequence {other}", case.judged.sequence(&loud[0]).index),
        format!("The candidate's sequences match other sequences of the reference: {}.", listed("pair", &pairs)),
        "the order of requests after batching or sorting, or an offset into the batch",
    );
    let mut explanation = explanation(case, finding, &found)?;
    if let Some(unsearched) = wrong.next() {
        explanation.finding.evidence += " Later sequences were not searched.";
        explanation.rest.retain(|point| point.sequence < unsearched[0].sequence);
    }
    Some(explanation)
}

fn explanation<T>(case: &Case, mut finding: Finding, found: &[Found<T>]) -> Option<Explanation> {
    let median = |figure: fn(&Match) -> f32| stats::median(found.iter().map(|(.., found)| figure(found)));
    let (before, after) = (median(|found| found.before)?, median(|found| found.after)?);
    let starts = || found.iter().map(|(loud, ..)| &loud[0]);
    finding.evidence += &format!(
        " That fits {} of the wrong rows, and takes their error from {} to {}.",
        percent(median(|found| found.share)?),
        number(before),
        number(after)
    );
    finding.first_position = starts().map(|point| point.position).min();
    finding.sequences = case.sequence_numbers(starts());
    let is_explained = |point: &&Point| {
        let sequence = found.binary_search_by_key(&point.sequence, |(loud, ..)| loud[0].sequence);
        sequence.is_ok_and(|index| point.row >= found[index].0[0].row)
    };
    let noise = stats::median(case.points().iter().filter(is_explained).map(|point| point.error.noise))?;
    let rest = case.points().iter().filter(|point| !is_explained(point)).copied().collect();
    Some(Explanation { finding, rest, remaining: Some(after / noise) })
}
