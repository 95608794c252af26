//! Users' rules, the limits that would fit, and the power of the check, in words.

use super::body::{FaultKind, Metrics, PowerReport, RuleResult, SuggestedLimits};
use crate::judge::{PlantedFault, Power};
use crate::verdict::{FittingLimits, Rule, RuleKind, RuleOutcome};
use crate::wording::{count, either, exact, number, percent, times};
use logitdiff_files::{Flag, Spelling};

/// An offered limit allows this many times the measured noise. KL goes with the square of the error, and so does its
/// limit.
const HEADROOM: f32 = 2.0;

/// The options that give this rule.
pub fn as_options(Rule { kind, limit, rtol }: Rule) -> Vec<Flag> {
    let (atol, rtol) = (Flag::number("atol", exact(limit)), Flag::number("rtol", exact(rtol)));
    match kind {
        RuleKind::Tolerance => vec![atol, rtol],
        RuleKind::TwoTier => vec![Flag::switch("two-tier"), atol, rtol],
        RuleKind::MaxKl => vec![Flag::number("max-kl", exact(limit))],
        RuleKind::TopN => vec![Flag::number("top-n", limit)],
        RuleKind::AcceptKl => vec![Flag::number("accept-kl", limit)],
        RuleKind::AcceptPerplexity => vec![Flag::number("accept-perplexity", limit)],
    }
}

pub fn result(outcome: &RuleOutcome, spelling: Spelling) -> RuleResult {
    let options = as_options(outcome.rule);
    RuleResult {
        rule: outcome.rule.kind,
        flags: Spelling::Command.list(&options),
        as_given: spelling.list(&options),
        passed: outcome.passed,
        failures: outcome.failures,
        observed: outcome.observed,
        worst: outcome.worst,
        noise: outcome.noise.filter(|noise| noise.is_finite()),
        tighter_than_noise: outcome.tighter_than_noise,
        lets_through: outcome.lets_through.iter().map(kind_of).collect(),
        remark: outcome.noise.map(|noise| remark(outcome, noise)),
    }
}

/// How the user's limit compares with `noise`, which is the limit that a correct run would need.
fn remark(outcome: &RuleOutcome, noise: f32) -> String {
    if noise.is_infinite() {
        return "Noise alone breaks this rule at any tolerance, so it will flake.".to_owned();
    }
    let mut remark = match outcome.rule.kind {
        RuleKind::MaxKl => format!("A correct run reaches a KL of {}", number(noise)),
        _ => format!("A correct run needs an atol of {}", number(noise)),
    };
    if outcome.tighter_than_noise == Some(true) {
        return format!("{remark}, so this rule is tighter than the noise and will flake.");
    }
    if noise > 0.0 {
        remark += &format!(", and your limit is {} that", times(outcome.rule.limit as f32 / noise));
    }
    let missed: Vec<String> = outcome.lets_through.iter().copied().map(describe).collect();
    if !missed.is_empty() {
        remark += &format!(
            ". It lets through {}, which the check against noise catches",
            either(&missed)
        );
    }
    remark + "."
}

pub fn suggest(&FittingLimits { atol, rtol, kl }: &FittingLimits, positions: usize) -> SuggestedLimits {
    let mut rationale = format!(
        "Over {}, a correct run needed an atol of {} at rtol {}",
        count(positions, "position"),
        number(atol),
        exact(rtol),
    );
    if let Some(kl) = kl {
        rationale += &format!(" and reached a KL of {}", number(kl));
    }
    SuggestedLimits {
        atol: round_up(HEADROOM * atol),
        rtol,
        max_kl: kl.map(|kl| round_up(HEADROOM * HEADROOM * kl)),
        rationale: format!("{rationale}; these limits allow for {HEADROOM} times its error."),
    }
}

/// Rounds up, to two significant digits.
fn round_up(value: f32) -> f64 {
    let exponent = value.log10().floor() as i32 - 1;
    let digits = (f64::from(value) / 10_f64.powi(exponent)).ceil();
    format!("{digits}e{exponent}").parse().unwrap_or(value.into())
}

pub fn power(power: &Power, metrics: &Metrics) -> PowerReport {
    let (positions, sequences) = (
        count(metrics.positions, "position"),
        count(metrics.sequences, "sequence"),
    );
    let coverage = format!(
        "{positions} in {sequences}, up to position {}",
        metrics.longest_position
    );
    let faults: Vec<String> = power.faults().map(describe).collect();
    let caught = if faults.is_empty() {
        "That is too little to have caught any of the usual faults".to_owned()
    } else {
        format!("It would have caught {}", either(&faults))
    };
    PowerReport {
        summary: format!("The check against noise covered {coverage}. {caught}."),
        extra_error: power.everywhere,
        one_position: power.one_position,
        temperature: power.scale,
    }
}

fn kind_of(fault: &PlantedFault) -> FaultKind {
    match fault {
        PlantedFault::Everywhere(_) => FaultKind::ExtraError,
        PlantedFault::OnePosition(_) => FaultKind::OnePosition,
        PlantedFault::Scale(_) => FaultKind::Temperature,
    }
}

fn describe(fault: PlantedFault) -> String {
    match fault {
        PlantedFault::Everywhere(size) => format!("extra noise of {} in every logit", number(size)),
        PlantedFault::OnePosition(size) => format!("one position's logits off by {}", number(size)),
        PlantedFault::Scale(change) => format!("a temperature off by {}", percent(change)),
    }
}
