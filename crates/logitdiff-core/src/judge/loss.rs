//! The loss of a model that differs on purpose, and whether it is within what the user accepts.

use super::Judged;
use crate::measure::Position;
use crate::report::body::{RuleKind, RuleResult};
use crate::{Error, Result, stats};

/// The mean of a figure, and its 95% interval. Positions of a sequence are not independent, so whole sequences are
/// the units; where there are few, they are cut into blocks.
pub fn interval(judged: &Judged, figure: impl Fn(&Position) -> Option<f32>) -> Option<(f32, Option<[f32; 2]>)> {
    const ENOUGH_SEQUENCES: usize = 4;
    const BLOCK: usize = 64;
    let sequences = || judged.rows.chunk_by(|a, b| a.0 == b.0);
    let block = if sequences().count() >= ENOUGH_SEQUENCES { usize::MAX } else { BLOCK };
    let total = |rows: &[(u32, u32, &Position)]| {
        rows.iter()
            .filter_map(|row| figure(row.2))
            .fold((0.0, 0.0), |(sum, count), value| (sum + f64::from(value), count + 1.0))
    };
    let units: Vec<(f64, f64)> =
        sequences().flat_map(|rows| rows.chunks(block)).map(total).filter(|unit| unit.1 > 0.0).collect();
    let (sum, count) = units.iter().copied().reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    let (mean, freedom) = (sum / count, units.len() as f64 - 1.0);
    let scatter: f64 = units.iter().map(|(sum, count)| (sum - mean * count).powi(2)).sum();
    let reach = stats::student(1.96, freedom as f32) * ((scatter * (freedom + 1.0) / freedom).sqrt() / count) as f32;
    Some((mean as f32, (freedom >= 2.0).then_some([mean as f32 - reach, mean as f32 + reach])))
}

pub fn check(judged: &Judged) -> Result<Vec<RuleResult>> {
    let options = judged.options;
    let kl = || interval(judged, |position| position.gap.kl).map(|(mean, _)| mean);
    let rise = || interval(judged, Position::actual_difference).map(|(mean, _)| 100.0 * (-mean).exp_m1());
    let checks = [
        options.accept_kl.map(|limit| (RuleKind::AcceptKl, "--accept-kl", limit, kl())),
        options.accept_perplexity.map(|limit| (RuleKind::AcceptPerplexity, "--accept-perplexity", limit, rise())),
    ];
    let result = |(kind, flag, limit, observed): (RuleKind, &str, f64, Option<f32>)| {
        let observed = observed.ok_or_else(|| {
            Error::new(
                format!("{flag} cannot be checked, as no position gives that figure"),
                "Save `input_ids` with the logits.",
            )
            .in_file(&judged.measurements.setup.candidate.name)
        })?;
        let passed = f64::from(observed) <= limit;
        Ok(RuleResult {
            observed: Some(observed.min(f32::MAX)),
            ..RuleResult::new(kind, format!("{flag} {limit}"), passed)
        })
    };
    checks.into_iter().flatten().map(result).collect()
}
