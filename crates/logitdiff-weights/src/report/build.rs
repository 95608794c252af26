//! Assembles the report from its parts.

use std::collections::{BTreeMap, BTreeSet};

use super::body::{Body, Entry, Format, Metrics, Pattern, SCHEMA_VERSION};
use super::conventions::conventions;
use super::findings::{doubt, findings, pattern_of};
use crate::assess::{Assessment, Judged};
use crate::checkpoint::Checkpoint;
use crate::measure::Sums;
use crate::pairing::{Pairing, Sheet, Sides};
use logitdiff_core::Verdict;
use logitdiff_core::internal::stats;
use logitdiff_core::internal::wording::{count, doubt_sentence};

pub fn body(assessment: &Assessment, pairing: &Pairing, reference: &Checkpoint, candidate: &Checkpoint) -> Body {
    let (sides, judged) = (&pairing.sides, &assessment.judged);
    let total = |figure: fn(&Sums) -> f64| judged.iter().map(|pair| figure(&pair.sums)).sum();
    let metrics = Metrics {
        tensors: judged
            .iter()
            .map(|pair| pair.link.sheets(sides).0.weight)
            .collect::<BTreeSet<_>>()
            .len(),
        values: judged.iter().map(|pair| pair.sums.count).sum(),
        settings: assessment.settings.len(),
        error: Sums {
            dd: total(|sums| sums.dd),
            rr: total(|sums| sums.rr),
            ..Sums::default()
        }
        .relative_error(),
    };
    let findings = findings(assessment, sides);
    // Between two different models, details of single tensors would only distract.
    let is_same_model = assessment.kinship.is_none();
    let (mut reasons, mut doubts) = (Vec::new(), Vec::new());
    if is_same_model {
        for (reason, next_step) in assessment.doubts.iter().map(doubt) {
            doubts.push(doubt_sentence(&reason, Some(next_step)));
            reasons.push(reason);
        }
    }
    let tensors = count(metrics.tensors, "tensor");
    let summary = match (findings.first(), reasons.first(), assessment.verdict) {
        (Some(finding), ..) => finding.summary.clone(),
        (_, Some(reason), _) => reason.clone(),
        (.., Verdict::Identical) => format!("all {tensors} hold the same values"),
        _ => format!("all {tensors} match to within their formats' rounding"),
    };
    let paired = judged.iter().map(|pair| entry_of(pair, sides));
    let missing = assessment.missing.iter().map(|&sheet| Entry {
        pattern: Some(Pattern::Missing),
        ..entry(&sides.reference[sheet])
    });
    Body {
        schema_version: SCHEMA_VERSION,
        verdict: assessment.verdict,
        summary,
        reference: reference.name.clone(),
        candidate: candidate.name.clone(),
        metrics,
        findings,
        doubts,
        conventions: if is_same_model {
            conventions(judged, sides)
        } else {
            Vec::new()
        },
        formats: if is_same_model {
            formats(judged, sides)
        } else {
            Vec::new()
        },
        tensors: paired.chain(missing).collect(),
        notes: if is_same_model {
            notes(assessment, pairing)
        } else {
            Vec::new()
        },
    }
}

fn entry(sheet: &Sheet) -> Entry {
    let (tensor, kind, layer) = (sheet.tensor.clone(), sheet.name.role.clone(), sheet.name.layer());
    Entry {
        tensor,
        kind,
        layer,
        candidate: None,
        format: None,
        error: None,
        ratio: None,
        pattern: None,
    }
}

fn entry_of(pair: &Judged, sides: &Sides) -> Entry {
    let (reference, candidate) = pair.link.sheets(sides);
    Entry {
        candidate: Some(candidate.tensor.clone()),
        format: Some(candidate.matrix.format()),
        error: Some(pair.sums.relative_error() as f32),
        ratio: Some(pair.sums.ratio() as f32),
        pattern: pair.flaw.map(pattern_of),
        ..entry(reference)
    }
}

fn formats(judged: &[Judged], sides: &Sides) -> Vec<Format> {
    let mut by_format: BTreeMap<String, Vec<&Sums>> = BTreeMap::new();
    for pair in judged.iter().filter(|pair| !pair.link.sheets(sides).0.is_vector()) {
        by_format
            .entry(pair.link.sheets(sides).1.matrix.format())
            .or_default()
            .push(&pair.sums);
    }
    let format_of = |(format, all): (String, Vec<&Sums>)| {
        let each = |figure: fn(&Sums) -> f64| all.iter().map(move |sums| figure(sums) as f32);
        Format {
            format,
            matrices: all.len(),
            error: stats::median(each(Sums::relative_error)).unwrap_or(0.0),
            expected: stats::median(each(Sums::expected_relative_error)).unwrap_or(0.0),
            largest_ratio: stats::max(each(Sums::ratio)).unwrap_or(0.0),
        }
    };
    by_format.into_iter().map(format_of).collect()
}

fn notes(assessment: &Assessment, pairing: &Pairing) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(tensors) = count_with_example(&pairing.sides.reference, &assessment.left_out) {
        notes.push(format!(
            "The candidate leaves out a part that is not the language model: {tensors}."
        ));
    }
    if let Some(tensors) = count_with_example(&pairing.sides.candidate, &pairing.extra) {
        notes.push(format!("Only the candidate has {tensors}."));
    }
    if assessment.settings.is_empty() {
        notes.push("No settings were compared, since one checkpoint has no config.json or GGUF metadata.".to_owned());
    }
    notes
}

/// "3 tensors, such as NAME". None where none is chosen.
fn count_with_example(sheets: &[Sheet], chosen: &[usize]) -> Option<String> {
    let example = &sheets[*chosen.first()?].tensor;
    let tensors: BTreeSet<usize> = chosen.iter().map(|&sheet| sheets[sheet].weight).collect();
    Some(format!("{}, such as {example}", count(tensors.len(), "tensor")))
}
