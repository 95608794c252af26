//! A finished report, and its outline.

use serde::Deserialize;

use super::body::{Body, Step, WorstToken};
use super::page::{self, Profiles};
use crate::assess::Noise;
use crate::metrics::{CLIP, Metrics};
use logitdiff_core::Verdict;
use logitdiff_core::internal::render::Forms;
use logitdiff_core::internal::render::outline::{
    Depth, Details, Outline, Paragraph, Table, bar, doubt_under_headline, table,
};
use logitdiff_core::internal::wording::{count, number, percent, times};

const SHOWN_TOKENS: usize = 3;
/// With its labels, the sparkline of a long job just fits a line.
const MOST_SPARKLINE_BARS: usize = 48;

pub struct RolloutReport {
    body: Body,
    profiles: Profiles,
}

impl RolloutReport {
    pub(super) fn new(body: Body, profiles: Profiles) -> Self {
        Self { body, profiles }
    }

    pub fn verdict(&self) -> Verdict {
        self.body.verdict
    }

    /// What a step's JSON report says for use as a baseline. None for a report of anything else.
    pub fn baseline_from_json(report: &str) -> Option<(Verdict, Option<Noise>)> {
        let fields: serde_json::Value = serde_json::from_str(report).ok()?;
        let verdict = Verdict::deserialize(fields.get("verdict")?).ok()?;
        let noise = Option::deserialize(fields.get("noise")?).ok()?;
        Some((verdict, noise))
    }

    #[cfg(feature = "schemars")]
    #[doc(hidden)]
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(Body)
    }
}

impl Forms for RolloutReport {
    fn outline(&self, depth: Depth) -> Outline {
        let body = &self.body;
        let has_figures = body.noise.is_some() || !body.findings.is_empty();
        let shown = match depth {
            Depth::Whole => usize::MAX,
            Depth::OneScreen if body.verdict.passes() => 1,
            Depth::OneScreen => SHOWN_TOKENS,
        };
        let mut outline = Outline {
            verdict: body.verdict,
            summary: body.summary.clone(),
            subject: format!("{} (layout: {})", body.dump, body.layout),
            picture: sparkline(&body.steps),
            paragraphs: paragraphs(body),
            figures: None,
            details: None,
            notes: body.notes.clone(),
        };
        if has_figures {
            outline.figures = Some(figures(&body.metrics, body.step));
        }
        if has_figures && !body.worst.is_empty() {
            outline.details = Some(Details {
                title: "Worst tokens",
                table: worst(&body.worst, shown),
            });
        }
        outline
    }

    fn json(&self) -> String {
        serde_json::to_string_pretty(&self.body).expect("the report has only string keys") + "\n"
    }

    fn html(&self) -> String {
        page::render(&self.outline(Depth::Whole), &self.profiles, &self.body.steps)
    }
}

fn paragraphs(body: &Body) -> Vec<Paragraph> {
    let mut paragraphs = Vec::new();
    // There is one next step. A second fault may well be gone once the first is mended.
    for (index, finding) in body.findings.iter().enumerate() {
        paragraphs.push(match index {
            0 => vec![finding.evidence.clone(), format!("Look at: {}.", finding.look_at)],
            _ => vec![format!("Also: {}. {}", finding.summary, finding.evidence)],
        });
    }
    for doubt in &body.doubts {
        paragraphs.push(vec![doubt_under_headline(doubt, &body.summary)]);
    }
    if let Some(power) = &body.power {
        paragraphs.push(vec![power.clone()]);
    }
    paragraphs
}

/// Each figure, its value, and the name under which trainers log it or else its meaning.
fn figures(metrics: &Metrics, step: Option<u64>) -> Table {
    let mut size = format!(
        "{} in {}",
        count(metrics.positions, "token"),
        count(metrics.sequences, "sequence")
    );
    if let Some(step) = step {
        size = format!("step {step}, {size}");
    }
    let mean_exp = format!("{:.4}", metrics.token_mult_prob_error.min(1e9));
    let clipping = format!("exp(d) is over {CLIP} or under 1/{CLIP}");
    table([
        row(&size, String::new(), "d = trainer's logprob - sampler's"),
        row(
            "k3, the mean of exp(d) - 1 - d",
            number(metrics.k3),
            "k3_kl, gen_kl_error, mismatch_kl",
        ),
        row("mean exp|d|", mean_exp, "token_mult_prob_error"),
        row(
            "mean |d|",
            number(metrics.mean_abs_diff),
            "train_rollout_logprob_abs_diff",
        ),
        row(
            "mean difference of probabilities",
            number(metrics.rollout_probs_diff_mean),
            "rollout_probs_diff_mean",
        ),
        row(
            "effective sample size",
            percent(metrics.effective_sample_size),
            "of the importance weights exp(d)",
        ),
        row(
            "tokens that would be clipped",
            percent(metrics.clipped_tokens),
            &clipping,
        ),
        row(
            "sequences that would be clipped",
            percent(metrics.clipped_sequences),
            "likewise for the product of their exp(d)",
        ),
    ])
}

fn row(name: &str, value: String, known_as: &str) -> [String; 3] {
    [name.to_owned(), value, known_as.to_owned()]
}

fn worst(tokens: &[WorstToken], shown: usize) -> Table {
    let header = ["sequence:position", "trainer", "sampler", "context [token]"];
    let mut rows = vec![header.map(str::to_owned)];
    for token in tokens.iter().take(shown) {
        let context = match token.id {
            Some(_) => format!("{} [{}]", token.context, token.token),
            None => String::new(),
        };
        let place = format!("{}:{}", token.sequence, token.position);
        rows.push([place, logprob(token.trainer), logprob(token.sampler), context]);
    }
    table(rows)
}

fn logprob(value: Option<f32>) -> String {
    match value {
        Some(value) => format!("{value:.3}"),
        None => "not finite".to_owned(),
    }
}

/// Each step's typical error over the first one's.
fn sparkline(steps: &[Step]) -> Option<String> {
    if steps.len() < 2 {
        return None;
    }
    let (first, last) = (steps.iter().find_map(|step| step.step)?, steps.last()?.step?);
    let first_level = steps.iter().find_map(|step| step.level)?;
    let largest = highest_level(steps) / first_level;
    let mut bars = String::new();
    for bin in steps.chunks(steps.len().div_ceil(MOST_SPARKLINE_BARS)) {
        bars.push(bar(highest_level(bin) / first_level, largest));
    }
    Some(format!(
        "step {first} {bars} {last}, up to {} the first step's error",
        times(largest)
    ))
}

fn highest_level(steps: &[Step]) -> f32 {
    steps.iter().filter_map(|step| step.level).fold(0.0, f32::max)
}
