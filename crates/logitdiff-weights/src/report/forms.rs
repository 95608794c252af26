//! A finished report, its outline, and its map of layer against kind of tensor.

use std::collections::BTreeMap;

use askama::Template;

use super::body::{Body, Entry, Mapping};
use super::build;
use crate::assess::Assessment;
use crate::checkpoint::Checkpoint;
use crate::pairing::Pairing;
use logitdiff_core::Verdict;
use logitdiff_core::internal::CheckpointReport;
use logitdiff_core::internal::render::Forms;
use logitdiff_core::internal::render::html::{Figure, outline_page};
use logitdiff_core::internal::render::outline::{Depth, Outline, Paragraph, Table, doubt_under_headline, table};
use logitdiff_core::internal::wording::{count, percent, times};
use logitdiff_files::printing::printable;

const SHOWN_FINDINGS: usize = 4;
const SHOWN_MAPPINGS: usize = 16;

#[derive(Clone)]
pub struct WeightsReport(Body);

impl WeightsReport {
    pub(crate) fn new(
        assessment: &Assessment,
        pairing: &Pairing,
        reference: &Checkpoint,
        candidate: &Checkpoint,
    ) -> Self {
        Self(build::body(assessment, pairing, reference, candidate))
    }

    pub fn with_note(mut self, note: String) -> Self {
        self.0.notes.insert(0, note);
        self
    }

    pub fn verdict(&self) -> Verdict {
        self.0.verdict
    }

    /// For a comparison's report to hold.
    pub fn in_brief(&self) -> CheckpointReport {
        let Body {
            candidate,
            verdict,
            summary,
            findings,
            ..
        } = &self.0;
        let findings = findings.iter().map(|finding| serde_json::json!(finding)).collect();
        CheckpointReport {
            name: candidate.clone(),
            verdict: *verdict,
            summary: summary.clone(),
            findings,
            cost: None,
        }
    }

    #[cfg(feature = "schemars")]
    #[doc(hidden)]
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(Body)
    }
}

impl Forms for WeightsReport {
    fn outline(&self, depth: Depth) -> Outline {
        let body = &self.0;
        let (shown_findings, shown_mappings) = match depth {
            Depth::Whole => (usize::MAX, usize::MAX),
            Depth::OneScreen => (SHOWN_FINDINGS, SHOWN_MAPPINGS),
        };
        Outline {
            verdict: body.verdict,
            summary: body.summary.clone(),
            subject: format!("{} against {}", body.candidate, body.reference),
            picture: None,
            paragraphs: paragraphs(body, shown_findings, shown_mappings),
            figures: (!body.formats.is_empty() && body.verdict != Verdict::Identical).then(|| formats(body)),
            details: None,
            notes: body.notes.clone(),
        }
    }

    fn json(&self) -> String {
        serde_json::to_string_pretty(&self.0).expect("the report has only string keys") + "\n"
    }

    fn html(&self) -> String {
        let caption = "Each cell is a tensor, or its worst expert. Red ones have a fault, and the others darken with their \
            error's ratio to what rounding explains. Point at one for its figures.";
        let map = Figure::new(
            "Layer against kind of tensor",
            caption,
            &TensorMap::new(&self.0.tensors),
        );
        outline_page(&self.outline(Depth::Whole), vec![map])
    }
}

fn paragraphs(body: &Body, shown: usize, shown_mappings: usize) -> Vec<Paragraph> {
    let mut paragraphs = Vec::new();
    for (index, finding) in body.findings.iter().take(shown).enumerate() {
        paragraphs.push(match index {
            0 => vec![finding.evidence.clone(), format!("Look at: {}.", finding.look_at)],
            _ => vec![format!("Also: {}.", finding.summary)],
        });
    }
    if body.findings.len() > shown {
        paragraphs.push(vec![format!(
            "The JSON report lists {}.",
            count(body.findings.len() - shown, "further finding")
        )]);
    }
    for doubt in &body.doubts {
        paragraphs.push(vec![doubt_under_headline(doubt, &body.summary)]);
    }
    if !body.conventions.is_empty() {
        paragraphs.push(vec![format!(
            "Harmless differences in storage: {}.",
            body.conventions.join("; ")
        )]);
    }
    if !body.assumed_map.is_empty() {
        paragraphs.push(assumed_map(&body.assumed_map, shown_mappings));
    }
    paragraphs
}

fn assumed_map(map: &[Mapping], shown: usize) -> Paragraph {
    let mut lines = vec!["These were paired by their values. Check that the candidate's code uses them so:".to_owned()];
    for Mapping {
        reference,
        candidate,
        form,
    } in map.iter().take(shown)
    {
        let form = if form.is_empty() {
            String::new()
        } else {
            format!(" ({form})")
        };
        lines.push(format!("{reference} is {candidate}{form}"));
    }
    if map.len() > shown {
        lines.push(format!("The JSON report lists {} more.", map.len() - shown));
    }
    lines
}

fn formats(body: &Body) -> Table {
    let header = ["format", "matrices", "median error", "from rounding", "worst/rounding"].map(str::to_owned);
    let rows = body.formats.iter().map(|own| {
        [
            own.format.clone(),
            own.matrices.to_string(),
            percent(own.error),
            percent(own.expected),
            times(own.largest_ratio),
        ]
    });
    table([header].into_iter().chain(rows))
}

#[derive(Template)]
#[template(path = "tensor_map.html")]
struct TensorMap {
    layers: Vec<String>,
    /// Each kind of tensor, with a cell for each layer.
    rows: Vec<(String, Vec<Option<Cell>>)>,
}

struct Cell {
    is_faulty: bool,
    shade: f32,
    title: String,
}

impl TensorMap {
    fn new(entries: &[Entry]) -> Self {
        let mut worst: BTreeMap<&str, BTreeMap<Option<usize>, &Entry>> = BTreeMap::new();
        for entry in entries {
            let kept = worst
                .entry(&entry.kind)
                .or_default()
                .entry(entry.layer)
                .or_insert(entry);
            if (entry.pattern.is_some(), entry.ratio) > (kept.pattern.is_some(), kept.ratio) {
                *kept = entry;
            }
        }
        let mut layers: Vec<Option<usize>> = entries.iter().map(|entry| entry.layer).collect();
        layers.sort_unstable();
        layers.dedup();
        let mut rows = Vec::new();
        for (kind, by_layer) in worst {
            let mut cells = Vec::new();
            for layer in &layers {
                cells.push(by_layer.get(layer).copied().map(Cell::new));
            }
            rows.push((printable(kind), cells));
        }
        let mut labels = Vec::new();
        for layer in layers {
            labels.push(layer.as_ref().map(usize::to_string).unwrap_or_default());
        }
        Self { layers: labels, rows }
    }
}

impl Cell {
    fn new(entry: &Entry) -> Self {
        let figures = match (&entry.format, entry.error, entry.ratio) {
            (Some(format), Some(error), Some(ratio)) => {
                format!(
                    "{format}, an error of {}, which is {} what rounding explains",
                    percent(error),
                    times(ratio)
                )
            }
            _ if entry.candidate.is_some() => "another shape".to_owned(),
            _ => "missing".to_owned(),
        };
        let shade = if entry.pattern.is_some() {
            1.0
        } else {
            (0.25 + entry.ratio.unwrap_or(0.0) / 2.0).min(1.0)
        };
        Self {
            is_faulty: entry.pattern.is_some(),
            shade,
            title: printable(&format!("{}: {figures}", entry.tensor)),
        }
    }
}
