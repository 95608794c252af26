//! Why a comparison's verdict is what it is, the most important reason first.

use crate::render::outline::{Paragraph, doubt_under_headline};
use crate::report::Contents;
use crate::report::body::{Body, RuleResult, SuggestedLimits};
use crate::report::diagnosis::Diagnosis;
use crate::verdict::{PartingKind, RuleKind, Verdict};
use crate::wording::{count, exact, number, times};
use logitdiff_files::{Flag, Spelling};

const SHOWN_PARTINGS: usize = 3;

pub fn paragraphs(report: &Contents) -> Vec<Paragraph> {
    let body = &report.body;
    let mut paragraphs = vec![rules(body, report.spelling)];
    if let Some(checkpoint) = &body.checkpoint {
        paragraphs.push(checkpoint.sentences(body.opinion.verdict, &body.opinion.summary));
    }
    match &body.diagnosis {
        // Once the cause is known, its symptoms add nothing.
        Some(found) if found.reproduced || found.first_wrong_op.is_some() => paragraphs.push(diagnosis(body, found)),
        unproven => {
            paragraphs.extend(findings(body));
            if let Some(found) = unproven {
                paragraphs.push(diagnosis(body, found));
            }
            paragraphs.extend([doubts(body), partings(body), layers_and_routing(body), coverage(body)]);
        }
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs
}

fn findings(body: &Body) -> Vec<Paragraph> {
    let mut paragraphs = Vec::new();
    for (index, finding) in body.findings.iter().enumerate() {
        let mut evidence = finding.evidence.clone();
        if let Some(ratio) = finding.remaining {
            evidence += &format!(" With that accounted for, the error is {} the noise.", times(ratio));
        }
        // A report gives one next step. A second fault may well be gone once the first is mended.
        if index > 0 {
            paragraphs.push(vec![format!("Also: {}. {evidence}", finding.summary)]);
        } else if has_better_next_step(body) {
            paragraphs.push(vec![evidence]);
        } else {
            paragraphs.push(vec![evidence, format!("Look at: {}.", finding.look_at)]);
        }
    }
    paragraphs
}

/// A diagnosis or a faulty checkpoint names a more exact place than a finding can.
fn has_better_next_step(body: &Body) -> bool {
    if let Some(checkpoint) = &body.checkpoint
        && !checkpoint.findings.is_empty()
    {
        return true;
    }
    body.diagnosis.as_ref().and_then(Diagnosis::look_at).is_some()
}

fn diagnosis(body: &Body, diagnosis: &Diagnosis) -> Paragraph {
    let mut sentences = diagnosis.sentences(body.opinion.ratio);
    if let Some(place) = diagnosis.look_at() {
        sentences.push(format!("Look at: {place}."));
    }
    sentences
}

fn doubts(body: &Body) -> Paragraph {
    let mut sentences = Vec::new();
    for doubt in &body.opinion.doubts {
        sentences.push(doubt_under_headline(doubt, &body.summary));
    }
    sentences
}

fn partings(body: &Body) -> Paragraph {
    let mut partings = body.partings.clone();
    // Runs that were given different tokens have a doubt that says so.
    partings.retain(|parting| parting.kind != PartingKind::DifferentInputs);
    partings.sort_by_key(|parting| parting.kind != PartingKind::Disagreement);
    let mut sentences = Vec::new();
    for parting in partings.iter().take(SHOWN_PARTINGS) {
        sentences.push(format!("Sequence {}: {}", parting.sequence, parting.description));
    }
    if partings.len() > SHOWN_PARTINGS {
        let others = count(partings.len() - SHOWN_PARTINGS, "more sequence");
        sentences.push(format!("The JSON report lists {others} whose generations part."));
    }
    sentences
}

fn layers_and_routing(body: &Body) -> Paragraph {
    let mut sentences = Vec::new();
    if let Some(layers) = &body.layers {
        sentences.push(layers.summary.clone());
    }
    if let Some(routing) = &body.routing {
        sentences.push(routing.summary.clone());
        if let Some(flip) = routing.loudest.first() {
            sentences.push(flip.description.clone());
        }
    }
    sentences
}

/// What a pass covered, and what the user left out.
fn coverage(body: &Body) -> Paragraph {
    let mut sentences = Vec::new();
    if let Some(power) = &body.power
        && body.opinion.verdict.passes()
    {
        sentences.push(power.summary.clone());
    }
    if let Some(skipped) = &body.skipped {
        sentences.push(skipped.summary.clone());
    }
    sentences
}

/// Each of the user's rules, what the verdict would be without them, and limits that would suit these runs.
fn rules(body: &Body, spelling: Spelling) -> Paragraph {
    let mut sentences = Vec::new();
    for rule in &body.rules {
        if !rule.is_accepted_loss() {
            sentences.push(rule_outcome(rule));
        }
    }
    if sentences.is_empty() {
        return sentences;
    }
    let opinion = &body.opinion;
    let disagreement = match (body.verdict, opinion.verdict) {
        (Verdict::Identical | Verdict::Noise, Verdict::Diverged) => "The rules pass what looks like a bug. ",
        (Verdict::Diverged, Verdict::Noise) => "The rules fail what looks correct. ",
        _ => "",
    };
    sentences.push(format!(
        "{disagreement}Without your rules, the verdict would be {}: {}.",
        opinion.verdict, opinion.summary
    ));
    if let Some(limits) = &body.suggested_limits {
        sentences.push(suggestion(limits, spelling));
    }
    sentences
}

fn rule_outcome(rule: &RuleResult) -> String {
    let outcome = if rule.passed { "holds" } else { "fails" };
    let mut sentence = format!("{} {outcome}", rule.as_given);
    if let Some(observed) = rule.observed {
        sentence += &match rule.rule {
            RuleKind::MaxKl => format!(": KL reaches {}", number(observed)),
            RuleKind::TopN => format!(": one side's token has rank {observed} on the other"),
            _ => format!(": the candidate needs an atol of {}", number(observed)),
        };
    }
    if let Some(place) = rule.worst
        && !rule.passed
    {
        sentence += &format!(" at position {} of sequence {}", place.position, place.sequence);
    }
    match &rule.remark {
        Some(remark) => format!("{sentence}. {remark}"),
        None => format!("{sentence}."),
    }
}

fn suggestion(limits: &SuggestedLimits, spelling: Spelling) -> String {
    let mut flags = vec![
        Flag::number("atol", exact(limits.atol)),
        Flag::number("rtol", exact(limits.rtol)),
    ];
    if let Some(kl) = limits.max_kl {
        flags.push(Flag::number("max-kl", exact(kl)));
    }
    format!("Limits that fit: {}. {}", spelling.list(&flags), limits.rationale)
}
