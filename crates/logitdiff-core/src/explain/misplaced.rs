//! Rows that are right, but belong to another position or another sequence. `matching` has the rule for a match.

use super::failure::{Explained, Failure};
use super::finding::{RowMatch, Shape, Shifted, Swapped};
use super::matching::{Match, best_match, shifts_within};
use super::row_distance::{distances, position_at};
use crate::judge::Point;
use crate::run::Basis;
use crate::{limits, stats};

/// Looking for a sequence among all others takes quadratic time. So the search gives up if none of the first few wrong
/// sequences is found, and otherwise stops after some more.
const FIRST_SEARCHED: usize = 16;
const MOST_SEARCHED: usize = 256;

/// One sequence's loud points, and where they belong: at a shift, or in the sequence with an index.
struct Misplaced<Place> {
    loud: Vec<Point>,
    found: Match<Place>,
}

pub fn shifted(failure: &Failure) -> Option<Explained> {
    let mut misplaced = Vec::new();
    for points in failure.sample.sequences() {
        misplaced.extend(find_shift(failure, points));
    }
    let longest = misplaced.iter().max_by_key(|sequence| sequence.loud.len())?;
    let shift = longest.found.place;
    let removal = remove(failure, &misplaced)?;
    let shape = Shape::Shifted(Shifted {
        shift,
        differs_between_sequences: misplaced.iter().any(|sequence| sequence.found.place != shift),
        rows: removal.rows,
    });
    Some(Explained::new(shape, removal.rest).leaving(removal.remaining))
}

fn find_shift(failure: &Failure, points: &[Point]) -> Option<Misplaced<i64>> {
    let loud = consecutive_loud_points(failure, points)?;
    if loud.len() < limits::FEWEST_MATCHED_ROWS {
        return None;
    }
    let selection = failure.selection;
    let distances_at = |point: &Point, shift: i64| {
        let other = position_at(selection.sequence(point), i64::from(point.position) + shift)?;
        distances(selection.position(point), other, selection.basis())
    };
    let fewest = fewest_matches(failure, &loud);
    let found = best_match(&loud, shifts_within(points.len()), fewest, distances_at)?;
    Some(Misplaced { loud, found })
}

pub fn swapped(failure: &Failure) -> Option<Explained> {
    let mut misplaced = Vec::new();
    let mut searched = 0;
    let mut first_unsearched = None;
    for points in failure.sample.sequences() {
        let Some(loud) = consecutive_loud_points(failure, points) else {
            continue;
        };
        if searched == FIRST_SEARCHED && misplaced.is_empty() {
            return None;
        }
        if searched == FIRST_SEARCHED + MOST_SEARCHED {
            first_unsearched = Some(loud[0].sequence);
            break;
        }
        misplaced.extend(find_source(failure, loud));
        searched += 1;
    }

    let mut removal = remove(failure, &misplaced)?;
    // The sequences that were not searched are probably swapped too, and must not be named as a second fault.
    if let Some(first_unsearched) = first_unsearched {
        removal.rest.retain(|point| point.sequence < first_unsearched);
    }
    let mut sources = Vec::new();
    for sequence in &misplaced {
        sources.push(failure.selection.sequence_number(sequence.found.place as u32));
    }
    let shape = Shape::Swapped(Swapped {
        sources,
        searched_all: first_unsearched.is_none(),
        rows: removal.rows,
    });
    Some(Explained::new(shape, removal.rest).leaving(removal.remaining))
}

/// The other sequence whose rows these points hold.
fn find_source(failure: &Failure, loud: Vec<Point>) -> Option<Misplaced<usize>> {
    let selection = failure.selection;
    let sequences = &selection.measurements.sequences;
    let own = loud[0].sequence as usize;
    let others = (0..own).chain(own + 1..sequences.len());
    let distances_in = |point: &Point, sequence: usize| {
        let other = sequences[sequence].positions.get(point.row as usize)?;
        distances(selection.position(point), other, selection.basis())
    };
    let found = best_match(&loud, others, fewest_matches(failure, &loud), distances_in)?;
    Some(Misplaced { loud, found })
}

/// The loud points of a sequence, unless they are few or scattered: single stale rows are no shift.
fn consecutive_loud_points(failure: &Failure, points: &[Point]) -> Option<Vec<Point>> {
    let loud = failure.loud_among(points);
    let adjacent_pairs = loud.windows(2).filter(|pair| pair[1].row == pair[0].row + 1).count();
    let are_enough = loud.len() >= points.len().min(limits::FEWEST_MATCHED_ROWS);
    let are_mostly_adjacent = 2 * (adjacent_pairs + 1) > loud.len();
    (are_enough && are_mostly_adjacent).then_some(loud)
}

/// One logprob matches by chance far more easily than a row does.
fn fewest_matches(failure: &Failure, loud: &[Point]) -> usize {
    match failure.selection.basis() {
        Basis::ActualToken => limits::FEWEST_MATCHED_LOGPROBS,
        _ => loud.len().min(limits::FEWEST_MATCHED_ROWS),
    }
}

struct Removal {
    rows: RowMatch,
    rest: Vec<Point>,
    /// The removed rows' distance from where they belong, over their noise.
    remaining: f32,
}

/// Takes out each misplaced sequence, from its first loud point on. None if there is none.
fn remove<Place>(failure: &Failure, misplaced: &[Misplaced<Place>]) -> Option<Removal> {
    let mut starts: Vec<&Point> = Vec::new();
    let (mut shares, mut befores, mut afters) = (Vec::new(), Vec::new(), Vec::new());
    for Misplaced { loud, found } in misplaced {
        starts.push(&loud[0]);
        shares.push(found.share);
        befores.push(found.medians.before);
        afters.push(found.medians.after);
    }
    let rows = RowMatch {
        share: stats::median(shares)?,
        before: stats::median(befores)?,
        after: stats::median(afters)?,
        first_position: starts.iter().map(|start| start.position).min(),
        sequences: failure.sequence_numbers(starts.iter().copied()),
    };

    let (mut removed_noise, mut rest) = (Vec::new(), Vec::new());
    for &point in failure.points() {
        match starts.binary_search_by_key(&point.sequence, |start| start.sequence) {
            Ok(index) if point.row >= starts[index].row => removed_noise.push(point.rms.noise),
            _ => rest.push(point),
        }
    }
    let remaining = rows.after / stats::median(removed_noise)?;
    Some(Removal { rows, rest, remaining })
}
