//! A finished report, and its outline.

use serde::Deserialize;

use super::body::{Body, Step, WorstToken};
use super::page::{self, Profiles};
use crate::assess::Noise;
use crate::metrics::{CLIP, Metrics};
use logitdiff_core::Verdict;
use logitdiff_core::internal::render::Forms;
use logitdiff_core::internal::render::outline::{Depth, Details, Outline, Paragraph, Table, bar, table};
use logitdiff_core::internal::wording::{capitalised, count, flags_as_keywords, number, percent, times};

const SHOWN_TOKENS: usize = 3;
const SPARKLINE_BINS: usize = 64;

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

    /// For Python, whose users give keywords where the command's give flags.
    pub fn with_keywords(mut self) -> Self {
        self.body
            .doubts
            .iter_mut()
            .for_each(|doubt| *doubt = flags_as_keywords(doubt));
        self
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
        let step = body.step.map_or_else(String::new, |step| format!("step {step}, "));
        Outline {
            verdict: body.verdict,
            summary: body.summary.clone(),
            subject: format!("{}, in the layout: {}", body.dump, body.layout),
            picture: sparkline(&body.steps),
            paragraphs: paragraphs(body),
            figures: has_figures.then(|| figures(&body.metrics, &step)),
            details: (has_figures && !body.worst.is_empty()).then(|| Details {
                title: "Worst tokens",
                table: worst(&body.worst[..shown.min(body.worst.len())]),
            }),
            notes: body.notes.clone(),
        }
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
    let headline = format!("{}. ", capitalised(&body.summary));
    paragraphs.extend(
        body.doubts
            .iter()
            .map(|doubt| vec![doubt.strip_prefix(&headline).unwrap_or(doubt).to_owned()]),
    );
    paragraphs.extend(body.power.iter().map(|power| vec![power.clone()]));
    paragraphs
}

fn figures(metrics: &Metrics, step: &str) -> Table {
    let row = |name: &str, value: String, known_as: &str| [name.to_owned(), value, known_as.to_owned()];
    let clipping = format!("a weight over {CLIP} or under 1/{CLIP}");
    let header = format!(
        "{step}{} in {}",
        count(metrics.positions, "token"),
        count(metrics.sequences, "sequence")
    );
    table([
        row(&header, String::new(), "d = trainer - sampler"),
        row("k3", number(metrics.k3), "k3_kl, gen_kl_error, mismatch_kl"),
        row(
            "mean exp|d|",
            format!("{:.4}", metrics.token_mult_prob_error.min(1e9)),
            "token_mult_prob_error",
        ),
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
        row("effective sample size", percent(metrics.effective_sample_size), ""),
        row(
            "tokens that clipping touches",
            percent(metrics.clipped_tokens),
            &clipping,
        ),
        row(
            "sequences that clipping touches",
            percent(metrics.clipped_sequences),
            "the same, of their product",
        ),
    ])
}

fn worst(tokens: &[WorstToken]) -> Table {
    let logprob = |value: Option<f32>| value.map_or_else(|| "not finite".to_owned(), |value| format!("{value:.3}"));
    let row = |token: &WorstToken| {
        let context = if token.id.is_some() {
            format!("{} [{}]", token.context, token.token)
        } else {
            String::new()
        };
        [
            format!("{}:{}", token.sequence, token.position),
            logprob(token.trainer),
            logprob(token.sampler),
            context,
        ]
    };
    let header = ["sequence:position", "trainer", "sampler", "context [token]"].map(str::to_owned);
    table([header].into_iter().chain(tokens.iter().map(row)))
}

/// Each step's level over the first one's.
fn sparkline(steps: &[Step]) -> Option<String> {
    let (first, last) = (steps.iter().find_map(|step| step.step)?, steps.last()?.step?);
    let start = steps.iter().find_map(|step| step.level).filter(|_| steps.len() > 1)?;
    let loudest_of = |steps: &[Step]| steps.iter().filter_map(|step| step.level).fold(0.0, f32::max) / start;
    let loudest = loudest_of(steps);
    let bins = steps.chunks(steps.len().div_ceil(SPARKLINE_BINS));
    let bars: String = bins.map(|bin| bar(loudest_of(bin), loudest)).collect();
    Some(format!(
        "step {first} {bars} {last}, up to {} the first",
        times(loudest)
    ))
}
