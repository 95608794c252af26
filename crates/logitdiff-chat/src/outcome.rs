//! What one part of the check has found.

use serde::Serialize;

use crate::server::Refusal;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    /// The same text gives other ids, or the same ids another text.
    Tokens,
    /// A BOS, an EOS or another special token is added, lost or split.
    SpecialTokens,
    Template,
    Stop,
    Defaults,
    Parser,
    Media,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Finding {
    pub pattern: Pattern,
    pub summary: String,
    /// A sentence on what shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// Each side around the difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
    pub look_at: String,
    /// The shortest text that shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The shortest conversation that shows it, as the body of a request to a chat route. It is JSON in a string,
    /// since the order of its keys matters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

impl Finding {
    pub fn new(pattern: Pattern, summary: String, look_at: &str) -> Self {
        Self {
            pattern,
            summary,
            evidence: None,
            reference: None,
            candidate: None,
            look_at: look_at.to_owned(),
            text: None,
            request: None,
        }
    }

    pub fn showing(self, evidence: String, [reference, candidate]: [String; 2]) -> Self {
        Self {
            evidence: Some(evidence),
            reference: Some(reference),
            candidate: Some(candidate),
            ..self
        }
    }
}

#[derive(Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// What was checked. It is empty if nothing was.
    pub checked: Vec<String>,
    /// What was not checked, and why. None of it forbids a pass.
    pub gaps: Vec<String>,
    /// What forbids a pass: a clause, and the next step.
    pub doubts: Vec<(String, String)>,
    pub notes: Vec<String>,
    /// Whether a difference was allowed for, or the evidence was too coarse to show every one.
    pub is_inexact: bool,
}

impl Outcome {
    pub fn skipped(reason: &str) -> Self {
        Self {
            gaps: vec![reason.to_owned()],
            ..Self::default()
        }
    }

    pub fn refused(what: &str, refusal: &Refusal) -> Self {
        let mut outcome = Self::default();
        if !outcome.doubt_if_broken(what, refusal) {
            outcome.gaps.push(refusal.words.clone());
        }
        outcome
    }

    /// What a server does not offer allows a pass, but not what it breaks down on. Returns whether it did.
    pub fn doubt_if_broken(&mut self, what: &str, refusal: &Refusal) -> bool {
        // llama.cpp gives HTTP 500 for a feature that it was started without, too.
        let is_broken = refusal.is_failure() && !refusal.words.contains("not supported");
        if is_broken {
            let reason = format!("{what} could not be checked, as {}", refusal.words);
            self.doubt(reason, "Check the server's log.");
        }
        is_broken
    }

    /// Findings with the same summary have the same cause, and the first stands for all.
    pub fn find(&mut self, finding: Finding) {
        if self.findings.iter().all(|own| own.summary != finding.summary) {
            self.findings.push(finding);
        }
    }

    pub fn allow(&mut self, note: String) {
        self.is_inexact = true;
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn leave_out(&mut self, gap: String) {
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    pub fn doubt(&mut self, reason: String, next_step: &str) {
        if self.doubts.iter().all(|(own, _)| *own != reason) {
            self.doubts.push((reason, next_step.to_owned()));
        }
    }
}
