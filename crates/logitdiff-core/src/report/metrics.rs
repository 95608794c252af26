//! The figures that people expect beside a verdict.

use super::body::{ActualToken, Cosine, Distribution, FloorReport, Metrics, Skipped, TopK, TopOne};
use crate::floor::Floor;
use crate::measure::{Agreement, Position, Totals};
use crate::run::Basis;
use crate::selection::{Estimate, Selection};
use crate::stats;
use crate::wording::{count, number};

/// Listed tokens that hold this much of the probability leave nothing for the figures to miss.
const WHOLE_COVERAGE: f32 = 0.99999;

pub fn metrics(selection: &Selection) -> Metrics {
    let (mut longest_position, mut non_finite_positions) = (0, 0);
    let (mut max_abs_diff, mut max_rel_diff) = (0.0_f32, 0.0_f32);
    let mut lists_everything = true;
    for position in selection.positions() {
        longest_position = longest_position.max(position.index);
        non_finite_positions += usize::from(position.fault.is_some());
        max_abs_diff = max_abs_diff.max(position.gap.max_abs);
        max_rel_diff = max_rel_diff.max(position.gap.max_rel);
        lists_everything &= position.kl_coverage > WHOLE_COVERAGE;
    }
    let (estimated, lower_bounds) = match selection.setup().poorer_side().basis {
        Basis::Dense | Basis::ActualToken => (vec![], vec![]),
        Basis::Sketch => (vec!["error", "kl"], vec!["max_abs_diff", "max_rel_diff"]),
        Basis::TopK if lists_everything => (vec![], vec![]),
        Basis::TopK => (vec![], vec!["kl", "max_abs_diff", "max_rel_diff"]),
    };
    let metrics = Metrics {
        sequences: selection.sequences().count(),
        positions: selection.rows.len(),
        longest_position,
        non_finite_positions,
        max_abs_diff: finite(max_abs_diff),
        max_rel_diff: finite(max_rel_diff),
        error: distribution(selection, |position| Some(position.gap.error)),
        kl: distribution(selection, |position| position.gap.kl),
        top1: top_one(selection),
        top_k: top_k(selection),
        entropy: entropy(selection),
        actual_token: actual_token(selection),
        cosine: cosine(selection),
        estimated,
        lower_bounds,
    };
    if selection.setup().side_with_only_ranks().is_some() {
        return without_scores(metrics);
    }
    match selection.measurements.screened() {
        Some(totals) => over_all_logprobs(metrics, totals),
        None => metrics,
    }
}

/// The figures that the order of the likeliest tokens gives.
fn without_scores(mut metrics: Metrics) -> Metrics {
    (metrics.error, metrics.actual_token) = (None, None);
    if let Some(top) = &mut metrics.top1 {
        top.widest_flipped_margin = None;
    }
    metrics
}

/// JSON has no infinity.
fn finite(value: impl Into<f64>) -> f32 {
    (value.into() as f32).min(f32::MAX)
}

/// Of a very large run, the judge sees only a part, whose figures are `judged`. Sums over all of the run replace those
/// that they can give, and the others stay as estimates.
fn over_all_logprobs(judged: Metrics, totals: &Totals) -> Metrics {
    let scored = totals.scored as f64;
    let (reference, difference) = (totals.reference / scored, totals.difference / scored);
    let actual_token = (totals.scored > 0).then_some(ActualToken {
        positions: totals.scored,
        mean_abs_diff: finite(totals.abs_difference / scored),
        max_abs_diff: totals.max_abs,
        k3: finite(totals.k3 / scored),
        mean_exp_abs: finite(totals.exp_abs / scored),
        perplexity: [finite((-reference).exp()), finite((-reference - difference).exp())],
        perplexity_change: finite((-difference).exp_m1()),
        perplexity_change_interval: None,
    });
    Metrics {
        sequences: totals.sequences,
        positions: totals.positions,
        longest_position: totals.longest_position,
        non_finite_positions: totals.non_finite_positions,
        max_abs_diff: judged.max_abs_diff.max(totals.max_abs),
        max_rel_diff: judged.max_rel_diff.max(totals.max_rel).min(f32::MAX),
        actual_token,
        estimated: vec!["error"],
        ..judged
    }
}

fn cosine(selection: &Selection) -> Option<Cosine> {
    let cosines: Vec<f32> = selection.positions().filter_map(|position| position.cosine).collect();
    Some(Cosine {
        min: cosines.iter().copied().fold(1.0, f32::min),
        mean: stats::mean(cosines)?,
    })
}

fn entropy(selection: &Selection) -> Option<[f32; 2]> {
    let (mut of_reference, mut of_candidate) = (Vec::new(), Vec::new());
    for position in selection.positions() {
        if let (Some(reference), Some(candidate)) = (position.reference.entropy, position.candidate.entropy) {
            of_reference.push(reference);
            of_candidate.push(candidate);
        }
    }
    Some([stats::mean(of_reference)?, stats::mean(of_candidate)?])
}

fn distribution(selection: &Selection, figure: fn(&Position) -> Option<f32>) -> Option<Distribution> {
    let finite_figure = |position: &Position| figure(position).filter(|value| value.is_finite());
    let values: Vec<f32> = selection.positions().filter_map(finite_figure).collect();
    let quantile = |share| stats::quantile(values.iter().copied(), share);
    let estimate = selection.estimate(finite_figure)?;
    Some(Distribution {
        mean: estimate.mean,
        mean_interval: interval_up_to(&estimate, f32::MAX),
        median: quantile(0.5)?,
        p90: quantile(0.9)?,
        p99: quantile(0.99)?,
        max: quantile(1.0)?,
    })
}

