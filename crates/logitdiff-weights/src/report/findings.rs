//! Every fault as a finding. Siblings with one fault make one finding.

use std::collections::BTreeMap;

use serde_json::Value;

use super::body::{Finding, Pattern};
use super::flaws::{describe, label, pattern_of};
use crate::assess::{Assessment, Kinship};
use crate::pairing::{Sheet, Sides};
use crate::settings::Difference;
use logitdiff_core::internal::wording::{count, percent};
use logitdiff_files::json::as_float;

const LONGEST_SHOWN_VALUE: usize = 60;

/// The first sheet's finding and all the sheets, for each pattern, summary of a leftover, and role.
type Groups<'a> = BTreeMap<(Pattern, &'static str, &'a str), (Finding, Vec<&'a Sheet>)>;

pub fn findings(assessment: &Assessment, sides: &Sides) -> Vec<Finding> {
    if let Some(kinship) = &assessment.kinship {
        return vec![of_kinship(kinship)];
    }
    let mut groups = Groups::new();
    for pair in &assessment.judged {
        if let Some(flaw) = pair.flaw {
            add(&mut groups, (pattern_of(flaw), ""), pair.link.sheets(sides).0, || {
                describe(pair, flaw, sides)
            });
        }
    }
    for &(ours, theirs) in &assessment.misshapen {
        let finding = of_shapes(&sides.reference[ours], &sides.candidate[theirs]);
        add(
            &mut groups,
            (finding.pattern, "misshapen"),
            &sides.reference[ours],
            || finding,
        );
    }
    for &sheet in &assessment.missing.counted {
        add(
            &mut groups,
            (Pattern::Missing, "absent"),
            &sides.reference[sheet],
            of_missing,
        );
    }
    for &sheet in &assessment.added.counted {
        add(
            &mut groups,
            (Pattern::Different, "added"),
            &sides.candidate[sheet],
            of_added,
        );
    }
    let mut findings: Vec<Finding> = groups
        .into_values()
        .map(|(finding, sheets)| with_names(finding, &sheets))
        .collect();
    if let Some(settings) = &assessment.settings {
        findings.extend(settings.differences.iter().map(of_setting));
    }
    findings
}

fn add<'a>(
    groups: &mut Groups<'a>,
    (pattern, kind): (Pattern, &'static str),
    sheet: &'a Sheet,
    finding: impl FnOnce() -> Finding,
) {
    let (_, sheets) = groups
        .entry((pattern, kind, &sheet.name.role))
        .or_insert_with(|| (finding(), Vec::new()));
    if sheets.last().is_none_or(|&last| !std::ptr::eq(last, sheet)) {
        sheets.push(sheet);
    }
}

fn of_kinship(kinship: &Kinship) -> Finding {
    let (summary, evidence) = match kinship {
        Kinship::Unrelated => (
            "these are two unrelated models".to_owned(),
            "Their matrices' values do not resemble each other.",
        ),
        Kinship::Retrained(error) => (
            format!(
                "these are two versions of one model, whose weights differ by about {}",
                percent(*error)
            ),
            "That is more than rounding to their formats explains. One may be a fine-tune of the other, or hold quantised weights that were saved as floats.",
        ),
    };
    Finding::new(
        Pattern::Different,
        summary,
        evidence,
        "which model and revision the candidate was made from",
    )
}

/// Adds the tensors' names to a finding about the first of them.
fn with_names(mut finding: Finding, sheets: &[&Sheet]) -> Finding {
    finding.tensors = sheets.iter().map(|sheet| sheet.tensor.clone()).collect();
    finding.tensors.dedup();
    finding.tensor = finding.tensors.first().cloned();
    finding.summary = format!("{} {}", label(sheets[0]), finding.summary);
    if sheets.len() > 1 {
        finding.summary += &format!(", and likewise {}", count(sheets.len() - 1, "similar one"));
    }
    finding
}

fn of_missing() -> Finding {
    Finding::new(
        Pattern::Missing,
        "is missing",
        "The candidate has no tensor in the place where it belongs.",
        "the converter's map of names, and whether every shard was read",
    )
}

fn of_added() -> Finding {
    Finding::new(
        Pattern::Different,
        "is only in the candidate",
        "An engine that loads it computes something that the reference does not.",
        "which model the candidate was made from",
    )
}

fn of_shapes(reference: &Sheet, candidate: &Sheet) -> Finding {
    let ([rows, columns], [their_rows, their_columns]) = (reference.shape(), candidate.shape());
    let evidence = format!(
        "It is {rows} by {columns}, and the candidate's {} is {their_rows} by {their_columns}.",
        label(candidate)
    );
    if (rows, columns) == (their_columns, their_rows) && !reference.is_square() {
        Finding::new(
            Pattern::Transposed,
            "is transposed",
            evidence,
            "that tensor's layout in conversion",
        )
    } else {
        Finding::new(
            Pattern::Different,
            "has another shape",
            evidence,
            "the converter's map of names, and the model's sizes",
        )
    }
}

/// A number is shown as the f32 that GGUF stores, so that equal settings look equal.
fn shown(value: &Value) -> String {
    let text = match (value, as_float(value)) {
        (Value::Null, _) => "not set".to_owned(),
        (Value::String(text), _) => text.clone(),
        (_, Some(number)) => (number as f32).to_string(),
        _ => value.to_string(),
    };
    match text.char_indices().nth(LONGEST_SHOWN_VALUE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

fn of_setting(difference: &Difference) -> Finding {
    let (mut name, mut reference, mut candidate) =
        (difference.name.clone(), &difference.reference, &difference.candidate);
    // Of two lists, the first entry that differs says more than their starts.
    if let (Some(ours), Some(theirs)) = (reference.as_array(), candidate.as_array())
        && let Some(place) = difference.first_unlike_entry()
    {
        (name, reference, candidate) = (format!("{name}[{place}]"), &ours[place], &theirs[place]);
    }
    if let Some(layers) = &difference.layers {
        name += &format!(" in layers of {layers}");
    }
    let summary = format!(
        "{name} is {}, and the reference's is {}",
        shown(candidate),
        shown(reference)
    );
    let evidence = "An engine uses the candidate's setting, or its own default where the candidate has none.";
    Finding {
        setting: Some(difference.name.clone()),
        value: Some(difference.candidate.clone()),
        ..Finding::new(
            Pattern::Setting,
            summary,
            evidence,
            "where the converter reads that setting from config.json",
        )
    }
}
