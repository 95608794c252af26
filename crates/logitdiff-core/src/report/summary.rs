//! The answer in a few words.

use super::body::Finding;
use super::rules::as_options;
use crate::verdict::{Decision, Opinion, PartingKind, RuleKind, RuleOutcome, Verdict};
use crate::wording::{count, number, times};
use logitdiff_files::Spelling;

/// The summary of the check against noise. `finding` and `doubt` are the first of each.
pub fn of_opinion(
    opinion: &Opinion,
    finding: Option<&Finding>,
    doubt: Option<&str>,
    positions: usize,
    spelling: Spelling,
) -> String {
    let (ratio, precision) = (times(opinion.judgement.rms().ratio), opinion.floor.precision);
    match opinion.verdict {
        Verdict::Identical => format!("all {} match exactly", count(positions, "position")),
        Verdict::Noise if !opinion.accepted_loss.is_empty() => {
            "the loss is within what was accepted, and the error shows no pattern of a bug".to_owned()
        }
        Verdict::Noise if opinion.floor.is_measured() => format!("the error is {ratio} the measured {precision} noise"),
        Verdict::Noise if precision.is_quantised() => {
            format!("the error is {ratio} what {precision} usually gives, which is large enough to hide a bug")
        }
        Verdict::Noise => format!("the error is {ratio} what {precision} usually gives"),
        Verdict::Inconclusive => doubt.unwrap_or_default().to_owned(),
        Verdict::Diverged => of_failure(opinion, finding, spelling),
    }
}

fn of_failure(opinion: &Opinion, finding: Option<&Finding>, spelling: Spelling) -> String {
    let (mut first_wrong_layer, mut has_wrong_output) = (None, false);
    if let Some(layers) = &opinion.layers
        && let Some(divergence) = &layers.divergence
    {
        first_wrong_layer = Some(divergence.state.place());
        has_wrong_output = layers.has_wrong_output;
    }
    if let Some(finding) = finding {
        return match first_wrong_layer {
            Some(layer) => format!("{}, from {layer} on", finding.summary),
            None => finding.summary.clone(),
        };
    }
    if let Some(broken) = first_broken(&opinion.accepted_loss, spelling) {
        return broken;
    }
    if has_wrong_output && let Some(layer) = first_wrong_layer {
        return format!("the pooled vectors differ by more than noise, from {layer} on");
    }
    for judged in &opinion.partings {
        if judged.kind == PartingKind::Disagreement {
            let index = judged.parting.index;
            return format!("the generations disagree at token {index}, and not on a near tie");
        }
    }
    "the routing differs by more than noise".to_owned()
}

/// The summary where the user's rules decide. None where the opinion's summary says it.
pub fn of_rules(decision: &Decision, doubt: Option<&str>, spelling: Spelling) -> Option<String> {
    if decision.rules.is_empty() {
        return None;
    }
    if let Some(broken) = first_broken(&decision.rules, spelling) {
        return Some(broken);
    }
    match decision.verdict {
        Verdict::Noise => {
            let mut all_options = Vec::new();
            for outcome in &decision.rules {
                all_options.extend(as_options(outcome.rule));
            }
            Some(format!("within {}", spelling.list(&all_options)))
        }
        Verdict::Inconclusive => doubt.map(str::to_owned),
        Verdict::Identical | Verdict::Diverged => None,
    }
}

fn first_broken(outcomes: &[RuleOutcome], spelling: Spelling) -> Option<String> {
    let outcome = outcomes.iter().find(|outcome| !outcome.passed)?;
    let observed = number(outcome.observed.unwrap_or_default());
    let rule = spelling.list(&as_options(outcome.rule));
    Some(match outcome.rule.kind {
        RuleKind::AcceptKl => format!("the mean KL of {observed} is beyond {rule}"),
        RuleKind::AcceptPerplexity => format!("perplexity rises by {observed}%, which is beyond {rule}"),
        _ => format!("{rule} is broken at {}", count(outcome.failures, "position")),
    })
}
