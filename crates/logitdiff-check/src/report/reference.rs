//! What `compare` and `chat` have found against the reference, as two more relations.

use logitdiff_core::Verdict;

use super::body::{Finding, RelationResult};
use super::doubts::Reason;
use super::occasion::Occasion;
use crate::scenario::Kind;

#[derive(Default)]
pub struct AgainstReference {
    pub findings: Vec<Finding>,
    pub relations: Vec<RelationResult>,
    pub reasons: Vec<Reason>,
}

pub fn against_reference(occasion: &Occasion) -> AgainstReference {
    let mut all = AgainstReference::default();
    if let Some(report) = occasion.reference {
        let summary = format!("against the reference, {}", report.summary());
        let cause = (summary.as_str(), "the model's definition, its weights and its settings");
        let causes = (report.verdict() == Verdict::Diverged).then_some(cause);
        all.add(Kind::Reference, report.verdict(), report.summary(), causes.into_iter());
    }
    match &occasion.chat {
        Some(Ok(report)) => all.add(Kind::Chat, report.verdict(), report.summary(), report.causes()),
        Some(Err(reason)) => {
            let summary = format!("the tokenizer and the template could not be checked: {reason}");
            all.add(Kind::Chat, Verdict::Inconclusive, &summary, std::iter::empty());
        }
        None => {}
    }
    all
}

impl AgainstReference {
    /// Each of `causes` is a summary and what to look at.
    fn add<'a>(
        &mut self,
        relation: Kind,
        verdict: Verdict,
        summary: &str,
        causes: impl Iterator<Item = (&'a str, &'a str)>,
    ) {
        let command = if relation == Kind::Chat { "chat" } else { "compare" };
        let next_step = format!("`logitdiff {command}` with the same two sides gives the whole report.");
        for (cause, look_at) in causes {
            self.findings.push(Finding::new(
                relation,
                cause.to_owned(),
                next_step.clone(),
                look_at.to_owned(),
            ));
        }
        if verdict == Verdict::Inconclusive {
            self.reasons
                .push((format!("against the reference, {summary}"), next_step));
        }
        self.relations.push(RelationResult {
            relation,
            verdict: Some(verdict),
            coverage: summary.to_owned(),
        });
    }
}
