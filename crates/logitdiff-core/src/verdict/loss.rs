//! The loss of a model that differs on purpose, and whether it is within what the user accepts.

use super::refusals::no_such_figure;
use super::rules::{Rule, RuleKind, RuleOutcome};
use crate::measure::Position;
use crate::selection::Selection;
use logitdiff_files::Result;

pub fn check(selection: &Selection) -> Result<Vec<RuleOutcome>> {
    let mut outcomes = Vec::new();
    if let Some(limit) = selection.options.accept_kl {
        let kl = selection.estimate(|position| position.gap.kl);
        let kl = kl.ok_or_else(|| no_such_figure(selection.setup(), "accept-kl"))?;
        outcomes.push(outcome(RuleKind::AcceptKl, limit, kl.mean));
    }
    if let Some(limit) = selection.options.accept_perplexity {
        let difference = selection.estimate(Position::actual_difference);
        let difference = difference.ok_or_else(|| no_such_figure(selection.setup(), "accept-perplexity"))?;
        let rise_in_percent = 100.0 * (-difference.mean).exp_m1();
        outcomes.push(outcome(RuleKind::AcceptPerplexity, limit, rise_in_percent));
    }
    Ok(outcomes)
}

fn outcome(kind: RuleKind, limit: f64, observed: f32) -> RuleOutcome {
    let passed = f64::from(observed) <= limit;
    RuleOutcome {
        observed: Some(observed.min(f32::MAX)),
        ..RuleOutcome::new(Rule::new(kind, limit), passed)
    }
}
