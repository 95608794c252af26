//! Could these numbers be logprobs?

use super::counts;
use super::subject::Subject;
use crate::audit::finding::{Finding, value};
use crate::reply::{Row, Shape};

/// A certain token's logprob can round to just above 0.
const MAX_LOGPROB: f64 = 1e-4;
/// llama.cpp's probabilities sum to as much as 1.0003, and logprobs rounded to bf16 or to two decimals to 1.005.
const MAX_MASS: f64 = 1.01;
/// What servers write for minus infinity, which JSON lacks. Anything below the last is one too.
const STAND_INS: [f64; 3] = [-100.0, -1000.0, -9999.0];

/// The prompt's first token has no score, and every other token has one.
pub fn nulls(subject: &Subject, findings: &mut Vec<Finding>) {
    let unscored = usize::from(subject.starts_at_prompt() && !counts::ignores_echo(subject));
    let is_null = |row: &Row| match subject.list.shape {
        Shape::IdMaps => row.top.is_empty(),
        _ => row.own.logprob.is_none(),
    };
    for (index, row) in subject.list.rows.iter().enumerate() {
        if row.is_drafted {
            let message = "a logprob of 0 without alternatives is no value, as speculative decoding leaves it";
            findings.push(Finding::error("missing-value", index, message).showing("the token's logprob", 0));
        } else if index < unscored && !is_null(row) && !counts::may_hide_bos(subject) {
            let actual = row.own.logprob.or_else(|| row.top.first()?.logprob);
            let finding = Finding::error(
                "first-entry",
                0,
                "the first token has a score, though nothing comes before it",
            );
            findings.push(finding.showing("null", value(actual)));
        } else if index >= unscored && is_null(row) {
            findings.push(Finding::error("missing-value", index, "a token has no logprob").showing("a number", "null"));
        }
    }
}

pub fn ranges(subject: &Subject, findings: &mut Vec<Finding>) {
    for (index, row) in subject.list.rows.iter().enumerate() {
        let all = || row.top.iter().chain([&row.own]).filter_map(|score| score.logprob);
        if let Some(bad) = all().find(|logprob| logprob.is_nan()) {
            findings.push(Finding::error("not-a-number", index, "a logprob is NaN").showing("a number", bad));
        } else if let Some(bad) = all().find(|&logprob| logprob > MAX_LOGPROB) {
            let finding = Finding::error("positive", index, "a value is above 0, as logits and probabilities are");
            findings.push(finding.showing("at most 0", value(Some(bad))));
        } else if let Some(mass) = Some(mass(row)).filter(|&mass| mass > MAX_MASS) {
            let finding = Finding::error("mass", index, "the probabilities add up to more than 1");
            findings.push(finding.showing("at most 1", value(Some(mass))));
        }
        let null = row.top.iter().any(|score| score.logprob.is_none()).then_some(None);
        let stand_in = all().find(|logprob| STAND_INS.contains(logprob) || *logprob < STAND_INS[2]);
        if let Some(actual) = stand_in.map(Some).or(null) {
            let finding = Finding::warning(
                "stand-in",
                index,
                "a value stands for minus infinity or for an unknown one",
            );
            findings.push(finding.showing(
                "a measured logprob",
                actual.map_or_else(|| "null".into(), |value| format!("{value:?}")),
            ));
        }
    }
}

fn mass(row: &Row) -> f64 {
    let listed = row.top.iter().filter_map(|score| score.logprob);
    let lowest = listed.clone().fold(f64::INFINITY, f64::min);
    // A token below all the alternatives is not among them.
    listed
        .chain(
            row.own
                .logprob
                .filter(|&own| own < lowest - super::alternatives::TOLERANCE),
        )
        .map(f64::exp)
        .sum()
}
