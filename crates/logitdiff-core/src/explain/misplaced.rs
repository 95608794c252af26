//! Rows that are right, but belong to another position or another sequence.

use super::case::{Case, Found, sampled};
use super::finding::{RowMatch, Shape, Shifted, Swapped};
use crate::judge::Point;
use crate::measure::kernel::Entry;
use crate::measure::{MeasuredSequence, Position, RowFigures};
use crate::run::{Basis, is_number};
use crate::{limits, stats};

/// Each possible place is tried on so many rows, and only the best one on all of them.
const SAMPLED_ROWS: usize = 12;
/// The search for a sequence's double is quadratic, so it gives up if the first few wrong ones have none, and stops
/// after some more.
const FIRST_SEARCHED: usize = 16;
const MOST_SEARCHED: usize = 256;

/// A sequence's loud points, and where they belong.
struct Misplaced<Home> {
    loud: Vec<Point>,
    home: Home,
    fit: Fit,
}

/// The share of the rows that match elsewhere, and their median distance from their own rows and from those.
struct Fit {
    share: f32,
    before: f32,
    after: f32,
}

pub fn shifted(case: &Case) -> Option<Found> {
    let find_shift = |points: &[Point]| {
        let loud = loud_run(case, points).filter(|loud| loud.len() >= limits::FEWEST_MATCHED_ROWS)?;
        let sequence = case.selection.sequence(&loud[0]);
        let longest = limits::LONGEST_SHIFT.min(points.len() as i64 / 2);
        let shifts = (1..=longest).flat_map(|size| [size, -size]);
        find_home(case, loud, shifts, |point, shift| {
            position_at(sequence, i64::from(point.position) + shift)
        })
    };
    let misplaced: Vec<Misplaced<i64>> = case.sample.sequences().filter_map(find_shift).collect();
    let shift = misplaced.iter().max_by_key(|sequence| sequence.loud.len())?.home;
    let differs_between_sequences = misplaced.iter().any(|sequence| sequence.home != shift);
    conclude(case, &misplaced, |rows| {
        Shape::Shifted(Shifted {
            shift,
            differs_between_sequences,
            rows,
        })
    })
}

pub fn swapped(case: &Case) -> Option<Found> {
    let sequences = &case.selection.measurements.sequences;
    let find_source = |loud: Vec<Point>| {
        let own = loud[0].sequence as usize;
        let others = (0..sequences.len()).filter(|&other| other != own);
        find_home(case, loud, others, |point, other| {
            sequences[other].positions.get(point.row as usize)
        })
    };
    let mut wrong = case.sample.sequences().filter_map(|points| loud_run(case, points));
    let mut misplaced: Vec<Misplaced<usize>> = wrong.by_ref().take(FIRST_SEARCHED).filter_map(find_source).collect();
    if misplaced.is_empty() {
        return None;
    }
    misplaced.extend(wrong.by_ref().take(MOST_SEARCHED).filter_map(find_source));
    let unsearched = wrong.next().map(|loud| loud[0].sequence);

    let sources = misplaced
        .iter()
        .map(|sequence| sequences[sequence.home].index)
        .collect();
    let searched_all = unsearched.is_none();
    let mut found = conclude(case, &misplaced, |rows| {
        Shape::Swapped(Swapped {
            sources,
            searched_all,
            rows,
        })
    })?;
    found
        .rest
        .retain(|point| unsearched.is_none_or(|unsearched| point.sequence < unsearched));
    Some(found)
}

/// The loud points of a sequence, unless they are scattered: single stale rows are no shift.
fn loud_run(case: &Case, points: &[Point]) -> Option<Vec<Point>> {
    let loud: Vec<Point> = points.iter().filter(|point| case.is_loud(point)).copied().collect();
    let adjacent = loud.windows(2).filter(|pair| pair[1].row == pair[0].row + 1).count();
    (loud.len() >= points.len().min(limits::FEWEST_MATCHED_ROWS) && 2 * (adjacent + 1) > loud.len()).then_some(loud)
}

/// The home in which the points match best. `row_at` gives the reference's row for a point in a home.
fn find_home<'a, Home: Copy>(
    case: &Case,
    loud: Vec<Point>,
    homes: impl Iterator<Item = Home>,
    row_at: impl Fn(&Point, Home) -> Option<&'a Position>,
) -> Option<Misplaced<Home>> {
    let tried = homes.filter_map(|home| {
        Some((
            home,
            fit(case, sampled(&loud, SAMPLED_ROWS), |point| row_at(point, home))?,
        ))
    });
    let (home, _) = tried.min_by(|(_, a), (_, b)| a.after.total_cmp(&b.after))?;
    let fit = fit(case, loud.iter(), |point| row_at(point, home))?;
    Some(Misplaced { loud, home, fit })
}

