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

impl Profiles {
    pub fn of(batch: &Batch) -> Self {
        let is_finite = |token: &&Token| token.logprobs.difference().is_finite();
        let tokens: Vec<&Token> = batch.some_tokens(PLOTTED_TOKENS).filter(is_finite).collect();
        let width = tokens.iter().map(|token| token.position).max().unwrap_or(0) / POSITION_BINS + 1;
        let decades = |token: &Token| (-token.logprobs.surprise() / std::f32::consts::LN_10).clamp(RAREST_DECADE, 0.0);
        Self {
            by_probability: columns(
                &tokens,
                |token| (decades(token) * BINS_TO_A_DECADE).round() as i64,
                |bin| 10_f32.powf(bin as f32 / BINS_TO_A_DECADE),
            ),
            by_position: columns(
                &tokens,
                |token| i64::from(token.position / width),
                |bin| bin as f32 * width as f32,
            ),
        }
    }
}

/// The median difference in each bin, and the range of nine tokens in ten.
fn columns(tokens: &[&Token], bin_of: impl Fn(&Token) -> i64, place_of: impl Fn(i64) -> f32) -> Vec<Column> {
    let mut bins: BTreeMap<i64, Vec<f32>> = BTreeMap::new();
    for token in tokens {
        bins.entry(bin_of(token)).or_default().push(token.logprobs.difference());
    }
    let column = |(bin, differences): (i64, Vec<f32>)| {
        let quantile = |share| stats::quantile(differences.iter().copied(), share).unwrap_or(0.0);
        Column {
            x: place_of(bin),
            low: quantile(0.05),
            middle: quantile(0.5),
            high: quantile(0.95),
            is_marked: false,
        }
    };
    bins.into_iter().map(column).collect()
}

pub fn render(outline: &Outline, profiles: &Profiles, steps: &[Step]) -> String {
    const SPREAD: &str = "The trainer's logprob minus the sampler's: its median, and the range of nine tokens in ten.";
    let step_column = |step: &Step| {
        let size = Some(step.metrics.mean_abs_diff as f32).filter(|&size| size > 0.0)?;
        let is_marked = step.verdict == Verdict::Diverged;
        Some(Column {
            x: step.step? as f32,
            low: size,
            middle: size,
            high: size,
            is_marked,
        })
    };
    let by_step: Vec<Column> = steps.iter().filter_map(step_column).collect();
    let plots = [
        (
            "Difference against step",
            "The mean absolute difference. Steps that diverge are marked.",
            Plot::new(&by_step, Scale::Linear, Scale::Logarithmic),
        ),
        (
            "Difference against probability",
            SPREAD,
            Plot::new(&profiles.by_probability, Scale::Logarithmic, Scale::Linear),
        ),
        (
            "Difference against position",
            SPREAD,
            Plot::new(&profiles.by_position, Scale::Linear, Scale::Linear),
        ),
    ];
    let figures = plots
        .into_iter()
        .filter_map(|(title, caption, plot)| Some(Figure::new(title, caption, &plot?)));
    outline_page(outline, figures.collect())
}
