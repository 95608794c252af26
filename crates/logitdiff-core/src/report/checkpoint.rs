//! The part of a comparison that is about the candidate's checkpoint: whether it is sound, and what it costs.

use serde::Serialize;
use serde_json::Value;

use crate::verdict::Verdict;
use crate::wording::{number, percent};

/// Only `--checkpoint` gives it. The rest of the report is then about the engine, against the reference's code run on
/// this checkpoint's weights.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct CheckpointReport {
    pub name: String,
    /// These three are as `logitdiff weights` gives them.
    pub verdict: Verdict,
    pub summary: String,
    pub findings: Vec<Value>,
    pub cost: Option<Cost>,
}

/// Of the checkpoint's weights against the original ones, both run by the reference's code.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Cost {
    pub kl: Option<f32>,
    /// As a share.
    pub perplexity_change: Option<f32>,
    pub top1_agreement: Option<f32>,
}

impl CheckpointReport {
    /// `engine` is the summary of the comparison itself.
    pub(crate) fn sentences(&self, engine_verdict: Verdict, engine: &str) -> Vec<String> {
        let mut sentences = vec![
            format!("The checkpoint: {}, as {}.", self.verdict, self.summary),
            format!("The engine, on those weights: {engine_verdict}, as {engine}."),
        ];
        if let Some(cost) = &self.cost {
            let figures = [
                cost.kl.map(|kl| format!("a mean KL of {}", number(kl))),
                cost.perplexity_change
                    .map(|change| format!("{} on perplexity", percent(change))),
                cost.top1_agreement
                    .map(|share| format!("the same top token at {}", percent(share))),
            ];
            sentences.push(format!(
                "The cost of those weights: {}.",
                figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
            ));
        }
        let look_at = self.findings.first().and_then(|finding| finding["look_at"].as_str());
        sentences.extend(look_at.map(|place| format!("Look at: {place}.")));
        sentences
    }
}
