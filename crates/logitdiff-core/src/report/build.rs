//! Puts a ruling and its findings into words and figures.

use super::body::{Body, Finding, Input, Opinion, PartingKind, PowerReport, RuleKind, RuleResult, SCHEMA_VERSION};
use super::{metrics, notes};
use crate::Verdict;
use crate::judge::{Judged, Power, Ruling, describe_fault};
use crate::measure::RunInfo;
use crate::wording::{capitalised, count, either, number, times};

/// All but the worst positions, which come from the trace.
pub fn body(judged: &Judged, ruling: &Ruling, mut findings: Vec<Finding>) -> Body {
    let setup = &judged.measurements.setup;
    let input = |run: &RunInfo| Input { name: run.name.clone(), holds: run.basis, provenance: run.provenance.clone() };
    let metrics = metrics::metrics(judged);
    let opinion = Opinion {
        verdict: ruling.opinion,
        summary: opinion_summary(ruling, &findings, metrics.positions),
        ratio: ruling.judgement.error().ratio,
        limit: ruling.judgement.error().limit,
        doubts: ruling
            .doubts
            .iter()
            .map(|doubt| format!("{}. {}", capitalised(&doubt.reason), doubt.next_step))
            .collect(),
    };
    let coverage = format!(
        "{} in {}, up to position {}",
        count(metrics.positions, "position"),
        count(metrics.sequences, "sequence"),
        metrics.longest_position
    );
    Body {
        schema_version: SCHEMA_VERSION,
        verdict: ruling.verdict,
        summary: rules_summary(ruling).unwrap_or_else(|| opinion.summary.clone()),
        opinion,
        reference: input(&setup.reference),
        candidate: input(&setup.candidate),
        baselines: setup.baselines.iter().map(input).collect(),
        basis: setup.basis,
        floor: metrics::floor(judged, &ruling.floor),
        metrics,
        notes: notes::notes(judged, ruling, &mut findings),
        findings,
        rules: ruling.rules.iter().chain(&ruling.accepted_loss).cloned().collect(),
        suggested_limits: ruling.suggested_limits.clone(),
        power: ruling.power.map(|power| power_report(&power, &coverage)),
        skipped: metrics::skipped(judged),
        partings: ruling.partings.clone(),
        layers: ruling.layers.as_ref().map(|(report, _)| report.clone()),
        routing: ruling.routing.clone(),
        worst: Vec::new(),
    }
}

fn opinion_summary(ruling: &Ruling, findings: &[Finding], positions: usize) -> String {
    let (ratio, precision) = (times(ruling.judgement.error().ratio), ruling.floor.precision);
    match ruling.opinion {
        Verdict::Identical => format!("all {} match exactly", count(positions, "position")),
        Verdict::Noise if !ruling.accepted_loss.is_empty() => {
            "the loss is within what was accepted, and has no shape".to_owned()
        }
        Verdict::Noise if ruling.floor.sample.allowance.measured => {
            format!("the error is {ratio} the measured {precision} noise")
        }
        Verdict::Noise => format!("the error is {ratio} what {precision} usually gives"),
        Verdict::Inconclusive => ruling.doubts.first().map_or_else(String::new, |doubt| doubt.reason.clone()),
        Verdict::Diverged => {
            let disagreement = ruling.partings.iter().find(|parting| parting.kind == PartingKind::Disagreement);
            let layer = ruling.layers.as_ref().and_then(|(layers, _)| layers.first_divergent);
            let from_layer = layer.map_or_else(String::new, |layer| format!(", from layer {layer} on"));
            let reasons = [
                findings.first().map(|finding| finding.summary.clone() + &from_layer),
                ruling.accepted_loss.iter().find(|result| !result.passed).map(broken),
                disagreement.map(|parting| {
                    format!("the generations disagree at token {}, and not on a near tie", parting.position)
                }),
            ];
            reasons.into_iter().flatten().next().unwrap_or_else(|| "the routing differs by more than noise".to_owned())
        }
    }
}

fn rules_summary(ruling: &Ruling) -> Option<String> {
    ruling.rules.first()?;
    match (ruling.verdict, ruling.rules.iter().find(|rule| !rule.passed)) {
        (_, Some(rule)) => Some(broken(rule)),
        (Verdict::Noise, _) => Some(format!(
            "within {}",
            ruling.rules.iter().map(|rule| rule.flags.as_str()).collect::<Vec<_>>().join(" ")
        )),
        (Verdict::Inconclusive, _) => ruling.doubts.first().map(|doubt| doubt.reason.clone()),
        _ => None,
    }
}

fn broken(rule: &RuleResult) -> String {
    let observed = number(rule.observed.unwrap_or_default());
    match rule.rule {
        RuleKind::AcceptKl => format!("the mean KL of {observed} is beyond {}", rule.flags),
        RuleKind::AcceptPerplexity => format!("perplexity rises by {observed}%, which is beyond {}", rule.flags),
        _ => format!("{} is broken at {}", rule.flags, count(rule.failures, "position")),
    }
}

fn power_report(power: &Power, coverage: &str) -> PowerReport {
    let faults: Vec<String> = power.faults().map(describe_fault).collect();
    let caught = match faults.is_empty() {
        true => "That is too little to have caught any of the usual faults".to_owned(),
        false => format!("It would have caught {}", either(&faults)),
    };
    PowerReport {
        summary: format!("The calibrated check covered {coverage}. {caught}."),
        extra_error: power.everywhere,
        one_position: power.one_position,
        temperature: power.temperature,
    }
}
