//! The JSON report. d is the trainer's logprob minus the sampler's, and a position counts from a response's first
//! sampled token.

use serde::Serialize;

use crate::assess::{Axis, Noise};
use crate::metrics::Metrics;
use logitdiff_core::Pattern;
use logitdiff_core::Verdict;

pub const SCHEMA_VERSION: u32 = 1;

/// For a folder, all but `steps` is of the first step that failed, or was in doubt, or else of the last.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(title = "logitdiff rollouts"))]
pub struct Body {
    pub schema_version: u32,
    pub verdict: Verdict,
    pub summary: String,
    pub dump: String,
    /// The trainer whose names it has.
    pub layout: &'static str,
    pub step: Option<u64>,
    pub metrics: Metrics,
    /// The best explanation first.
    pub findings: Vec<Finding>,
    /// Why it cannot pass.
    pub doubts: Vec<String>,
    /// For a pass, the faults that are too small for it to rule out.
    pub power: Option<String>,
    pub noise: Option<Noise>,
    pub baseline: Option<Noise>,
    pub worst: Vec<WorstToken>,
    pub steps: Vec<Step>,
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Step {
    pub step: Option<u64>,
    pub verdict: Verdict,
    /// That of its first finding.
    pub pattern: Option<Pattern>,
    /// The geometric mean of its errors, and that over its baseline's.
    pub level: Option<f32>,
    pub ratio: Option<f32>,
    pub metrics: Metrics,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(rename = "RolloutFinding"))]
pub struct Finding {
    pub pattern: Pattern,
    pub summary: String,
    pub evidence: String,
    pub look_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_step: Option<u64>,
    /// Where it starts, and what that counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_position: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_turn: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axis: Option<Axis>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sequences: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub positions: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<u32>,
    /// `trainer` or `sampler`: the one that lacks the temperature, is truncated, or lacks values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub side: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f32>,
    /// The share of the probability that a truncation keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mass: Option<f32>,
    /// The trainer's value for token i is the sampler's for token i + shift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shift: Option<i64>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct WorstToken {
    pub sequence: usize,
    pub position: u32,
    pub rank: Option<u32>,
    /// Null where not finite.
    pub trainer: Option<f32>,
    pub sampler: Option<f32>,
    pub id: Option<u32>,
    /// The token and those before it: as text with a tokenizer, and else as ids.
    pub token: String,
    pub context: String,
}

impl Finding {
    pub fn new(pattern: Pattern, summary: String, evidence: String, look_at: &str) -> Self {
        Self {
            pattern,
            summary,
            evidence,
            look_at: look_at.to_owned(),
            first_step: None,
            first_position: None,
            first_turn: None,
            axis: None,
            sequences: Vec::new(),
            positions: Vec::new(),
            ranks: Vec::new(),
            side: None,
            temperature: None,
            mass: None,
            shift: None,
        }
    }
}
