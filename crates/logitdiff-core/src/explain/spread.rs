//! Error that is spread over whole sequences: some of them, all of them and growing, or all of them alike.

use super::failure::{Explained, Failure};
use super::finding::{Growth, Lengths, Shape, SomeSequences, Uniform};
use crate::judge::{Evidence, Point, Test};
use crate::{limits, stats};

/// Some sequences are wrong from their start and the others are clean, as with padding that is attended to.
pub fn some_sequences(failure: &Failure) -> Option<Explained> {
    let wrong = failure.wrong_sequences();
    let wrong_indices: Vec<u32> = wrong.iter().map(|points| points[0].sequence).collect();
    let mut clean = Vec::new();
    for points in failure.sample.sequences() {
        if wrong_indices.binary_search(&points[0].sequence).is_err() {
            clean.push(points);
        }
    }
    let rest = clean.concat();
    let clean_level = failure.level_past_position_0(&rest)?;
    if clean_level > failure.summary().clean {
        return None;
    }

    // A short sequence may look clean only because a growing error has had no time to grow. So the wrong sequences must
    // be wrong already at rows that the clean ones reach.
    let last_clean_row = rest.iter().map(|point| point.row).max()?;
    let mut wrong_from_the_start = 0;
    for points in &wrong {
        if starting_level(failure, points, last_clean_row) > Some(clean_level + limits::CLEAR_STEP.ln()) {
            wrong_from_the_start += 1;
        }
    }
    if (wrong_from_the_start as f32 / wrong.len() as f32) < limits::WRONG_FROM_THE_START {
        return None;
    }

    let wrong_points = wrong.concat();
    let shape = Shape::SomeSequences(SomeSequences {
        sequences: failure.sequence_numbers(&wrong_points),
        of_sequences: wrong.len() + clean.len(),
        ratio: failure.mean_log_ratio(&wrong_points)?.exp(),
        first_position: wrong_points.iter().map(|point| point.position).min(),
        lengths: compare_lengths(&wrong, &clean),
    });
    Some(Explained::new(shape, rest))
}

/// The median log ratio of a sequence's first few points after position 0, up to `last_row`.
fn starting_level(failure: &Failure, points: &[Point], last_row: u32) -> Option<f32> {
    let start = points.iter().filter(|point| !point.is_first && point.row <= last_row);
    stats::median(
        start
            .take(limits::SHORTEST_STRETCH)
            .map(|point| failure.log_ratio(point)),
    )
}

fn compare_lengths(wrong: &[&[Point]], clean: &[&[Point]]) -> Lengths {
    let (wrong, clean) = (last_positions(wrong), last_positions(clean));
    if wrong.iter().max() < clean.iter().min() {
        Lengths::Shorter
    } else if wrong.iter().min() > clean.iter().max() {
        Lengths::Longer
    } else {
        Lengths::Mixed
    }
}

fn last_positions(sequences: &[&[Point]]) -> Vec<u32> {
    let last_points = sequences.iter().copied().filter_map(<[Point]>::last);
    last_points.map(|point| point.position).collect()
}

/// Position 0 is clean, and the late positions are louder than the early ones, as with a wrong RoPE.
pub fn growth(failure: &Failure) -> Option<Explained> {
    let positions = failure.sample.later_points().map(|point| point.position as f32);
    let early_end = stats::quantile(positions.clone(), limits::EARLY_QUANTILE)? as u32;
    let late_start = stats::quantile(positions, limits::LATE_QUANTILE)? as u32;
    let (mut early_points, mut late_points) = (Vec::new(), Vec::new());
    for point in failure.sample.later_points() {
        if point.position <= early_end {
            early_points.push(point);
        } else if point.position > late_start {
            late_points.push(point);
        }
    }
    let independent_points = early_points.len() as f32 / limits::CORRELATED_POSITIONS;
    let early = failure.mean_log_ratio(early_points)?;
    let late = failure.mean_log_ratio(late_points)?;

    let by_chance = limits::MARGINS.doubt * failure.summary().deviation / independent_points.sqrt();
    let grows = late - early > by_chance.max(limits::LEAST_GROWTH.ln()) || failure.judgement.has(Test::Trend);
    let position_0_is_clean = position_0_is_clean(failure);
    if !grows || position_0_is_clean == Some(false) {
        return None;
    }
    let shape = Shape::Growth(Growth {
        early_end,
        early_ratio: early.exp(),
        late_start,
        late_ratio: late.exp(),
        starts_clean: position_0_is_clean == Some(true),
    });
    Some(Explained::new(shape, Vec::new()))
}

/// The last resort, which holds for any failure.
pub fn uniform(failure: &Failure) -> Option<Explained> {
    let evidence = failure.judgement.failures().copied().min_by_key(order_of_mention)?;
    let summary = failure.summary();
    let is_clearly_loud = summary.ratio > limits::CLEAR_STEP * summary.clean.exp();
    let shape = Shape::Uniform(Uniform {
        ratio: summary.ratio,
        evidence,
        spares_first_position: is_clearly_loud && position_0_is_clean(failure) == Some(true),
    });
    Some(Explained::new(shape, Vec::new()))
}

/// The overall size says most. A slope, an offset or a skew says least, since its own pattern did not hold.
fn order_of_mention(evidence: &Evidence) -> u8 {
    match evidence.test {
        Test::Size => 0,
        Test::Slope | Test::Offset | Test::Skew => 2,
        _ => 1,
    }
}

/// None where position 0 was not compared.
fn position_0_is_clean(failure: &Failure) -> Option<bool> {
    let summary = failure.summary();
    let level = failure.mean_log_ratio(failure.sample.first_points())?;
    let mut limit = summary.clean + summary.deviation;
    // Without a baseline, a correct position 0 may be louder than the floor says, though not louder than the whole run.
    if !failure.sample.settings.measured && level <= summary.ratio.ln() {
        limit += limits::OWN_FIRST_POSITION_ROOM.ln();
    }
    Some(level <= limit)
}
