//! The JSON report.

use logitdiff_core::Verdict;
use serde::Serialize;

use crate::scenario::Kind;

pub const SCHEMA_VERSION: u32 = 1;

/// The report of `logitdiff check`.
#[derive(Clone, Serialize)]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(title = "logitdiff check")
)]
pub struct Body {
    pub schema_version: u32,
    pub verdict: Verdict,
    pub summary: String,
    pub server: String,
    pub engine: String,
    pub model: Option<String>,
    /// With it, a run chooses the same scenarios and nearly the same words.
    pub seed: u32,
    pub metrics: Metrics,
    /// The confirmed faults, the gravest first.
    pub findings: Vec<Finding>,
    pub relations: Vec<RelationResult>,
    /// What was neither confirmed nor cleared.
    pub doubts: Vec<String>,
    /// Where the server stopped answering, the requests that it had, as commands.
    pub in_flight: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Metrics {
    pub requests: usize,
    /// The rows that were compared in first trials.
    pub rows: usize,
    pub draws: usize,
    pub seconds: f64,
    /// The median error between decoding and a prefill, in nats, without any trigger. It is 0 where they are identical.
    pub noise: f32,
    /// A row with a larger error is followed up.
    pub limit: f32,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Finding {
    pub relation: Kind,
    pub summary: String,
    pub evidence: String,
    pub look_at: String,
    /// Whether a request was given tokens that only another request has.
    pub leaks: bool,
    /// The share of trials with fresh prompts that showed it. For a token that its settings forbid, the share of draws.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f32>,
    /// The first position that is wrong, in the shrunk scenario.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_position: Option<usize>,
    /// How many requests show it, besides those that they are compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<usize>,
    /// The file that `--replay` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
    /// One trial that showed it, as commands for a shell.
    pub curl: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct RelationResult {
    pub relation: Kind,
    /// Null where its path was not taken, or nothing shows that it was.
    pub verdict: Option<Verdict>,
    /// How it is known that its path was taken, or why it was not.
    pub coverage: String,
}

impl Finding {
    pub fn new(relation: Kind, summary: String, evidence: String, look_at: String) -> Self {
        Self {
            relation,
            summary,
            evidence,
            look_at,
            leaks: false,
            rate: None,
            first_position: None,
            requests: None,
            replay: None,
            curl: Vec::new(),
        }
    }
}
