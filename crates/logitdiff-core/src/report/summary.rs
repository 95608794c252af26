//! The answer in a few words.

use super::body::Finding;
use super::rules::flags;
use crate::verdict::{Decision, Opinion, PartingKind, RuleKind, RuleOutcome, Verdict};
use crate::wording::{count, number, times};

pub fn of_opinion(opinion: &Opinion, finding: Option<&Finding>, doubt: Option<&str>, positions: usize) -> String {
    let (ratio, precision) = (times(opinion.judgement.rms().ratio), opinion.floor.precision);
    match opinion.verdict {
        Verdict::Identical => format!("all {} match exactly", count(positions, "position")),
        Verdict::Noise if !opinion.accepted_loss.is_empty() => {
            "the loss is within what was accepted, and has no shape".to_owned()
        }
        Verdict::Noise if opinion.floor.is_measured() => format!("the error is {ratio} the measured {precision} noise"),
        Verdict::Noise if precision.is_quantised() => {
            format!("the error is {ratio} what {precision} usually gives, which is loud enough to hide a bug")
        }
        Verdict::Noise => format!("the error is {ratio} what {precision} usually gives"),
        Verdict::Inconclusive => doubt.unwrap_or_default().to_owned(),
        Verdict::Diverged => of_failure(opinion, finding),
    }
}

fn of_failure(opinion: &Opinion, finding: Option<&Finding>) -> String {
    if let Some(finding) = finding {
        return match opinion.layers.as_ref().and_then(|layers| layers.divergence.as_ref()) {
            Some(divergence) => format!("{}, from {} on", finding.summary, divergence.state.place()),
            None => finding.summary.clone(),
        };
    }
    if let Some(outcome) = opinion.accepted_loss.iter().find(|outcome| !outcome.passed) {
        return broken(outcome);
    }
    let layers = opinion.layers.as_ref().filter(|layers| layers.has_wrong_output);
    if let Some(divergence) = layers.and_then(|layers| layers.divergence.as_ref()) {
        return format!(
            "the pooled vectors differ by more than noise, from {} on",
            divergence.state.place()
        );
    }
    match opinion
        .partings
        .iter()
        .find(|parting| parting.kind == PartingKind::Disagreement)
    {
        Some(found) => format!(
            "the generations disagree at token {}, and not on a near tie",
            found.parting.index
        ),
        None => "the routing differs by more than noise".to_owned(),
    }
}

/// None where the opinion's summary says it.
pub fn of_rules(decision: &Decision, doubt: Option<&str>) -> Option<String> {
    if let Some(outcome) = decision.rules.iter().find(|outcome| !outcome.passed) {
        return Some(broken(outcome));
    }
    let all_flags: Vec<String> = decision.rules.iter().map(|outcome| flags(outcome.rule)).collect();
    match decision.verdict {
        _ if all_flags.is_empty() => None,
        Verdict::Noise => Some(format!("within {}", all_flags.join(" "))),
        Verdict::Inconclusive => doubt.map(str::to_owned),
        Verdict::Identical | Verdict::Diverged => None,
    }
}

fn broken(outcome: &RuleOutcome) -> String {
    let (observed, flags) = (number(outcome.observed.unwrap_or_default()), flags(outcome.rule));
    match outcome.rule.kind {
        RuleKind::AcceptKl => format!("the mean KL of {observed} is beyond {flags}"),
        RuleKind::AcceptPerplexity => format!("perplexity rises by {observed}%, which is beyond {flags}"),
        _ => format!("{flags} is broken at {}", count(outcome.failures, "position")),
    }
}