fn fit<'a, 'b>(
    case: &Case,
    points: impl Iterator<Item = &'a Point> + Clone,
    other_row: impl Fn(&Point) -> Option<&'b Position>,
) -> Option<Fit> {
    let basis = case.selection.basis();
    let (mut befores, mut afters, mut matched) = (Vec::new(), Vec::new(), 0);
    for point in points.clone() {
        let own = case.selection.position(point);
        let before = distance(&own.candidate, &own.reference, basis);
        let after = other_row(point).and_then(|other| distance(&own.candidate, &other.reference, basis));
        if let Some((before, after)) = before.zip(after) {
            befores.push(before);
            afters.push(after);
            matched += usize::from(after < limits::ROW_MATCH * before);
        }
    }
    let fewest = match basis {
        Basis::ActualToken => limits::FEWEST_MATCHED_LOGPROBS,
        _ => points.count().min(limits::FEWEST_MATCHED_ROWS),
    };
    let share = matched as f32 / befores.len().max(1) as f32;
    if matched < fewest || share < limits::MATCHED_ROWS {
        return None;
    }
    Some(Fit {
        share,
        before: stats::median(befores)?,
        after: stats::median(afters)?,
    })
}

/// Takes each misplaced sequence out of the case, from its first loud point on.
fn conclude<Home>(case: &Case, misplaced: &[Misplaced<Home>], shape: impl FnOnce(RowMatch) -> Shape) -> Option<Found> {
    let median = |figure: fn(&Fit) -> f32| stats::median(misplaced.iter().map(|sequence| figure(&sequence.fit)));
    let starts = || misplaced.iter().map(|sequence| &sequence.loud[0]);
    let rows = RowMatch {
        share: median(|fit| fit.share)?,
        before: median(|fit| fit.before)?,
        after: median(|fit| fit.after)?,
        first_position: starts().map(|point| point.position).min(),
        sequences: case.sequence_numbers(starts()),
    };
    let (explained, rest): (Vec<Point>, Vec<Point>) = case.points().iter().partition(|point| {
        let index = misplaced.binary_search_by_key(&point.sequence, |sequence| sequence.loud[0].sequence);
        index.is_ok_and(|index| point.row >= misplaced[index].loud[0].row)
    });
    let remaining = rows.after / stats::median(explained.iter().map(|point| point.rms.noise))?;
    Some(Found {
        shape: shape(rows),
        rest,
        remaining: Some(remaining),
    })
}

/// How far a candidate's row is from some row of the reference, by the few values that were kept of each.
pub fn distance(candidate: &RowFigures, reference: &RowFigures, basis: Basis) -> Option<f32> {
    if basis == Basis::ActualToken {
        return Some((candidate.actual? - reference.actual?).abs());
    }
    let probes = candidate
        .at_fixed_ids
        .iter()
        .zip(&reference.at_fixed_ids)
        .filter(|(a, b)| is_number(**a) && is_number(**b));
    let at_probes = stats::deviation(probes.map(|(a, b)| a - b)).unwrap_or(0.0);
    Some(
        distance_of_top(candidate, reference)?
            .max(distance_of_top(reference, candidate)?)
            .max(at_probes),
    )
}

/// Over `own`'s top tokens. One that `other` does not list is at least as far off as `other`'s last.
fn distance_of_top(own: &RowFigures, other: &RowFigures) -> Option<f32> {
    let logprob = |side: &RowFigures, entry: &Entry| entry.value - side.log_sum;
    let last = logprob(other, other.top().last()?);
    stats::rms(
        own.top()
            .iter()
            .map(|entry| match other.top().iter().find(|theirs| theirs.id == entry.id) {
                Some(theirs) => logprob(own, entry) - logprob(other, theirs),
                None => (logprob(own, entry) - last).max(0.0),
            }),
    )
}

pub fn position_at(sequence: &MeasuredSequence, index: i64) -> Option<&Position> {
    let row = sequence
        .positions
        .binary_search_by_key(&index, |position| position.index.into())
        .ok()?;
    Some(&sequence.positions[row])
}
