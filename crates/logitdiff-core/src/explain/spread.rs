//! Error that is spread over whole sequences: some of them, all of them, or all and growing.

use super::case::{Case, Found};
use super::finding::{Growth, Lengths, Shape, SomeSequences, Uniform};
use crate::judge::{Point, Test};
use crate::{limits, stats};

pub fn some_sequences(case: &Case) -> Option<Found> {
    let wrong = case.wrong_sequences();
    let is_wrong = |points: &[Point]| {
        wrong
            .binary_search_by_key(&points[0].sequence, |wrong| wrong[0].sequence)
            .is_ok()
    };
    let others: Vec<&[Point]> = case.sample.sequences().filter(|points| !is_wrong(points)).collect();
    let rest = others.concat();
    let clean_level = case.mean_log_ratio(rest.iter().filter(|point| !point.is_first));
    let clean_level = clean_level.filter(|&level| level <= case.summary().clean)?;

    // A short sequence may look clean only because an error that grows has had no time to.
    let last_clean_row = rest.iter().map(|point| point.row).max()?;
    let starts_wrong = |points: &[Point]| {
        let start = points
            .iter()
            .filter(|point| !point.is_first && point.row <= last_clean_row);
        let level = stats::median(start.take(limits::SHORTEST_STRETCH).map(|point| case.log_ratio(point)));
        level.is_some_and(|level| level > clean_level + limits::CLEAR_STEP.ln())
    };
    let wrong_from_the_start = wrong.iter().filter(|points| starts_wrong(points)).count();
    if (wrong_from_the_start as f32 / wrong.len() as f32) < limits::WRONG_FROM_THE_START {
        return None;
    }

    let points = || wrong.iter().copied().flatten();
    let shape = Shape::SomeSequences(SomeSequences {
        sequences: case.sequence_numbers(points()),
        of_sequences: wrong.len() + others.len(),
        ratio: case.mean_log_ratio(points())?.exp(),
        first_position: points().map(|point| point.position).min(),
        lengths: lengths(&wrong, &others),
    });
    Some(Found {
        shape,
        rest,
        remaining: None,
    })
}

fn lengths(wrong: &[&[Point]], clean: &[&[Point]]) -> Lengths {
    let ends = |sequences: &[&[Point]]| -> Vec<u32> {
        sequences
            .iter()
            .filter_map(|points| Some(points.last()?.position))
            .collect()
    };
    let (wrong, clean) = (ends(wrong), ends(clean));
    if wrong.iter().max() < clean.iter().min() {
        Lengths::Shorter
    } else if wrong.iter().min() > clean.iter().max() {
        Lengths::Longer
    } else {
        Lengths::Mixed
    }
}

pub fn growth(case: &Case) -> Option<Found> {
    let points = || case.sample.later_points();
    let position_at = |share| Some(stats::quantile(points().map(|point| point.position as f32), share)? as u32);
    let (early_end, late_start) = (
        position_at(limits::EARLY_QUANTILE)?,
        position_at(limits::LATE_QUANTILE)?,
    );
    let early_points = || points().filter(|point| point.position <= early_end);
    let early = case.mean_log_ratio(early_points())?;
    let late = case.mean_log_ratio(points().filter(|point| point.position > late_start))?;

    let averaging = (limits::CORRELATED_POSITIONS / early_points().count() as f32).sqrt();
    let by_chance = limits::MARGINS.doubt * case.summary().deviation * averaging;
    let grows = late - early > by_chance.max(limits::LEAST_GROWTH.ln()) || case.judgement.has(Test::Trend);
    let starts_clean = starts_clean(case);
    if !grows || starts_clean == Some(false) {
        return None;
    }
    let starts_clean = starts_clean.is_some();
    let shape = Shape::Growth(Growth {
        early_end,
        early_ratio: early.exp(),
        late_start,
        late_ratio: late.exp(),
        starts_clean,
    });
    Some(Found {
        shape,
        rest: Vec::new(),
        remaining: None,
    })
}

/// The last resort, which holds for any failure.
pub fn uniform(case: &Case) -> Option<Found> {
    let evidence = *case.judgement.failures().min_by_key(|evidence| match evidence.test {
        Test::Size => 0,
        Test::Slope | Test::Offset | Test::Skew => 2,
        _ => 1,
    })?;
    let summary = case.summary();
    let is_clearly_loud = summary.ratio > limits::CLEAR_STEP * summary.clean.exp();
    let spares_first_position = is_clearly_loud && starts_clean(case) == Some(true);
    let shape = Shape::Uniform(Uniform {
        ratio: summary.ratio,
        evidence,
        spares_first_position,
    });
    Some(Found {
        shape,
        rest: Vec::new(),
        remaining: None,
    })
}

/// Whether position 0 is clean, if it was compared.
fn starts_clean(case: &Case) -> Option<bool> {
    let summary = case.summary();
    let first = case.mean_log_ratio(case.sample.first_points())?;
    // Without a baseline, a correct position 0 may be louder than the floor says.
    let needs_room = !case.sample.allowance.measured && first <= summary.ratio.ln();
    let room = if needs_room {
        limits::OWN_FIRST_POSITION_ROOM.ln()
    } else {
        0.0
    };
    Some(first <= summary.clean + summary.deviation + room)
}
