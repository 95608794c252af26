//! The page's plots: the difference against probability, position and step.

use std::collections::BTreeMap;

use super::body::Step;
use crate::batch::{Batch, Token};
use logitdiff_core::Verdict;
use logitdiff_core::internal::render::html::plot::{Column, Plot, Scale};
use logitdiff_core::internal::render::html::{Figure, outline_page};
use logitdiff_core::internal::render::outline::Outline;
use logitdiff_core::internal::stats;

const PLOTTED_TOKENS: usize = 100_000;
const POSITION_BINS: u32 = 64;
const BINS_TO_A_DECADE: f32 = 8.0;
const RAREST_DECADE: f32 = -6.0;

/// How the difference is spread in one batch.
pub struct Profiles {
    by_probability: Vec<Column>,
    by_position: Vec<Column>,
}

/// The tokens' differences, by the number of their bin.
type Bins = BTreeMap<i64, Vec<f32>>;

impl Profiles {
    pub fn of(batch: &Batch) -> Self {
        let mut tokens: Vec<&Token> = batch.some_tokens(PLOTTED_TOKENS).collect();
        tokens.retain(|token| token.logprobs.difference().is_finite());
        let last_position = tokens.iter().map(|token| token.position).max().unwrap_or(0);
        let positions_a_bin = last_position / POSITION_BINS + 1;

        let (mut probability_bins, mut position_bins) = (Bins::new(), Bins::new());
        for token in tokens {
            let log10_probability = (-token.logprobs.surprise() / std::f32::consts::LN_10).clamp(RAREST_DECADE, 0.0);
            let probability_bin = (log10_probability * BINS_TO_A_DECADE).round() as i64;
            let position_bin = i64::from(token.position / positions_a_bin);
            let difference = token.logprobs.difference();
            probability_bins.entry(probability_bin).or_default().push(difference);
            position_bins.entry(position_bin).or_default().push(difference);
        }

        let (mut by_probability, mut by_position) = (Vec::new(), Vec::new());
        for (bin, differences) in probability_bins {
            by_probability.push(column(10_f32.powf(bin as f32 / BINS_TO_A_DECADE), &differences));
        }
        for (bin, differences) in position_bins {
            by_position.push(column(bin as f32 * positions_a_bin as f32, &differences));
        }
        Self {
            by_probability,
            by_position,
        }
    }
}

/// The median difference in a bin, and the range of nine tokens in ten.
fn column(x: f32, differences: &[f32]) -> Column {
    let quantile = |share| stats::quantile(differences.iter().copied(), share).unwrap_or(0.0);
    Column {
        x,
        low: quantile(0.05),
        middle: quantile(0.5),
        high: quantile(0.95),
        is_marked: false,
    }
}

/// None for a step without a number, or without a difference to show on a logarithmic scale.
fn step_column(step: &Step) -> Option<Column> {
    let size = step.metrics.mean_abs_diff as f32;
    (size > 0.0).then_some(Column {
        x: step.step? as f32,
        low: size,
        middle: size,
        high: size,
        is_marked: step.verdict == Verdict::Diverged,
    })
}

pub fn render(outline: &Outline, profiles: &Profiles, steps: &[Step]) -> String {
    const SPREAD: &str = "The trainer's logprob minus the sampler's: its median, and the range of nine tokens in ten.";
    let by_step: Vec<Column> = steps.iter().filter_map(step_column).collect();
    let mut figures = Vec::new();
    if let Some(plot) = Plot::new(&by_step, Scale::Linear, Scale::Logarithmic) {
        let caption = "The mean absolute difference of the logprobs. Steps that diverge are marked.";
        figures.push(Figure::new("Difference against step", caption, &plot));
    }
    if let Some(plot) = Plot::new(&profiles.by_probability, Scale::Logarithmic, Scale::Linear) {
        figures.push(Figure::new("Difference against probability", SPREAD, &plot));
    }
    if let Some(plot) = Plot::new(&profiles.by_position, Scale::Positions, Scale::Linear) {
        figures.push(Figure::new("Difference against position", SPREAD, &plot));
    }
    outline_page(outline, figures)
}