/// The interval of a figure that lies between 0 and `most`.
fn interval_up_to(estimate: &Estimate, most: f32) -> Option<[f32; 2]> {
    let [low, high] = estimate.interval?;
    Some([low.clamp(0.0, most), high.clamp(0.0, most)])
}

fn top_one(selection: &Selection) -> Option<TopOne> {
    let estimate = selection.estimate(|position| position.top_agrees().map(f32::from))?;
    let mut flipped_margins = Vec::new();
    for position in selection.positions() {
        if position.top_agrees() == Some(false) {
            flipped_margins.extend(position.reference.margin());
        }
    }
    Some(TopOne {
        agreement: estimate.mean,
        agreement_interval: interval_up_to(&estimate, 1.0),
        widest_flipped_margin: stats::max(flipped_margins),
    })
}

fn top_k(selection: &Selection) -> Option<TopK> {
    let mut k = 0;
    let mut agreements = Vec::new();
    for position in selection.positions() {
        if position.agreement.depth > 0 {
            k = k.max(position.agreement.depth);
            agreements.push(position.agreement);
        }
    }
    let mean_of = |figure: fn(Agreement) -> f32| stats::mean(agreements.iter().copied().map(figure));
    Some(TopK {
        k,
        overlap: mean_of(Agreement::overlap)?,
        jaccard: mean_of(Agreement::jaccard)?,
        rank_agreement: mean_of(Agreement::rank_agreement)?,
    })
}

fn actual_token(selection: &Selection) -> Option<ActualToken> {
    let (mut of_reference, mut of_candidate, mut differences) = (Vec::new(), Vec::new(), Vec::new());
    for position in selection.positions() {
        if let Some(difference) = position.actual_difference() {
            of_reference.extend(position.reference.actual);
            of_candidate.extend(position.candidate.actual);
            differences.push(difference);
        }
    }
    let sizes = differences.iter().copied().map(f32::abs);
    let estimate = selection.estimate(Position::actual_difference)?;
    Some(ActualToken {
        positions: differences.len(),
        mean_abs_diff: stats::mean(sizes.clone())?,
        max_abs_diff: finite(sizes.clone().fold(0.0, f32::max)),
        k3: finite(stats::mean(differences.iter().copied().map(k3))?),
        mean_exp_abs: finite(stats::mean(sizes.map(f32::exp))?),
        perplexity: [perplexity(of_reference)?, perplexity(of_candidate)?],
        perplexity_change: perplexity_change(estimate.mean),
        // Higher logprobs mean a lower perplexity, so the ends swap.
        perplexity_change_interval: estimate.interval.map(|[low, high]| [high, low].map(perplexity_change)),
    })
}

/// exp(r) - 1 - r, in f64 since the terms nearly cancel.
fn k3(difference: f32) -> f32 {
    let r = f64::from(difference);
    (r.exp_m1() - r) as f32
}

fn perplexity(logprobs: Vec<f32>) -> Option<f32> {
    Some(finite((-stats::mean(logprobs)?).exp()))
}

/// The candidate's perplexity over the reference's, minus 1.
fn perplexity_change(mean_difference: f32) -> f32 {
    finite((-mean_difference).exp_m1())
}

pub fn floor(selection: &Selection, floor: &Floor) -> FloorReport {
    let (mut baseline_kls, mut baseline_differences) = (Vec::new(), Vec::new());
    if floor.is_measured() {
        for gap in selection.positions().filter_map(|position| position.noise) {
            baseline_kls.extend(gap.kl);
            baseline_differences.push(gap.max_abs);
        }
    }
    FloorReport {
        measured: floor.is_measured(),
        precision: floor.precision,
        precision_source: floor.source,
        error: stats::median(floor.sample.points.iter().map(|point| point.rms.noise)),
        kl_mean: stats::mean(baseline_kls.iter().copied()),
        kl_max: stats::max(baseline_kls),
        max_abs_diff: stats::max(baseline_differences),
    }
}

pub fn skipped(selection: &Selection) -> Option<Skipped> {
    let skipped: Vec<&Position> = selection.skipped().collect();
    if skipped.is_empty() {
        return None;
    }
    let (mut kls, mut max_abs_diff, mut non_finite_positions) = (Vec::new(), 0.0_f32, 0);
    let mut which = "first position";
    for position in &skipped {
        kls.extend(position.gap.kl);
        max_abs_diff = finite(max_abs_diff.max(position.gap.max_abs));
        non_finite_positions += usize::from(position.fault.is_some());
        if position.index > 0 {
            which = "position";
        }
    }
    let max_kl = stats::max(kls);
    let mut summary = format!(
        "Skipped {}, with differences up to {}",
        count(skipped.len(), which),
        number(max_abs_diff)
    );
    if let Some(kl) = max_kl {
        summary += &format!(" and KL up to {}", number(kl));
    }
    if non_finite_positions > 0 {
        summary += &format!(", and NaN or infinity in {non_finite_positions}");
    }
    summary.push('.');
    Some(Skipped {
        summary,
        positions: skipped.len(),
        max_kl,
        max_abs_diff,
        non_finite_positions,
    })
}
