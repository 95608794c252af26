//! The JSON report. Tensors have their names in the reference, and an error is an RMS over that of the values.

use serde::Serialize;
use serde_json::Value;

use logitdiff_core::Verdict;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(title = "logitdiff weights"))]
pub struct Body {
    pub schema_version: u32,
    pub verdict: Verdict,
    pub summary: String,
    pub reference: String,
    pub candidate: String,
    pub metrics: Metrics,
    /// Siblings with one fault make one finding.
    pub findings: Vec<Finding>,
    /// Why it cannot pass.
    pub doubts: Vec<String>,
    /// The ways in which the candidate stores the same values otherwise.
    pub conventions: Vec<String>,
    /// Where the candidate's names are its own: what each kind of tensor was taken to be, by its content.
    pub assumed_map: Vec<Mapping>,
    pub formats: Vec<Format>,
    pub tensors: Vec<Entry>,
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(rename = "WeightsMetrics"))]
pub struct Metrics {
    /// How many of each were compared.
    pub tensors: usize,
    pub values: usize,
    pub settings: usize,
    pub error: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "schemars", schemars(rename = "WeightsPattern"))]
pub enum Pattern {
    NonFinite,
    Transposed,
    Swapped,
    Permuted,
    Scaled,
    Offset,
    Missing,
    Different,
    Setting,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(rename = "WeightsFinding"))]
pub struct Finding {
    pub pattern: Pattern,
    pub summary: String,
    pub evidence: String,
    pub look_at: String,
    /// The first of `tensors`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    pub tensors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// The factor, the offset, or the candidate's setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

/// Both names have # for the layer and the expert.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Mapping {
    pub reference: String,
    pub candidate: String,
    /// Such as "transposed, from column 64". It is empty where the two are stored alike.
    pub form: String,
}

impl Finding {
    pub fn new(pattern: Pattern, summary: impl Into<String>, evidence: impl Into<String>, look_at: &str) -> Self {
        Self {
            pattern,
            summary: summary.into(),
            evidence: evidence.into(),
            look_at: look_at.to_owned(),
            tensor: None,
            tensors: Vec::new(),
            setting: None,
            value: None,
        }
    }
}

/// The matrices that the candidate stores in one format.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Format {
    pub format: String,
    pub matrices: usize,
    /// The medians.
    pub error: f32,
    pub expected: f32,
    pub largest_ratio: f32,
}

/// One tensor, or one expert or part of it.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Entry {
    pub tensor: String,
    /// Its name with # for its layer and its expert.
    pub kind: String,
    pub layer: Option<usize>,
    /// Its name and format in the candidate, unless it is missing.
    pub candidate: Option<String>,
    pub format: Option<String>,
    pub error: Option<f32>,
    /// The error over that which the format should give.
    pub ratio: Option<f32>,
    pub pattern: Option<Pattern>,
}
