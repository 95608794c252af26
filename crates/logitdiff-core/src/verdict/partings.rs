//! What it means that two sequences part: other inputs, a near tie in a generation, or a real disagreement.
//!
//! Each side puts its own token ahead of the other's. The two leads add up to the **gap**: the error in the difference
//! of two logits, whose noise is √2 times that of one. Generations part where the error happens to be large, so a gap
//! is judged like the largest error of any position, by the limits for a spike.

use std::f32::consts::SQRT_2;

use serde::Serialize;

use crate::align::{Cause, Parting};
use crate::judge::{Judgement, Sample};
use crate::limits::{self, Thresholds};
use crate::measure::{Fork, MeasuredSequence};
use crate::selection::Selection;
use crate::stats;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum PartingKind {
    DifferentInputs,
    NearTie,
    Disagreement,
    Sampled,
    Unjudged,
}

pub struct JudgedParting {
    /// As in the reference.
    pub sequence: usize,
    pub parting: Parting,
    pub kind: PartingKind,
    /// By how much the sides differ on the gap between the two tokens, and how far noise reaches.
    pub gap: Option<f32>,
    pub widest_tie: f32,
    /// Whether neither side lists the other's token, so that the gap is only the least that it can be.
    pub is_lower_bound: bool,
    /// How far the candidate's logprobs put its own token ahead of the reference's.
    pub candidate_lead: Option<f32>,
}

pub fn judge_partings(selection: &Selection, sample: &Sample, judgement: &Judgement) -> Vec<JudgedParting> {
    let typical_noise = stats::median(sample.points.iter().map(|point| point.rms.noise)).unwrap_or(0.0);
    let summary = judgement.rms();
    // In a short run the fitted limit is very wide. That leaves a gap in doubt, and does not make it a tie.
    let widest_ratio = limits::OWN_SPIKE.doubt * sample.settings.room;
    let mut partings = Vec::new();
    for (index, sequence) in (0..).zip(&selection.measurements.sequences) {
        let Some(parting) = sequence.parting else { continue };
        // The sequence's last row is the one that chose the tokens.
        let end = sample.points.partition_point(|point| point.sequence <= index);
        let last = sample.points[..end].last().filter(|point| point.sequence == index);
        let noise = SQRT_2 * last.map_or(typical_noise, |point| point.rms.noise.max(typical_noise));
        let gap_limits = Thresholds {
            doubt: summary.spike_limit.min(widest_ratio) * noise,
            fail: summary.failing_spike * noise,
        };
        let fork = generated_fork(sequence, &parting);
        let (kind, gap) = match fork {
            Some(fork) => classify(fork, gap_limits),
            None => (PartingKind::DifferentInputs, None),
        };
        partings.push(JudgedParting {
            sequence: sequence.index,
            parting,
            kind,
            gap,
            widest_tie: gap_limits.doubt,
            is_lower_bound: fork.is_some_and(lacks_both_rivals),
            candidate_lead: fork.and_then(|fork| fork.candidate.lead),
        });
    }
    partings
}

/// The fork, if the differing tokens were generated: a run says so, or each is its own side's best.
fn generated_fork<'a>(sequence: &'a MeasuredSequence, parting: &Parting) -> Option<&'a Fork> {
    let fork = sequence.fork.as_ref()?;
    let both_greedy = fork.reference.greedy == Some(true) && fork.candidate.greedy == Some(true);
    let is_generated = match sequence.generated_from {
        Some(from) => parting.index >= from,
        None => both_greedy && parting.cause == Cause::Unknown,
    };
    is_generated.then_some(fork)
}

fn lacks_both_rivals(fork: &Fork) -> bool {
    !fork.reference.rival_listed && !fork.candidate.rival_listed
}

fn classify(fork: &Fork, gap_limits: Thresholds) -> (PartingKind, Option<f32>) {
    let Fork { reference, candidate } = fork;
    if reference.greedy == Some(false) || candidate.greedy == Some(false) {
        return (PartingKind::Sampled, None);
    }
    // Logprobs that were taken after greedy sampling are always 0, and say nothing of the rival.
    if lacks_both_rivals(fork) && reference.logprob == Some(0.0) && candidate.logprob == Some(0.0) {
        return (PartingKind::Unjudged, None);
    }
    if let Some((left, right)) = reference.lead.zip(candidate.lead) {
        let gap = left + right;
        // No noise makes each side all but certain of a token that the other does not even list.
        let is_gross = lacks_both_rivals(fork) && gap > limits::UNRELATED_NATS;
        let kind = if is_gross || gap > gap_limits.fail {
            PartingKind::Disagreement
        } else if gap > gap_limits.doubt {
            PartingKind::Unjudged
        } else {
            PartingKind::NearTie
        };
        return (kind, Some(gap));
    }
    // Without top logprobs, a wide gap may as well come from sampling.
    let Some((left, right)) = reference.logprob.zip(candidate.logprob) else {
        return (PartingKind::Sampled, None);
    };
    let gap = (left - right).abs();
    let kind = if gap <= gap_limits.doubt {
        PartingKind::NearTie
    } else {
        PartingKind::Unjudged
    };
    (kind, Some(gap))
}
