//! Assembles the report from its parts.

use std::collections::{BTreeMap, BTreeSet};

use super::body::{Body, Entry, Format, Metrics, Pattern, SCHEMA_VERSION};
use super::conventions::{assumed_map, conventions};
use super::doubts::{describe, notes};
use super::findings::findings;
use super::flaws::pattern_of;
use crate::assess::{Assessment, Judged};
use crate::checkpoint::Checkpoint;
use crate::measure::Sums;
use crate::pairing::{Pairing, Sheet, Sides};
use logitdiff_core::Verdict;
use logitdiff_core::internal::stats;
use logitdiff_core::internal::wording::{count, doubt_sentence};

pub fn body(assessment: &Assessment, pairing: &Pairing, reference: &Checkpoint, candidate: &Checkpoint) -> Body {
    let (sides, judged) = (&pairing.sides, &assessment.judged);
    let metrics = metrics(assessment, sides);
    let findings = findings(assessment, sides);
    // Between two different models, details of single tensors would only distract.
    let is_same_model = assessment.kinship.is_none();
    let (mut reasons, mut doubts) = (Vec::new(), Vec::new());
    if is_same_model {
        for (reason, next_step) in assessment.doubts.iter().map(describe) {
            doubts.push(doubt_sentence(&reason, Some(next_step)));
            reasons.push(reason);
        }
    }
    let tensors = count(metrics.tensors, "tensor");
    let summary = match (findings.first(), reasons.first(), assessment.verdict()) {
        (Some(finding), ..) => finding.summary.clone(),
        (_, Some(reason), _) => reason.clone(),
        (.., Verdict::Identical) => format!("all {tensors} hold the same values"),
        _ => format!("all {tensors} match to within their formats' rounding"),
    };
    let mut body = Body {
        schema_version: SCHEMA_VERSION,
        verdict: assessment.verdict(),
        summary,
        reference: reference.name.clone(),
        candidate: candidate.name.clone(),
        metrics,
        findings,
        doubts,
        conventions: Vec::new(),
        assumed_map: Vec::new(),
        formats: Vec::new(),
        tensors: entries(assessment, sides),
        notes: notes(assessment, sides, [reference, candidate]),
    };
    if is_same_model {
        body.conventions = conventions(judged, sides);
        body.formats = formats(judged, sides);
        body.assumed_map = assumed_map(judged, sides);
    }
    body
}

fn metrics(assessment: &Assessment, sides: &Sides) -> Metrics {
    let mut tensors = BTreeSet::new();
    let mut total = Sums::default();
    for pair in &assessment.judged {
        let (reference, _) = pair.link.sheets(sides);
        tensors.insert(reference.weight);
        total.count += pair.sums.count;
        total.dd += pair.sums.dd;
        total.rr += pair.sums.rr;
    }
    Metrics {
        tensors: tensors.len(),
        values: total.count,
        settings: assessment.settings.as_ref().map_or(0, |settings| settings.compared),
        error: total.relative_error(),
    }
}

/// The tensors that were compared, and then those that the candidate lacks.
fn entries(assessment: &Assessment, sides: &Sides) -> Vec<Entry> {
    let mut entries = Vec::new();
    for pair in &assessment.judged {
        entries.push(entry_of(pair, sides));
    }
    for &sheet in &assessment.missing.counted {
        entries.push(Entry {
            pattern: Some(Pattern::Missing),
            ..entry(&sides.reference[sheet])
        });
    }
    for &(ours, theirs) in &assessment.misshapen {
        entries.push(Entry {
            candidate: Some(sides.candidate[theirs].tensor.clone()),
            pattern: Some(Pattern::Different),
            ..entry(&sides.reference[ours])
        });
    }
    entries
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

/// The figures of the matrices in each of the candidate's formats.
fn formats(judged: &[Judged], sides: &Sides) -> Vec<Format> {
    let mut by_format: BTreeMap<String, Vec<&Sums>> = BTreeMap::new();
    for pair in judged {
        let (reference, candidate) = pair.link.sheets(sides);
        if !reference.is_vector() {
            by_format.entry(candidate.matrix.format()).or_default().push(&pair.sums);
        }
    }
    let mut formats = Vec::new();
    for (format, matrices) in by_format {
        let (mut errors, mut expected_errors, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
        for sums in &matrices {
            errors.push(sums.relative_error() as f32);
            expected_errors.push(sums.expected_relative_error() as f32);
            ratios.push(sums.ratio() as f32);
        }
        formats.push(Format {
            format,
            matrices: matrices.len(),
            error: stats::median(errors).unwrap_or(0.0),
            expected: stats::median(expected_errors).unwrap_or(0.0),
            largest_ratio: stats::max(ratios).unwrap_or(0.0),
        });
    }
    formats
}
