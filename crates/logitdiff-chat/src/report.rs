//! The report, in every form.

use logitdiff_core::Verdict;
use logitdiff_core::internal::render::html::outline_page;
use logitdiff_core::internal::render::outline::{Depth, Outline, Paragraph, doubt_under_headline, table};
use logitdiff_core::internal::render::{Forms, junit};
use logitdiff_core::internal::wording::{count, doubt_sentence};
use serde::Serialize;

use crate::outcome::{Finding, Outcome, Pattern};
use crate::sides::{Candidate, Sides};

const SCHEMA_VERSION: u32 = 1;
const FINDINGS_ON_ONE_SCREEN: usize = 4;
/// A longer reason for a gap goes into the notes, and not into the table.
const WIDEST_COVERAGE: usize = 72;

/// The report of `logitdiff chat`.
#[derive(Clone, Serialize)]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(title = "logitdiff chat")
)]
pub struct ChatReport {
    schema_version: u32,
    verdict: Verdict,
    summary: String,
    reference: String,
    candidate: String,
    /// "server", "file" or "folder".
    candidate_kind: &'static str,
    metrics: Metrics,
    /// One for each cause, those that would hide others first.
    findings: Vec<Finding>,
    parts: Vec<Part>,
    /// What could not be checked, and forbids a pass.
    doubts: Vec<String>,
    notes: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
struct Metrics {
    checked_parts: usize,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
struct Part {
    /// "tokens", "template", "stops", "defaults", "parsers" or "images".
    part: &'static str,
    /// Null where it was not checked. It is `noise` where a difference is allowed for, or only counts were seen.
    verdict: Option<Verdict>,
    /// What was checked, or why nothing was.
    coverage: String,
    /// What was left out, and why.
    gaps: Vec<String>,
}

impl Part {
    fn new(part: &'static str, outcome: &Outcome) -> Self {
        let verdict = match outcome {
            _ if !outcome.findings.is_empty() => Some(Verdict::Diverged),
            _ if !outcome.doubts.is_empty() => Some(Verdict::Inconclusive),
            _ if outcome.checked.is_empty() => None,
            _ if outcome.is_inexact => Some(Verdict::Noise),
            _ => Some(Verdict::Identical),
        };
        let coverage = match outcome.gaps.first() {
            _ if !outcome.checked.is_empty() => outcome.checked.join(", "),
            Some(gap) if gap.len() <= WIDEST_COVERAGE => gap.clone(),
            _ if verdict.is_some() => "see above".to_owned(),
            _ => "see below".to_owned(),
        };
        let gaps = outcome.gaps.clone();
        Self {
            part,
            verdict,
            coverage,
            gaps,
        }
    }
}

impl ChatReport {
    pub(crate) fn new(sides: &Sides, outcomes: Vec<(&'static str, Outcome)>) -> Self {
        let parts = Vec::from_iter(outcomes.iter().map(|(name, outcome)| Part::new(name, outcome)));
        let (mut findings, mut doubts, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for (_, outcome) in outcomes {
            findings.extend(outcome.findings);
            doubts.extend(outcome.doubts);
            notes.extend(outcome.notes);
        }
        notes.dedup();
        let checked = Vec::from_iter(parts.iter().filter(|own| own.verdict.is_some()).map(|own| own.part));
        let agrees = format!(
            "the {} agrees with the model in its {}",
            sides.noun(),
            in_a_row(&checked)
        );
        let (verdict, summary) = match (findings.first(), doubts.first()) {
            (Some(finding), _) => (Verdict::Diverged, finding.summary.clone()),
            (None, Some((reason, _))) => (Verdict::Inconclusive, reason.clone()),
            _ if parts.iter().any(|own| own.verdict == Some(Verdict::Noise)) => {
                let pointer = if notes.is_empty() { "" } else { ", but see the notes" };
                (Verdict::Noise, agrees + pointer)
            }
            _ => (Verdict::Identical, agrees),
        };
        Self {
            schema_version: SCHEMA_VERSION,
            verdict,
            summary,
            reference: sides.reference.name.clone(),
            candidate: match sides.candidate {
                Candidate::Server(server) => server.api().url().to_owned(),
                Candidate::Files(setup) => setup.name.clone(),
            },
            candidate_kind: sides.noun(),
            metrics: Metrics {
                checked_parts: checked.len(),
            },
            findings,
            parts,
            doubts: doubts
                .iter()
                .map(|(reason, step)| doubt_sentence(reason, Some(step)))
                .collect(),
            notes,
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// Each finding's summary, and what to look at.
    pub fn causes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.findings
            .iter()
            .map(|own| (own.summary.as_str(), own.look_at.as_str()))
    }

    #[cfg(feature = "schemars")]
    #[doc(hidden)]
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(Self)
    }

    fn paragraph(&self, finding: &Finding, is_first: bool) -> Paragraph {
        let mut lines = Vec::from_iter((!is_first).then(|| format!("Also: {}.", finding.summary)));
        lines.extend(finding.evidence.clone());
        let wanted = if finding.pattern == Pattern::Parser {
            "expected"
        } else {
            "reference"
        };
        for (side, shown) in [(wanted, &finding.reference), (self.candidate_kind, &finding.candidate)] {
            lines.extend(shown.iter().map(|shown| format!("{side:<9}  {shown}")));
        }
        lines.push(format!("Look at: {}.", finding.look_at));
        lines
    }
}

impl Forms for ChatReport {
    fn outline(&self, depth: Depth) -> Outline {
        let most = if depth == Depth::Whole {
            usize::MAX
        } else {
            FINDINGS_ON_ONE_SCREEN
        };
        let shown = self.findings.iter().take(most).enumerate();
        let mut paragraphs = Vec::from_iter(shown.map(|(index, finding)| self.paragraph(finding, index == 0)));
        if self.findings.len() > most {
            let others = count(self.findings.len() - most, "more finding");
            paragraphs.push(vec![format!("The JSON, Markdown and HTML reports have {others}.")]);
        }
        paragraphs.extend(
            self.doubts
                .iter()
                .map(|doubt| vec![doubt_under_headline(doubt, &self.summary)]),
        );
        let (mut rows, mut notes) = (
            vec![["part", "verdict", "coverage"].map(str::to_owned)],
            self.notes.clone(),
        );
        for Part {
            part,
            verdict,
            coverage,
            gaps,
        } in &self.parts
        {
            let verdict = match verdict {
                Some(Verdict::Diverged) => "DIVERGED".to_owned(),
                Some(verdict) => verdict.to_string(),
                None => "not checked".to_owned(),
            };
            rows.push([(*part).to_owned(), verdict, coverage.clone()]);
            notes.extend(
                gaps.iter()
                    .filter(|&gap| gap != coverage)
                    .map(|gap| format!("Not checked in {part}: {gap}.")),
            );
        }
        Outline {
            verdict: self.verdict,
            summary: self.summary.clone(),
            subject: format!("{} against {}", self.candidate, self.reference),
            picture: None,
            paragraphs,
            figures: Some(table(rows)),
            details: None,
            notes,
        }
    }

    fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("the report has only string keys") + "\n"
    }

    fn html(&self) -> String {
        outline_page(&self.outline(Depth::Whole), Vec::new())
    }

    fn junit(&self) -> String {
        let parts = self.parts.iter().map(|own| junit::Part {
            name: own.part.to_owned(),
            verdict: own.verdict,
            message: own.coverage.clone(),
        });
        junit::render(&self.outline(Depth::OneScreen), &Vec::from_iter(parts))
    }
}

/// As in "tokens, template and stops".
fn in_a_row(words: &[&str]) -> String {
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}
