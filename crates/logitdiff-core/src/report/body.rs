//! The report's data. Its JSON form is a public format, described by docs/report.schema.json.

use std::collections::BTreeMap;

use serde::Serialize;

use super::checkpoint::{CheckpointReport, Cost};
use super::diagnosis::Diagnosis;
use crate::explain::Pattern;
use crate::floor::PrecisionSource;
use crate::precision::Precision;
use crate::run::Basis;
use crate::verdict::{LayerResult, PartingKind, Place, RuleKind, Verdict};

pub const SCHEMA_VERSION: u32 = 1;

/// The report of `logitdiff compare`. Later releases may add keys. Sequences and positions count from 0.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(rename = "Report"))]
pub struct Body {
    pub schema_version: u32,
    /// By the user's rules where any are given, and otherwise the same as `opinion.verdict`.
    pub verdict: Verdict,
    /// The answer in a few words.
    pub summary: String,
    pub opinion: Opinion,
    pub reference: Input,
    pub candidate: Input,
    pub baselines: Vec<Input>,
    /// What the run with the least detail holds, and so what the error was measured on.
    pub basis: Basis,
    pub floor: FloorReport,
    pub metrics: Metrics,
    /// Best explanation first.
    pub findings: Vec<Finding>,
    pub rules: Vec<RuleResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggested_limits: Option<SuggestedLimits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power: Option<PowerReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skipped>,
    /// Where the two sides' tokens differ.
    pub partings: Vec<PartingReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layers: Option<LayersReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<RoutingReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointReport>,
    /// The positions furthest above their noise.
    pub worst: Vec<WorstPosition>,
    /// Guesses about the input, and hints.
    pub notes: Vec<String>,
}

/// The verdict of the check against noise, which leaves the user's rules aside.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Opinion {
    pub verdict: Verdict,
    pub summary: String,
    /// The geometric mean of the error's ratio to the noise.
    pub ratio: f32,
    /// The ratio that would fail by its size alone.
    pub limit: f32,
    /// What keeps the run from passing without failing it. Where there is no finding, the first has a next step.
    pub doubts: Vec<String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Input {
    pub name: String,
    pub holds: Basis,
    pub provenance: BTreeMap<String, String>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct FloorReport {
    /// False where the floor is assumed from the precision.
    pub measured: bool,
    pub precision: Precision,
    pub precision_source: PrecisionSource,
    /// The median noise, in the units of `metrics.error`.
    pub error: Option<f32>,
    /// The baseline's own figures.
    pub kl_mean: Option<f32>,
    pub kl_max: Option<f32>,
    pub max_abs_diff: Option<f32>,
}

/// Over the positions that were judged. A figure that the runs cannot give is null.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Metrics {
    pub sequences: usize,
    pub positions: usize,
    pub longest_position: u32,
    /// Positions with NaN or infinity. The other figures leave those values out.
    pub non_finite_positions: usize,
    /// On the values as stored, or on logprobs where a side holds only some.
    pub max_abs_diff: f32,
    pub max_rel_diff: f32,
    /// The RMS of a row's difference about its mean.
    pub error: Option<Distribution>,
    /// KL(reference || candidate) in nats.
    pub kl: Option<Distribution>,
    pub top1: Option<TopOne>,
    pub top_k: Option<TopK>,
    /// The mean entropy of the reference and of the candidate.
    pub entropy: Option<[f32; 2]>,
    pub actual_token: Option<ActualToken>,
    /// Only where the rows are hidden states or embeddings. KL and the tokens' figures then mean nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cosine: Option<Cosine>,
    /// The keys above that are estimated: from a golden, or from a part of very many logprobs.
    pub estimated: Vec<&'static str>,
    /// The keys above whose true values are at least these.
    pub lower_bounds: Vec<&'static str>,
}

#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Distribution {
    pub mean: f32,
    /// 95%, with sequences as the independent units.
    pub mean_interval: Option<[f32; 2]>,
    pub median: f32,
    pub p90: f32,
    pub p99: f32,
    pub max: f32,
}

/// Between the reference's row and the candidate's.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Cosine {
    pub mean: f32,
    pub min: f32,
}

#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TopOne {
    pub agreement: f32,
    pub agreement_interval: Option<[f32; 2]>,
    /// The reference's widest lead of its best token over its second, among the positions that disagree.
    pub widest_flipped_margin: Option<f32>,
}

/// Means over positions, each from 0 to 1.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TopK {
    pub k: u8,
    pub overlap: f32,
    pub jaccard: f32,
    pub rank_agreement: f32,
}

/// With r the candidate's logprob of the actual token minus the reference's.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ActualToken {
    pub positions: usize,
    pub mean_abs_diff: f32,
    pub max_abs_diff: f32,
    /// The mean of exp(r) - 1 - r.
    pub k3: f32,
    pub mean_exp_abs: f32,
    /// Of the reference and of the candidate.
    pub perplexity: [f32; 2],
    /// The candidate's perplexity over the reference's, minus 1.
    pub perplexity_change: f32,
    pub perplexity_change_interval: Option<[f32; 2]>,
}

