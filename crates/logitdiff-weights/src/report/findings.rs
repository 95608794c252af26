//! Flaws, missing tensors, settings and doubts in words.

use std::collections::BTreeMap;

use super::body::{Finding, Pattern};
use crate::assess::{Assessment, Doubt, Flaw, Judged, Kinship};
use crate::checkpoint::Setting;
use crate::pairing::{Order, Sheet, Sides};
use logitdiff_core::internal::wording::{count, number, percent, times};

pub fn pattern_of(flaw: Flaw) -> Pattern {
    match flaw {
        Flaw::NonFinite => Pattern::NonFinite,
        Flaw::Transposed => Pattern::Transposed,
        Flaw::Permuted => Pattern::Permuted,
        Flaw::Swapped(_) => Pattern::Swapped,
        Flaw::Scaled(_) => Pattern::Scaled,
        Flaw::Offset(_) => Pattern::Offset,
        Flaw::WrongRows | Flaw::Different => Pattern::Different,
        Flaw::Cut(_) => Pattern::Missing,
    }
}

fn finding(pattern: Pattern, summary: String, evidence: String, look_at: &str) -> Finding {
    Finding {
        pattern,
        summary,
        evidence,
        look_at: look_at.to_owned(),
        tensor: None,
        tensors: Vec::new(),
        setting: None,
        value: None,
    }
}

pub fn findings(assessment: &Assessment, sides: &Sides) -> Vec<Finding> {
    if let Some(kinship) = &assessment.kinship {
        return vec![of_kinship(kinship)];
    }
    // A role is a name without its layer and expert. Tensors of one role with one fault make one finding.
    let mut flawed: BTreeMap<(Pattern, &str), Vec<&Judged>> = BTreeMap::new();
    for pair in &assessment.judged {
        if let Some(flaw) = pair.flaw {
            flawed
                .entry((pattern_of(flaw), &pair.link.sheets(sides).0.name.role))
                .or_default()
                .push(pair);
        }
    }
    let mut missing: BTreeMap<&str, Vec<&Sheet>> = BTreeMap::new();
    for &index in &assessment.missing {
        let sheet = &sides.reference[index];
        missing.entry(&sheet.name.role).or_default().push(sheet);
    }
    let mut findings = Vec::new();
    for pairs in flawed.values() {
        findings.extend(of_flaws(pairs, sides));
    }
    for sheets in missing.values() {
        findings.push(of_missing(sheets));
    }
    for setting in &assessment.settings {
        if !setting.agrees() {
            findings.push(of_setting(setting));
        }
    }
    findings.sort_by_key(|finding| finding.pattern);
    findings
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
    finding(
        Pattern::Different,
        summary,
        evidence.to_owned(),
        "which model and revision the candidate was made from",
    )
}

fn label(sheet: &Sheet) -> String {
    match sheet.place_in_stack {
        Some(place) => format!("{}[{place}]", sheet.tensor),
        None => sheet.tensor.clone(),
    }
}

/// Adds the tensors' names to a finding about the first of them.
fn of_sheets(mut finding: Finding, sheets: &[&Sheet]) -> Finding {
    finding.tensors = sheets.iter().map(|sheet| sheet.tensor.clone()).collect();
    finding.tensors.dedup();
    finding.tensor = finding.tensors.first().cloned();
    finding.summary = format!("{} {}", label(sheets[0]), finding.summary);
    if sheets.len() > 1 {
        finding.summary += &format!(", and likewise {}", count(sheets.len() - 1, "similar one"));
    }
    finding
}

fn of_missing(sheets: &[&Sheet]) -> Finding {
    let evidence = "No tensor of the candidate has its values, or a name that corresponds to it.".to_owned();
    of_sheets(
        finding(
            Pattern::Missing,
            "is missing".to_owned(),
            evidence,
            "the converter's map of names, and whether every shard was read",
        ),
        sheets,
    )
}

