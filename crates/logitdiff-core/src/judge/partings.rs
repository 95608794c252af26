//! What it means that two sequences part: other inputs, a near tie in a generation, or a real disagreement.

use super::Judged;
use super::alarm::Judgement;
use super::sample::Sample;
use crate::align::{Cause, Parting};
use crate::limits::TIE_DEVIATIONS;
use crate::measure::{Choice, Fork, MeasuredSequence};
use crate::report::body::{PartingKind, PartingReport, Place, RuleKind, RuleResult};
use crate::wording::{capitalised, number};
use crate::{Error, Result, stats};

pub fn judge_partings(judged: &Judged, sample: &Sample, judgement: &Judgement) -> Vec<PartingReport> {
    let typical = stats::median(sample.points.iter().map(|point| point.error.noise)).unwrap_or(0.0);
    let deviations = judgement
        .error()
        .spike_limit
        .min(TIE_DEVIATIONS * sample.allowance.room * judgement.error().level.exp().max(1.0));
    let report = |(ordinal, sequence): (u32, &MeasuredSequence)| {
        let parting = sequence.parting?;
        let end = sample.points.partition_point(|point| point.sequence <= ordinal);
        let last = sample.points[..end].last().filter(|point| point.sequence == ordinal);
        let noise = last.map_or(typical, |point| point.error.noise.max(typical));
        let (kind, gap, description) = classify(sequence, &parting, deviations * noise * 2_f32.sqrt());
        Some(PartingReport {
            sequence: sequence.index,
            position: parting.index,
            tokens: parting.tokens,
            kind,
            gap,
            description,
        })
    };
    (0..).zip(&judged.measurements.sequences).filter_map(report).collect()
}

/// The fork, if the differing tokens were generated: a run says so, or each is its own side's best.
fn generated_fork<'a>(sequence: &'a MeasuredSequence, parting: &Parting) -> Option<&'a [Choice; 2]> {
    let Fork(choices) = sequence.fork.as_ref()?;
    let greedy = choices.iter().all(|choice| choice.greedy == Some(true)) && parting.cause == Cause::Unknown;
    sequence.generated_from.map_or(greedy, |from| parting.index >= from).then_some(choices)
}

fn classify(sequence: &MeasuredSequence, parting: &Parting, tie: f32) -> (PartingKind, Option<f32>, String) {
    let Some([reference, candidate]) = generated_fork(sequence, parting) else {
        return (PartingKind::DifferentInputs, None, format!("{}.", capitalised(&parting.describe())));
    };
    let start = format!("The generations part at token {}", parting.index);
    let sampled = || (PartingKind::Sampled, None, format!("{start}, where a side did not take its likeliest token."));
    if reference.greedy == Some(false) || candidate.greedy == Some(false) {
        return sampled();
    }
    // The two leads add up to the error in the gap between the two tokens.
    let leads = reference.lead.zip(candidate.lead).map(|(left, right)| left + right);
    let Some(gap) = leads.or(reference.logprob.zip(candidate.logprob).map(|(left, right)| (left - right).abs())) else {
        return sampled();
    };
    let sizes = format!("the sides differ by {} on the two tokens, and noise reaches {}", number(gap), number(tie));
    match (gap <= tie, leads) {
        (true, _) => (PartingKind::NearTie, Some(gap), format!("{start} on a near tie: {sizes}.")),
        (false, Some(_)) => (PartingKind::Disagreement, Some(gap), format!("{start} on a real disagreement: {sizes}.")),
        (false, None) => {
            let description =
                format!("{start}, by sampling or by a real disagreement, which only top logprobs can tell.");
            (PartingKind::Unjudged, Some(gap), description)
        }
    }
}

/// vLLM's rule: where two generations part, each side's token is among the other's top `n`.
pub fn check_top_n(judged: &Judged, n: usize) -> Result<RuleResult> {
    if judged.measurements.sequences.iter().all(|sequence| sequence.tokens.is_none()) {
        let error = Error::new(
            "--top-n cannot be checked, because the runs name no tokens",
            "Save `input_ids` with the logits.",
        );
        return Err(error.in_file(&judged.measurements.setup.candidate.name));
    }
    let mut failures = Vec::new();
    let mut deepest = None;
    for sequence in &judged.measurements.sequences {
        let Some((parting, Fork(choices))) = sequence.parting.zip(sequence.fork) else { continue };
        if let Some(short) = choices.iter().find(|choice| !choice.rival_listed && choice.ahead_of_rival < n) {
            let cause = format!("--top-n {n} cannot be checked with the top {} logprobs", short.ahead_of_rival);
            let error = Error::new(cause, "Lower --top-n, or record more of them.");
            return Err(error
                .at(format!("sequence {}", sequence.index))
                .in_file(&judged.measurements.setup.candidate.name));
        }
        let rank = choices[0].ahead_of_rival.max(choices[1].ahead_of_rival) + 1;
        deepest = deepest.max(Some(rank));
        if rank > n {
            failures.push(Place { sequence: sequence.index, position: parting.index as u32 - 1 });
        }
    }
    Ok(RuleResult {
        failures: failures.len(),
        observed: deepest.map(|rank| rank as f32),
        worst: failures.first().copied(),
        ..RuleResult::new(RuleKind::TopN, format!("--top-n {n}"), failures.is_empty())
    })
}
