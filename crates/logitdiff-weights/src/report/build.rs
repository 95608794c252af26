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
use logitdiff_core::internal::wording::{capitalised, count};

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
    let is_kin = assessment.kinship.is_none();
    let doubts: Vec<_> = assessment.doubts.iter().filter(|_| is_kin).map(doubt).collect();
    let tensors = count(metrics.tensors, "tensor");
    let summary = match (findings.first(), doubts.first(), assessment.verdict) {
        (Some(finding), ..) => finding.summary.clone(),
        (_, Some((reason, _)), _) => reason.clone(),
        (.., Verdict::Identical) => format!("all {tensors} hold the same values"),
        _ => format!("all {tensors} are within their formats' rounding"),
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
        doubts: doubts
            .iter()
            .map(|(reason, next_step)| format!("{}. {next_step}", capitalised(reason)))
            .collect(),
        conventions: if is_kin { conventions(judged, sides) } else { Vec::new() },
        formats: if is_kin { formats(judged, sides) } else { Vec::new() },
        tensors: paired.chain(missing).collect(),
        notes: if is_kin { notes(assessment, pairing) } else { Vec::new() },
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
    let (ours, theirs) = pair.link.sheets(sides);
    Entry {
        candidate: Some(theirs.tensor.clone()),
        format: Some(theirs.matrix.format()),
        error: Some(pair.sums.relative_error() as f32),
        ratio: Some(pair.sums.ratio() as f32),
        pattern: pair.flaw.map(pattern_of),
        ..entry(ours)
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
    let such_as = |sheets: &[Sheet], chosen: &[usize]| {
        let tensors: BTreeSet<usize> = chosen.iter().map(|&sheet| sheets[sheet].weight).collect();
        Some(format!(
            "{}, such as {}",
            count(tensors.len(), "tensor"),
            sheets[*chosen.first()?].tensor
        ))
    };
    let notes = [
        such_as(&pairing.sides.reference, &assessment.left_out)
            .map(|tensors| format!("The candidate leaves out a part that is not the language model: {tensors}.")),
        such_as(&pairing.sides.candidate, &pairing.extra).map(|tensors| format!("Only the candidate has {tensors}.")),
        assessment
            .settings
            .is_empty()
            .then(|| "No settings were compared, since a side has no config.json or GGUF metadata.".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}