#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    pub pattern: Pattern,
    pub summary: String,
    pub evidence: String,
    pub look_at: String,
    /// The ratio to the noise that is left once this is accounted for.
    pub remaining: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_position: Option<u32>,
    /// The first of the wrong positions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub positions: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sequences: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<u32>,
    /// The candidate's row t is the reference's row t + shift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shift: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cap: Option<f32>,
    /// The first and the last token id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<[u32; 2]>,
}

impl Finding {
    pub(super) fn new(pattern: Pattern, summary: String, evidence: String, look_at: impl Into<String>) -> Self {
        Self {
            pattern,
            summary,
            evidence,
            look_at: look_at.into(),
            remaining: None,
            first_position: None,
            positions: Vec::new(),
            sequences: Vec::new(),
            period: None,
            shift: None,
            scale: None,
            temperature: None,
            cap: None,
            ids: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    ExtraError,
    OnePosition,
    Temperature,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct RuleResult {
    pub rule: RuleKind,
    /// As the command writes it, whoever the caller is.
    pub flags: String,
    /// As the caller writes it, for sentences.
    #[serde(skip)]
    pub as_given: String,
    pub passed: bool,
    /// How many positions break it.
    pub failures: usize,
    /// The candidate's figure: for a tolerance, the atol that it would need.
    pub observed: Option<f32>,
    pub worst: Option<Place>,
    /// The same figure for a correct run.
    pub noise: Option<f32>,
    pub tighter_than_noise: Option<bool>,
    /// The faults of `power` that the rule would pass, by estimate.
    pub lets_through: Vec<FaultKind>,
    pub remark: Option<String>,
}

impl RuleResult {
    /// An accepted loss widens the check against noise, where any other rule replaces it.
    pub fn is_accepted_loss(&self) -> bool {
        matches!(self.rule, RuleKind::AcceptKl | RuleKind::AcceptPerplexity)
    }
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct SuggestedLimits {
    pub atol: f64,
    pub rtol: f64,
    pub max_kl: Option<f64>,
    pub rationale: String,
}

/// The smallest faults that the check against noise would have failed. Null where none would, or none can be modelled.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct PowerReport {
    pub summary: String,
    /// The RMS of random error added to every logit.
    pub extra_error: Option<f32>,
    /// The same at one typical position.
    pub one_position: Option<f32>,
    /// A relative change of the temperature.
    pub temperature: Option<f32>,
}

/// The positions that the user left out of the verdict.
#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Skipped {
    pub summary: String,
    pub positions: usize,
    pub max_kl: Option<f32>,
    pub max_abs_diff: f32,
    pub non_finite_positions: usize,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct PartingReport {
    pub sequence: usize,
    /// The index of the first token that differs.
    pub position: usize,
    /// The reference's token and the candidate's.
    pub tokens: [u32; 2],
    pub kind: PartingKind,
    /// By how much the sides differ on the gap between the two tokens.
    pub gap: Option<f32>,
    pub description: String,
}

#[derive(Clone, Default, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct LayersReport {
    pub summary: String,
    pub first_divergent: Option<usize>,
    pub first_divergent_state: Option<String>,
    /// The first of the positions at which its error is above the noise.
    pub positions: Vec<u32>,
    /// In the order of computation.
    pub states: Vec<LayerResult>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct RoutingReport {
    pub summary: String,
    pub faulty: bool,
    pub tokens: usize,
    /// Tokens that went to other experts in at least one layer, and such events in all layers.
    pub flipped_tokens: usize,
    pub flips: usize,
    /// Tokens whose first flip is no near tie.
    pub wide_flips: usize,
    pub baseline_flipped_tokens: Option<usize>,
    /// The share of the logits' squared error that lies at flipped tokens.
    pub error_share: f32,
    /// The first flips of the positions with the largest errors.
    pub loudest: Vec<FlipReport>,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct FlipReport {
    pub sequence: usize,
    pub position: u32,
    pub layer: usize,
    pub chosen: u16,
    pub instead_of: u16,
    pub margin: f32,
    pub near_tie: bool,
    pub description: String,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct WorstPosition {
    pub sequence: usize,
    pub position: u32,
    /// Null where the row holds NaN or infinity.
    pub ratio: Option<f32>,
    pub kl: Option<f32>,
    pub reference: Vec<Token>,
    pub candidate: Vec<Token>,
    /// The actual token's logprob on each side.
    pub actual: [Option<f32>; 2],
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Token {
    /// Null where a reply gave only the text.
    pub id: Option<u32>,
    /// With control characters and fragments of characters escaped.
    pub text: Option<String>,
    pub logprob: f32,
}

impl CheckpointReport {
    /// `metrics` are those of the checkpoint's weights against the original ones.
    pub fn with_cost(self, metrics: &Metrics) -> Self {
        let cost = Cost {
            kl: metrics.kl.as_ref().map(|kl| kl.mean),
            perplexity_change: metrics.actual_token.as_ref().map(|actual| actual.perplexity_change),
            top1_agreement: metrics.top1.as_ref().map(|top| top.agreement),
        };
        Self {
            cost: Some(cost),
            ..self
        }
    }
}
