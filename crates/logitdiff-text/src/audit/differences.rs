//! Compares two replies that should hold the same entries.

use super::finding::{Finding, name, value};
use crate::reply::{Answer, Choice, Row, Score};

/// Batching and caching change a likely token's logprob by up to about this much in bf16.
const NOISE: f64 = 0.3;
/// No choice of kernel moves a likely token this far.
const BEYOND_NOISE: f64 = 1.0;

/// `greedy` says that both requests must have led to the same tokens.
pub fn between(first: &[Answer], second: &[Answer], greedy: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (one, other) in choices(first).zip(choices(second)) {
        for (part, list) in one.lists() {
            let rows = other
                .lists()
                .find(|(other, _)| *other == part)
                .map_or(&[][..], |(_, list)| &list.rows);
            let same_text = one.text == other.text;
            let finding =
                scaled(&list.rows, rows).or_else(|| first_difference(&list.rows, rows, same_text).filter(|_| greedy));
            findings.extend(finding.map(|finding| Finding {
                field: list.field,
                choice: one.index,
                ..finding
            }));
        }
    }
    findings
}

fn choices(answers: &[Answer]) -> impl Iterator<Item = &Choice> {
    answers.iter().flat_map(|answer| &answer.choices)
}

fn is_same(one: &Score, other: &Score) -> bool {
    // The deltas of the Responses API have no bytes.
    one.token == other.token
        && one
            .bytes
            .as_ref()
            .zip(other.bytes.as_ref())
            .is_none_or(|(one, other)| one == other)
        && one.id.zip(other.id).is_none_or(|(one, other)| one == other)
}

/// A temperature multiplies every gap between logprobs by one number.
fn scaled(first: &[Row], second: &[Row]) -> Option<Finding> {
    let (one, other) = (first.first()?, second.first()?);
    let pairs = one.top.iter().filter_map(|score| {
        score
            .logprob
            .zip(other.top.iter().find(|listed| is_same(score, listed))?.logprob)
    });
    let mut pairs: Vec<(f64, f64)> = pairs.collect();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (best, worst) = (pairs.first()?, pairs.last()?);
    let (gap, other_gap) = (best.0 - worst.0, best.1 - worst.1);
    let factor = other_gap / gap;
    let proportional = pairs
        .iter()
        .all(|pair| ((best.0 - pair.0) * factor - (best.1 - pair.1)).abs() < NOISE);
    (pairs.len() > 2 && proportional && (other_gap - gap).abs() > BEYOND_NOISE).then(|| {
        Finding::warning(
            "temperature",
            0,
            format!("the gaps between logprobs are {factor:.2} times as wide, as after a temperature"),
        )
        .showing(value(Some(gap)), value(Some(other_gap)))
    })
}

fn first_difference(first: &[Row], second: &[Row], same_text: bool) -> Option<Finding> {
    let differs = |index, what: &str| Finding::error("differs", index, format!("the two replies give {what}"));
    let mut warning = None;
    for (index, (one, other)) in first.iter().zip(second).enumerate() {
        if !is_same(&one.own, &other.own) {
            // After a near tie falls the other way, the two replies have different contexts.
            let rival = one
                .top
                .iter()
                .find(|score| is_same(score, &other.own))
                .and_then(|score| score.logprob);
            let near_tie = rival
                .zip(one.own.logprob)
                .is_some_and(|(rival, own)| (own - rival).abs() < BEYOND_NOISE);
            let finding = differs(index, "different tokens")
                .excused_if(!same_text && rival.is_none() && one.own.logprob < Some(-2.0));
            return if near_tie {
                warning
            } else {
                Some(finding.showing(name(&one.own), name(&other.own)))
            };
        }
        if let Some((expected, actual)) = respelled(one, other) {
            return Some(differs(index, "different text to one alternative").showing(name(expected), name(actual)));
        }
        let gap = match (one.own.logprob, other.own.logprob) {
            // Noise grows with the size of a logprob, and a prompt's tokens can be very unlikely.
            (Some(one), Some(other)) => (one - other).abs() / (one.abs() / 10.0).max(1.0),
            (None, None) => 0.0,
            // That is a finding already, and which tokens are drafted changes from request to request.
            _ if one.is_drafted || other.is_drafted => 0.0,
            _ => f64::INFINITY,
        };
        if gap > NOISE {
            let finding =
                differs(index, "one token different values").showing(value(one.own.logprob), value(other.own.logprob));
            if gap > BEYOND_NOISE {
                return Some(finding);
            }
            warning = warning.or(Some(finding.excused_if(true)));
        }
    }
    let shorter = first.len().min(second.len());
    let uneven = (first.len() != second.len()).then(|| differs(shorter, "different numbers of entries"));
    // One of the two may list the end token.
    uneven
        .map(|finding| {
            finding
                .excused_if(same_text && first.len().abs_diff(second.len()) == 1)
                .showing(first.len(), second.len())
        })
        .or(warning)
}

/// Where the arithmetic was the same, a value that stands once in each list names one token.
fn respelled<'a>(one: &'a Row, other: &'a Row) -> Option<(&'a Score, &'a Score)> {
    let only = |row: &'a Row, logprob: Option<f64>| {
        let mut matches = row.top.iter().filter(|score| score.logprob == logprob);
        matches.next().filter(|_| matches.next().is_none())
    };
    // The last place may be a tie with a token that is left out.
    let above_last = |row: &Row, logprob| row.top.iter().any(|score| score.logprob < logprob);
    let mut pairs = one
        .top
        .iter()
        .filter_map(|score| only(one, score.logprob).zip(only(other, score.logprob)));
    let same_arithmetic = one.own.logprob == other.own.logprob;
    pairs.find(|(a, b)| {
        same_arithmetic && !is_same(a, b) && (above_last(one, a.logprob) || above_last(other, a.logprob))
    })
}
