//! Users' rules, the limits that would fit, and the power of the check, in words.

use super::body::{FaultKind, Metrics, PowerReport, RuleResult, SuggestedLimits};
use crate::judge::{PlantedFault, Power};
use crate::verdict::{FittingLimits, Rule, RuleKind, RuleOutcome};
use crate::wording::{count, either, exact, number, percent, times};

/// How far above the measured noise an offered limit lies. KL goes with the square of the error.
const HEADROOM: f32 = 2.0;

pub fn flags(Rule { kind, limit, rtol }: Rule) -> String {
    match kind {
        RuleKind::Tolerance => format!("--atol {} --rtol {}", exact(limit), exact(rtol)),
        RuleKind::TwoTier => format!("--two-tier --atol {} --rtol {}", exact(limit), exact(rtol)),
        RuleKind::MaxKl => format!("--max-kl {}", exact(limit)),
        RuleKind::TopN => format!("--top-n {limit}"),
        RuleKind::AcceptKl => format!("--accept-kl {limit}"),
        RuleKind::AcceptPerplexity => format!("--accept-perplexity {limit}"),
    }
}

pub fn result(outcome: &RuleOutcome) -> RuleResult {
    RuleResult {
        rule: outcome.rule.kind,
        flags: flags(outcome.rule),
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

fn remark(outcome: &RuleOutcome, noise: f32) -> String {
    if noise.is_infinite() {
        return "Noise alone breaks this rule at any tolerance, so it will flake.".to_owned();
    }
    let figure = if outcome.rule.kind == RuleKind::MaxKl {
        "a KL"
    } else {
        "an atol"
    };
    let the_noise = format!("the noise, which needs {figure} of {}", number(noise));
    if outcome.tighter_than_noise == Some(true) {
        return format!("It is tighter than {the_noise}, so it will flake.");
    }
    let above = match noise {
        0.0 => "It lies above all of the noise".to_owned(),
        _ => format!("It lies {} above {the_noise}", times(outcome.rule.limit as f32 / noise)),
    };
    let missed: Vec<String> = outcome.lets_through.iter().copied().map(describe).collect();
    if missed.is_empty() {
        format!("{above}.")
    } else {
        format!(
            "{above}, and lets through {}, which the calibrated check catches.",
            either(&missed)
        )
    }
}

pub fn suggest(&FittingLimits { atol, rtol, kl }: &FittingLimits, positions: usize) -> SuggestedLimits {
    let of_kl = kl.map_or_else(String::new, |kl| format!(" and reached a KL of {}", number(kl)));
    SuggestedLimits {
        atol: round_up(HEADROOM * atol),
        rtol,
        max_kl: kl.map(|kl| round_up(HEADROOM * HEADROOM * kl)),
        rationale: format!(
            "Over {}, a correct run needed an atol of {} at rtol {rtol}{of_kl}; these limits allow for {HEADROOM} \
             times its error.",
            count(positions, "position"),
            number(atol),
        ),
    }
}

/// Up to two significant digits.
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
        summary: format!("The calibrated check covered {coverage}. {caught}."),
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
        PlantedFault::Everywhere(size) => format!("an extra error of {} in every logit", number(size)),
        PlantedFault::OnePosition(size) => format!("one position off by {}", number(size)),
        PlantedFault::Scale(change) => format!("a temperature off by {}", percent(change)),
    }
}