fn of_flaws(pairs: &[&Judged], sides: &Sides) -> Option<Finding> {
    let Judged { link, sums, flaw } = pairs[0];
    let (flaw, (reference, candidate)) = ((*flaw)?, link.sheets(sides));
    let size = format!(
        "The candidate's {} is off by {} of its RMS, and rounding to {} explains {}.",
        label(candidate),
        percent(sums.relative_error()),
        candidate.matrix.format(),
        percent(sums.expected_relative_error())
    );
    let (summary, evidence, look_at) = match flaw {
        Flaw::NonFinite => (
            "holds NaN or infinity".to_owned(),
            format!(
                "The candidate's {} has {} where the reference is finite.",
                label(candidate),
                count(sums.non_finite, "such value")
            ),
            "an overflow in a cast to fp16, or a scale of 0",
        ),
        Flaw::Transposed => (
            "is transposed".to_owned(),
            format!("{size} Once transposed, it matches."),
            "that tensor's layout in conversion: it is square, so no check of shapes sees this",
        ),
        Flaw::Permuted if matches!(link.order, Order::ToNeighbours(_) | Order::ToHalves(_)) => (
            "lacks the order that RoPE needs".to_owned(),
            format!(
                "{size} Its rows are all there, but their order within each head is not the one that this format, or the other layers, use."
            ),
            "the permutation of Q and K in conversion",
        ),
        Flaw::Permuted => (
            "has its rows in another order".to_owned(),
            format!("{size} With its rows reordered, it matches."),
            "the permutation of Q and K, and the layout of fused tensors",
        ),
        Flaw::Swapped(found) => (
            "is in another tensor's place".to_owned(),
            {
                let (expected, actual) = (label(candidate), label(found.sheets(sides).1));
                let mut evidence = format!("Its values should be in the candidate's {expected}, but are in {actual}");
                if found.candidate.first > 0 {
                    let lines = if found.candidate.are_columns { "column" } else { "row" };
                    evidence += &format!(", from {lines} {}", found.candidate.first);
                }
                evidence + "."
            },
            "the converter's map of names, and the order in which tensors are fused or stacked",
        ),
        Flaw::Scaled(factor) => (
            format!("is {factor:.3} times what it should be"),
            size,
            "a scale that is folded in twice or not at all, or an adapter that was merged",
        ),
        Flaw::Offset(offset) => (
            format!("has {} added to every value", number(offset)),
            size,
            "whether each format stores a norm's weight w as w or as w - 1",
        ),
        Flaw::WrongRows => (
            format!(
                "is wrong in a few rows, the first of which is row {}",
                sums.first_wrong_row.unwrap_or(0)
            ),
            format!(
                "In the candidate's {}, those rows are off by far more than rounding to {} explains. The others match.",
                label(candidate),
                candidate.matrix.format()
            ),
            "added tokens, a shard's edge, or damage to the file",
        ),
        Flaw::Different => (
            "has other values".to_owned(),
            format!(
                "{size} That is {} as much, and its cosine similarity to the reference's is {:.2}.",
                times(sums.ratio() as f32),
                sums.cosine()
            ),
            "where that tensor came from: a shard that was lost, another checkpoint, or damage to the file",
        ),
        Flaw::Cut(lines) => (
            "is there only in part".to_owned(),
            format!(
                "The candidate has {lines} of its {} {}.",
                reference.lines(link.reference.are_columns),
                rows_or_columns(link.reference.are_columns)
            ),
            "whether every shard of it was gathered",
        ),
    };
    let value = if let Flaw::Scaled(value) | Flaw::Offset(value) = flaw {
        Some(value.into())
    } else {
        None
    };
    let sheets: Vec<&Sheet> = pairs.iter().map(|pair| pair.link.sheets(sides).0).collect();
    Some(of_sheets(
        Finding {
            value,
            ..finding(pattern_of(flaw), summary, evidence, look_at)
        },
        &sheets,
    ))
}

fn rows_or_columns(are_columns: bool) -> &'static str {
    if are_columns { "columns" } else { "rows" }
}

/// A number is shown as the f32 that GGUF stores, so that equal settings look equal.
fn shown(value: &serde_json::Value) -> String {
    match value.as_f64() {
        Some(number) => (number as f32).to_string(),
        None => value.to_string(),
    }
}

fn of_setting(setting: &Setting) -> Finding {
    Finding {
        setting: Some(setting.name),
        value: Some(setting.candidate.clone()),
        ..finding(
            Pattern::Setting,
            format!(
                "{} is {}, and the reference's is {}",
                setting.name,
                shown(&setting.candidate),
                shown(&setting.reference)
            ),
            "An engine uses the candidate's setting, or its own default where the candidate has none.".to_owned(),
            "where the converter reads that setting from config.json",
        )
    }
}

/// A clause, and a sentence with the next step.
pub fn doubt(doubt: &Doubt) -> (String, &'static str) {
    match doubt {
        Doubt::Unreadable {
            tensor,
            format,
            count: tensors,
        } => (
            format!(
                "{} cannot be read, such as {tensor} in {format}",
                count(*tensors, "tensor")
            ),
            "Dequantise it with its own library, and compare the models' logits.",
        ),
        Doubt::Rescaled(tensors) => (
            format!(
                "{} have scales folded into them, as by AWQ or SmoothQuant, and cannot be judged one by one",
                count(*tensors, "tensor")
            ),
            "Each still resembles the reference's. `logitdiff compare --checkpoint` measures their effect on the logits.",
        ),
        Doubt::Moved(tensors) => (
            format!(
                "the error of {} is more than GPTQ usually leaves, though GPTQ's error has no fixed bound",
                count(*tensors, "tensor")
            ),
            "Check which model it was made from. `logitdiff compare --checkpoint` measures the effect on the logits.",
        ),
        Doubt::Transformed { role, other } => (
            format!("{role} has no match, nor has the candidate's {other} of the same size"),
            "If the converter transforms it on purpose, compare the logits. Otherwise it is a fault.",
        ),
    }
}
