//! A comparison's two tables: its figures beside the noise's, and its worst positions.

use crate::render::outline::{Depth, Table, table};
use crate::report::body::{Body, Metrics, RuleResult, Token};
use crate::run::Basis;
use crate::wording::{count, number, percent, times};

const SHOWN_POSITIONS: usize = 3;
/// In characters. The text of a longer token is cut.
const LONGEST_TOKEN: usize = 14;

/// A header, then a row for each figure: its name, the candidate's value and the noise's.
pub fn figures(body: &Body) -> Table {
    let (metrics, floor) = (&body.metrics, &body.floor);
    // No error is measured where a side holds only the order of its likeliest tokens.
    if let (None, Some(best), Some(top)) = (&metrics.error, &metrics.top1, &metrics.top_k) {
        return table(vec![
            [count(metrics.positions, "position"), "candidate".to_owned()],
            ["same top token".to_owned(), percent(best.agreement)],
            [format!("shared among the top {}", top.k), percent(top.overlap)],
        ]);
    }
    let origin = if floor.measured { "baseline" } else { "assumed" };
    let mut rows = vec![[
        count(metrics.positions, "position"),
        "candidate".to_owned(),
        format!("noise ({} {origin})", floor.precision),
    ]];
    if let Some(error) = &metrics.error {
        rows.push(row(
            "median error",
            qualified(metrics, "error", error.median),
            floor.error,
        ));
    }
    let max_abs_diff = qualified(metrics, "max_abs_diff", metrics.max_abs_diff);
    let largest_difference = row("largest difference", max_abs_diff, floor.max_abs_diff);

    // Embeddings have no tokens, and so none of the figures below.
    if let Some(cosine) = &metrics.cosine {
        let cosines = format!("{:.6}, {:.6}", cosine.mean, cosine.min);
        rows.extend([row("mean, lowest cosine", cosines, None), largest_difference]);
        return table(rows);
    }

    // Users of a quantised model want to know how much it loses, and how certain that figure is.
    let is_lossy = floor.precision.is_quantised() || body.rules.iter().any(RuleResult::is_accepted_loss);
    if let Some(kl) = &metrics.kl {
        let mut mean = qualified(metrics, "kl", kl.mean);
        if is_lossy {
            mean += &interval(kl.mean_interval, number);
        }
        rows.push(row("mean KL", mean, floor.kl_mean));
        if is_lossy {
            let quantiles = format!("{}, {}", number(kl.median), number(kl.p99));
            rows.push(row("median, 99% KL", quantiles, None));
        }
        rows.push(row("largest KL", qualified(metrics, "kl", kl.max), floor.kl_max));
    }
    rows.push(largest_difference);
    if let Some(top) = &metrics.top1 {
        let mut agreement = percent(top.agreement);
        if is_lossy {
            agreement += &interval(top.agreement_interval, percent);
        }
        rows.push(row("same top token", agreement, None));
    }
    if let Some(actual) = &metrics.actual_token {
        if is_lossy {
            let change = percent(actual.perplexity_change) + &interval(actual.perplexity_change_interval, percent);
            rows.push(row("perplexity change", change, None));
        }
        if body.basis < Basis::Sketch {
            let rl_figures = format!("{}, {:.4}", number(actual.k3), actual.mean_exp_abs);
            rows.push(row("k3, mean exp|logprob difference|", rl_figures, None));
        }
    }
    table(rows)
}

fn row(name: &str, candidate: String, noise: Option<f32>) -> [String; 3] {
    [name.to_owned(), candidate, noise.map(number).unwrap_or_default()]
}

/// The figure that the JSON report calls `key`, marked where it is only an estimate or a lower bound.
fn qualified(metrics: &Metrics, key: &str, value: f32) -> String {
    if metrics.estimated.contains(&key) {
        format!("about {}", number(value))
    } else if metrics.lower_bounds.contains(&key) {
        format!("at least {}", number(value))
    } else {
        number(value)
    }
}

fn interval(ends: Option<[f32; 2]>, show: fn(f32) -> String) -> String {
    match ends {
        Some([low, high]) => format!(" ({} to {})", show(low), show(high)),
        None => String::new(),
    }
}

/// The positions furthest above their noise, with each side's likeliest tokens.
pub fn worst_positions(body: &Body, depth: Depth) -> Option<Table> {
    let is_embeddings = body.metrics.cosine.is_some();
    if body.worst.is_empty() || is_embeddings {
        return None;
    }
    let passes = body.verdict.passes() && body.opinion.verdict.passes();
    let (positions, tokens) = match depth {
        Depth::Whole => (usize::MAX, 3),
        Depth::OneScreen if passes => (1, 2),
        Depth::OneScreen => (SHOWN_POSITIONS, 2),
    };
    let header = [
        "sequence:position",
        "error/noise",
        "reference's top tokens",
        "candidate's",
    ];
    let mut rows = vec![header.map(str::to_owned)];
    for worst in body.worst.iter().take(positions) {
        rows.push([
            format!("{}:{}", worst.sequence, worst.position),
            worst.ratio.map_or("not finite".to_owned(), times),
            top_tokens(&worst.reference, tokens, worst.actual[0]),
            top_tokens(&worst.candidate, tokens, worst.actual[1]),
        ]);
    }
    Some(table(rows))
}

/// A run that lists no top tokens shows the actual token's logprob.
fn top_tokens(tokens: &[Token], most: usize, actual_logprob: Option<f32>) -> String {
    if tokens.is_empty()
        && let Some(logprob) = actual_logprob
    {
        return format!("logprob {logprob:.3}");
    }
    let shown: Vec<String> = tokens.iter().take(most).map(token_with_probability).collect();
    shown.join("  ")
}

fn token_with_probability(token: &Token) -> String {
    let name = match &token.text {
        Some(text) if text.chars().count() > LONGEST_TOKEN => {
            let start: String = text.chars().take(LONGEST_TOKEN - 1).collect();
            format!("\"{start}…\"")
        }
        Some(text) => format!("\"{text}\""),
        None => format!("#{}", token.id.unwrap_or_default()),
    };
    format!("{name} {:.0}%", 100.0 * token.logprob.exp())
}
