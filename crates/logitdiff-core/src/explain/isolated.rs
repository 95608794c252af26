//! Single wrong positions between sound neighbours.

use std::collections::BTreeMap;

use super::landmarks::{is_round, period};
use super::misplaced::{distance, position_at};
use super::{Case, Explanation};
use crate::judge::{Point, Test, judge_sample};
use crate::limits::{CLEAR_STEP, LEAST_SPIKE, ROW_MATCH, UNRELATED_ROW};
use crate::report::body::{Finding, Pattern};
use crate::run::Basis;
use crate::stats;
use crate::wording::{listed, times};

const NEIGHBOURS: usize = 5;
const LISTED_POSITIONS: usize = 64;

/// Where the single positions are all that is wrong.
pub fn alone(case: &Case) -> Option<Explanation> {
    let standouts = standouts(case);
    let mut is_wrong = vec![false; standouts.len()];
    for &index in case.judgement.channels.iter().flat_map(|reckoning| &reckoning.spikes) {
        is_wrong[index] = standouts[index] > (1.5 * CLEAR_STEP).ln();
    }
    if case.judgement.alarms.iter().any(|alarm| alarm.test == Test::Column) {
        let mut columns: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for (index, point) in case.points().iter().enumerate().filter(|(_, point)| !point.first) {
            columns.entry(point.position).or_default().push(index);
        }
        let stands_out = |indices: &&Vec<usize>| {
            indices.len() > 1 && stats::mean(indices.iter().map(|&index| standouts[index])) > Some(CLEAR_STEP.ln())
        };
        columns.values().filter(stands_out).flatten().for_each(|&index| is_wrong[index] = true);
    }
    explanation(case, &is_wrong).filter(|found| !judge_sample(&case.sample.with_points(found.rest.clone())).fails())
}

/// Where unrelated rows stand far out of another fault's error.
pub fn beside_another(case: &Case) -> Option<Explanation> {
    let least = LEAST_SPIKE[1].ln().max(8.0 * case.reckoning().deviation);
    let is_wrong = |(point, standout): (&Point, f32)| {
        !point.first && standout > least && point.error.error > UNRELATED_ROW * point.scale
    };
    explanation(case, &case.points().iter().zip(standouts(case)).map(is_wrong).collect::<Vec<_>>())
}

/// How far each point's excess lies above its neighbours on the louder side.
fn standouts(case: &Case) -> Vec<f32> {
    let of_sequence = |points: &[Point]| {
        let excesses: Vec<f32> = points.iter().map(|point| case.excess(point)).collect();
        let standout = |index: usize| {
            let before = &excesses[index.saturating_sub(NEIGHBOURS)..index];
            let after = &excesses[index + 1..excesses.len().min(index + 1 + NEIGHBOURS)];
            let sides = [before, after].into_iter().filter_map(|side| stats::quantile(side.iter().copied(), 0.4));
            stats::max(sides).map_or(0.0, |neighbours| excesses[index] - neighbours)
        };
        (0..points.len()).map(standout).collect::<Vec<_>>()
    };
    case.sequences().flat_map(of_sequence).collect()
}

fn explanation(case: &Case, is_wrong: &[bool]) -> Option<Explanation> {
    let part =
        |wrong: bool| case.points().iter().zip(is_wrong).filter(move |(_, is)| **is == wrong).map(|(point, _)| point);
    let mut positions: Vec<u32> = part(true).map(|point| point.position).collect();
    positions.sort_unstable();
    positions.dedup();
    let first = *positions.first()?;
    let sequences = case.sequence_numbers(part(true));
    let ratio = times(stats::median(part(true).map(|point| case.excess(point).exp()))?);
    let (places, period) = (listed("position", &positions), period(&positions));
    if period.is_none() && part(true).count() > (is_wrong.len() / 16).max(2) && positions.len() > 4 {
        return None;
    }
    let verb = if positions.len() == 1 { "is" } else { "are" };

    let mut evidence = format!(
        "In {}, the error at {places} is {ratio} {}, and the neighbours are sound.",
        listed("sequence", &sequences),
        case.noise()
    );
    if let Some(period) = period {
        evidence += &format!(" They come every {period} positions.");
    }
    let stale = part(true).all(|point| repeats_previous(case, point) == Some(true));
    if stale {
        evidence += " Each wrong row is the reference's previous one.";
    }
    let look_at = match period {
        _ if stale => "an output buffer that is read before it is written, as with a replayed graph".to_owned(),
        Some(period) => format!("the edges of prefill chunks or cache blocks of {period} tokens"),
        None if first == 0 => "the first token: BOS, padding, or a row left by another request".to_owned(),
        None if is_round(first + 1) => {
            format!("the last row of a prefill chunk or a cache block that ends at {}", first + 1)
        }
        None if is_round(first) => format!("the first row of a prefill chunk or a cache block that starts at {first}"),
        None => "how rows are gathered and written out: later positions attend to this one and are right".to_owned(),
    };
    positions.truncate(LISTED_POSITIONS);
    let finding = Finding {
        first_position: Some(first),
        positions,
        sequences,
        period,
        ..Finding::new(
            Pattern::Isolated,
            format!("{places} {verb} {ratio} {}, between sound neighbours", case.noise()),
            evidence,
            look_at,
        )
    };
    Some(Explanation { finding, rest: part(false).copied().collect(), remaining: None })
}

fn repeats_previous(case: &Case, point: &Point) -> Option<bool> {
    let basis = Some(case.judged.basis()).filter(|&basis| basis > Basis::ActualToken)?;
    let own = case.judged.position(point);
    let previous = position_at(case.judged.sequence(point), i64::from(point.position) - 1)?;
    Some(
        distance(&own.candidate, &previous.reference, basis)?
            < ROW_MATCH * distance(&own.candidate, &own.reference, basis)?,
    )
}
