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
    /// The verdicts on the checkpoint and on the engine, and what the checkpoint's weights cost in accuracy.
    pub(crate) fn sentences(&self, engine_verdict: Verdict, engine_summary: &str) -> Vec<String> {
        let mut sentences = vec![
            format!("The checkpoint: {}, as {}.", self.verdict, self.summary),
            format!("The engine, on those weights: {engine_verdict}, as {engine_summary}."),
        ];
        if let Some(cost) = &self.cost {
            sentences.push(cost.sentence());
        }
        if let Some(finding) = self.findings.first()
            && let Some(place) = finding["look_at"].as_str()
        {
            sentences.push(format!("Look at: {place}."));
        }
        sentences
    }
}

impl Cost {
    fn sentence(&self) -> String {
        let mut figures = Vec::new();
        if let Some(kl) = self.kl {
            figures.push(format!("a mean KL of {}", number(kl)));
        }
        if let Some(change) = self.perplexity_change {
            figures.push(format!("a change in perplexity of {}", percent(change)));
        }
        if let Some(share) = self.top1_agreement {
            figures.push(format!("the same top token at {} of the positions", percent(share)));
        }
        format!(
            "The cost of those weights, against the original ones: {}.",
            figures.join(", ")
        )
    }
}
