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
    let setup = selection.setup();
    let positions = || selection.positions();
    let (estimated, lower_bounds) = match setup.poorer_side().basis {
        Basis::Dense | Basis::ActualToken => (vec![], vec![]),
        Basis::Sketch => (vec!["error", "kl"], vec!["max_abs_diff", "max_rel_diff"]),
        Basis::TopK if positions().all(|position| position.kl_coverage > WHOLE_COVERAGE) => (vec![], vec![]),
        Basis::TopK => (vec![], vec!["kl", "max_abs_diff", "max_rel_diff"]),
    };
    let metrics = Metrics {
        sequences: selection.sequences().count(),
        positions: selection.rows.len(),
        longest_position: positions().map(|position| position.index).max().unwrap_or(0),
        non_finite_positions: positions().filter(|position| position.fault.is_some()).count(),
        max_abs_diff: largest(positions().map(|position| position.gap.max_abs)),
        max_rel_diff: largest(positions().map(|position| position.gap.max_rel)),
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
    match selection.measurements.screened() {
        Some(totals) => over_all_logprobs(metrics, totals),
        None => metrics,
    }
}

/// `judged` are the figures of the part that the judge saw. Those that sums cannot give stay, as estimates.
fn over_all_logprobs(judged: Metrics, totals: &Totals) -> Metrics {
    let mean = |sum: f64| sum / totals.scored as f64;
    let finite = |value: f64| (value as f32).min(f32::MAX);
    let (reference, difference) = (mean(totals.reference), mean(totals.difference));
    let actual_token = (totals.scored > 0).then(|| ActualToken {
        positions: totals.scored,
        mean_abs_diff: finite(mean(totals.abs_difference)),
        max_abs_diff: totals.max_abs,
        k3: finite(mean(totals.k3)),
        mean_exp_abs: finite(mean(totals.exp_abs)),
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
    let cosines = || selection.positions().filter_map(|position| position.cosine);
    Some(Cosine {
        mean: stats::mean(cosines())?,
        min: cosines().fold(1.0, f32::min),
    })
}

fn entropy(selection: &Selection) -> Option<[f32; 2]> {
    let both = selection
        .positions()
        .filter_map(|position| position.reference.entropy.zip(position.candidate.entropy));
    let (reference, candidate): (Vec<f32>, Vec<f32>) = both.unzip();
    Some([stats::mean(reference)?, stats::mean(candidate)?])
}

/// Finite, since JSON has no infinity.
fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(0.0, f32::max).min(f32::MAX)
}

fn distribution(selection: &Selection, figure: fn(&Position) -> Option<f32>) -> Option<Distribution> {
    let figure = |position: &Position| figure(position).filter(|value| value.is_finite());
    let values: Vec<f32> = selection.positions().filter_map(figure).collect();
    let at = |share| stats::quantile(values.iter().copied(), share);
    let Estimate { mean, interval } = selection.estimate(figure)?;
    let mean_interval = interval.map(|ends| ends.map(|end| end.clamp(0.0, f32::MAX)));
    Some(Distribution {
        mean,
        mean_interval,
        median: at(0.5)?,
        p90: at(0.9)?,
        p99: at(0.99)?,
        max: at(1.0)?,
    })
}

fn top_one(selection: &Selection) -> Option<TopOne> {
    let Estimate {
        mean: agreement,
        interval,
    } = selection.estimate(|position| position.top_agrees().map(f32::from))?;
    let flipped = selection
        .positions()
        .filter(|position| position.top_agrees() == Some(false));
    Some(TopOne {
        agreement,
        agreement_interval: interval.map(|ends| ends.map(|end| end.clamp(0.0, 1.0))),
        widest_flipped_margin: stats::max(flipped.filter_map(|position| position.reference.margin())),
    })
}

fn top_k(selection: &Selection) -> Option<TopK> {
    let agreements = || {
        selection
            .positions()
            .map(|position| position.agreement)
            .filter(|agreement| agreement.depth > 0)
    };
    Some(TopK {
        k: agreements().map(|agreement| agreement.depth).max()?,
        overlap: stats::mean(agreements().map(Agreement::overlap))?,
        jaccard: stats::mean(agreements().map(Agreement::jaccard))?,
        rank_agreement: stats::mean(agreements().map(Agreement::rank_agreement))?,
    })
}

fn actual_token(selection: &Selection) -> Option<ActualToken> {
    let scored = || {
        selection
            .positions()
            .filter(|position| position.actual_difference().is_some())
    };
    let differences = || scored().filter_map(Position::actual_difference);
    let finite = |value: f32| value.min(f32::MAX);
    let perplexity =
        |logprob: fn(&Position) -> Option<f32>| Some(finite((-stats::mean(scored().filter_map(logprob))?).exp()));
    let Estimate { mean, interval } = selection.estimate(Position::actual_difference)?;
    let change = |mean: f32| finite((-mean).exp_m1());
    Some(ActualToken {
        positions: scored().count(),
        mean_abs_diff: stats::mean(differences().map(f32::abs))?,
        max_abs_diff: largest(differences().map(f32::abs)),
        k3: finite(stats::mean(
            differences().map(f64::from).map(|r| (r.exp_m1() - r) as f32),
        )?),
        mean_exp_abs: finite(stats::mean(differences().map(|r| r.abs().exp()))?),
        perplexity: [
            perplexity(|position| position.reference.actual)?,
            perplexity(|position| position.candidate.actual)?,
        ],
        perplexity_change: change(mean),
        perplexity_change_interval: interval.map(|[low, high]| [change(high), change(low)]),
    })
}

pub fn floor(selection: &Selection, floor: &Floor) -> FloorReport {
    let measured = floor.is_measured();
    let gaps = || {
        selection
            .positions()
            .filter_map(|position| position.noise)
            .filter(|_| measured)
    };
    FloorReport {
        measured,
        precision: floor.precision,
        precision_source: floor.source,
        error: stats::median(floor.sample.points.iter().map(|point| point.rms.noise)),
        kl_mean: stats::mean(gaps().filter_map(|gap| gap.kl)),
        kl_max: stats::max(gaps().filter_map(|gap| gap.kl)),
        max_abs_diff: stats::max(gaps().map(|gap| gap.max_abs)),
    }
}

pub fn skipped(selection: &Selection) -> Option<Skipped> {
    let skipped: Vec<&Position> = selection.skipped().collect();
    if skipped.is_empty() {
        return None;
    }
    let max_kl = stats::max(skipped.iter().filter_map(|position| position.gap.kl));
    let max_abs_diff = largest(skipped.iter().map(|position| position.gap.max_abs));
    let non_finite_positions = skipped.iter().filter(|position| position.fault.is_some()).count();
    let which = if skipped.iter().all(|position| position.index == 0) {
        "first position"
    } else {
        "position"
    };
    let summary = format!(
        "Skipped {}, with differences up to {}{}{}.",
        count(skipped.len(), which),
        number(max_abs_diff),
        max_kl.map_or_else(String::new, |kl| format!(" and KL up to {}", number(kl))),
        if non_finite_positions > 0 {
            format!(", and NaN or infinity in {non_finite_positions}")
        } else {
            String::new()
        },
    );
    Some(Skipped {
        summary,
        positions: skipped.len(),
        max_kl,
        max_abs_diff,
        non_finite_positions,
    })
}
