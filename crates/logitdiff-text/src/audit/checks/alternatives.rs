//! Does each entry's top-k agree with its own token, and with the request?

use std::collections::HashSet;

use super::subject::Subject;
use crate::audit::finding::{Finding, name, quoted, value};
use crate::audit::spelling::is_ambiguous;
use crate::reply::{Part, Row, Score, Shape};

/// Both copies of a value come from one computation, but may be printed with different numbers of digits.
pub const TOLERANCE: f64 = 1e-3;

pub fn check(subject: &Subject, findings: &mut Vec<Finding>) {
    let asked = subject
        .request
        .filter(|request| !request.after_sampling)
        .and_then(|request| match subject.part {
            Part::Prompt => request.prompt_alternatives,
            Part::Output => request.output_alternatives,
        });
    let rows = subject.list.rows.iter().enumerate();
    let mut scored = rows
        .filter(|(_, row)| row.own.logprob.is_some() || !row.top.is_empty())
        .peekable();
    if let (Some(asked @ 1..), Some(&(first, _))) = (asked, scored.peek())
        && scored.clone().all(|(_, row)| row.top.is_empty())
    {
        let finding = Finding::error(
            "ignored-parameter",
            first,
            "asked for alternatives, the server gave none",
        );
        return findings.push(finding.showing(asked, 0));
    }
    let always_short = asked.is_some_and(|asked| {
        scored
            .clone()
            .all(|(_, row)| row.top.len() < asked && !is_everything(row))
    });
    let keyed_by_text = subject.list.shape == Shape::Columns;
    for (index, row) in scored {
        let finding = repeated(index, row, keyed_by_text)
            .or_else(|| own_value(index, row, keyed_by_text))
            .or_else(|| lost_to_collisions(subject, index, row, asked))
            .or_else(|| number(index, row, asked?, always_short));
        findings.extend(finding);
    }
}

fn repeated(index: usize, row: &Row, keyed_by_text: bool) -> Option<Finding> {
    let mut seen = HashSet::new();
    let mut keys = row.top.iter().filter(|score| keyed_by_text || score.id.is_some());
    let twice = keys.find(|score| !seen.insert((score.id, score.token.as_deref().filter(|_| score.id.is_none()))))?;
    let finding = Finding::error("colliding-keys", index, "one key stands twice among the alternatives");
    Some(finding.showing("each once", format!("{} twice", name(twice))))
}

fn is_same_token(one: &Score, other: &Score) -> bool {
    match ((one.id, other.id), (&one.bytes, &other.bytes)) {
        ((Some(one), Some(other)), _) => one == other,
        (_, (Some(one), Some(other))) => one == other,
        _ => one.token.is_some() && one.token == other.token,
    }
}

fn own_value(index: usize, row: &Row, keyed_by_text: bool) -> Option<Finding> {
    let own = row.own.logprob.filter(|own| !own.is_nan())?;
    let agrees = |score: &Score| {
        score
            .logprob
            .is_some_and(|listed| listed == own || (listed - own).abs() <= TOLERANCE)
    };
    let namesakes: Vec<&Score> = row.top.iter().filter(|score| is_same_token(&row.own, score)).collect();
    if namesakes.iter().any(|score| agrees(score)) {
        return None;
    }
    let text = row.own.token.as_deref().unwrap_or_default();
    let by_id = row.own.id.is_some() && row.top.iter().all(|score| score.id.is_some());
    let unclear = !by_id && is_ambiguous(text);
    match namesakes.first() {
        Some(other) if unclear && keyed_by_text => Some(
            Finding::error(
                "colliding-keys",
                index,
                format!("another token has taken the key {} and its value", quoted(text)),
            )
            .showing(value(Some(own)), value(other.logprob)),
        ),
        Some(other) if !unclear => Some(
            Finding::error(
                "own-value",
                index,
                format!("{} has another value among its alternatives", name(&row.own)),
            )
            .showing(value(Some(own)), value(other.logprob)),
        ),
        _ => {
            let belongs = row
                .top
                .iter()
                .any(|score| score.logprob.is_some_and(|listed| listed < own - TOLERANCE));
            let twin = row.top.iter().find(|score| agrees(score));
            // A token that ends a split character may be listed under its own fragment.
            let respelled = twin.is_some() && !by_id && (unclear || !text.is_ascii());
            (belongs && !respelled).then(|| {
                Finding::error(
                    "own-value",
                    index,
                    "a token is likelier than some of its alternatives, but not among them",
                )
                .showing(
                    format!("{} at {}", name(&row.own), value(Some(own))),
                    twin.map_or_else(|| "absent".into(), name),
                )
            })
        }
    }
}

/// A map keyed by text that has fewer keys than the request, or than the same position's map by id.
fn lost_to_collisions(subject: &Subject, index: usize, row: &Row, asked: Option<usize>) -> Option<Finding> {
    let by_id = subject
        .choice
        .prompt
        .as_ref()
        .filter(|_| subject.choice.echoed)
        .and_then(|prompt| prompt.rows.get(index));
    let expected = asked.or(by_id.map(|twin| twin.top.len()))?;
    let shared = row
        .top
        .iter()
        .filter_map(|score| score.token.as_deref())
        .find(|key| is_ambiguous(key))?;
    (subject.list.shape == Shape::Columns && row.top.len() < expected).then(|| {
        Finding::error(
            "colliding-keys",
            index,
            format!("several alternatives share the key {}", quoted(shared)),
        )
        .showing(format!("{expected} alternatives"), row.top.len())
    })
}

/// Whether the alternatives hold all the probability, as those that a sampler has left do.
fn is_everything(row: &Row) -> bool {
    row.top
        .iter()
        .filter_map(|score| score.logprob)
        .map(f64::exp)
        .sum::<f64>()
        > 1.0 - TOLERANCE
}

/// Servers may add the actual token to the number asked for, and OpenAI now and then gives fewer.
fn number(index: usize, row: &Row, asked: usize, always_short: bool) -> Option<Finding> {
    let listed = row.top.len();
    let finding = Finding::error(
        "alternatives",
        index,
        "the number of alternatives is not the one asked for",
    );
    (listed < asked || listed - asked > 1).then(|| finding.excused_if(!always_short).showing(asked, listed))
}
