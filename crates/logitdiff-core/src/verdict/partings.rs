//! What it means that two sequences part: other inputs, a near tie in a generation, or a real disagreement.

use std::f32::consts::SQRT_2;

use serde::Serialize;

use crate::align::{Cause, Parting};
use crate::judge::{Judgement, Sample};
use crate::limits::TIE_DEVIATIONS;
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
}

pub fn judge_partings(selection: &Selection, sample: &Sample, judgement: &Judgement) -> Vec<JudgedParting> {
    let typical_noise = stats::median(sample.points.iter().map(|point| point.rms.noise)).unwrap_or(0.0);
    let summary = judgement.rms();
    let deviations = summary
        .spike_limit
        .min(TIE_DEVIATIONS * sample.settings.room * summary.level.exp().max(1.0));
    let mut partings = Vec::new();
    for (index, sequence) in (0..).zip(&selection.measurements.sequences) {
        let Some(parting) = sequence.parting else { continue };
        // The sequence's last row is the one that chose the tokens.
        let end = sample.points.partition_point(|point| point.sequence <= index);
        let last = sample.points[..end].last().filter(|point| point.sequence == index);
        let noise = last.map_or(typical_noise, |point| point.rms.noise.max(typical_noise));
        let widest_tie = deviations * noise * SQRT_2;
        let (kind, gap) = match generated_fork(sequence, &parting) {
            Some(fork) => classify(fork, widest_tie),
            None => (PartingKind::DifferentInputs, None),
        };
        partings.push(JudgedParting {
            sequence: sequence.index,
            parting,
            kind,
            gap,
            widest_tie,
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

fn classify(Fork { reference, candidate }: &Fork, widest_tie: f32) -> (PartingKind, Option<f32>) {
    if reference.greedy == Some(false) || candidate.greedy == Some(false) {
        return (PartingKind::Sampled, None);
    }
    // The two leads add up to the error in the gap between the two tokens.
    if let Some((left, right)) = reference.lead.zip(candidate.lead) {
        let gap = left + right;
        return (
            if gap <= widest_tie {
                PartingKind::NearTie
            } else {
                PartingKind::Disagreement
            },
            Some(gap),
        );
    }
    // Without top logprobs, a wide gap may as well come from sampling.
    let Some((left, right)) = reference.logprob.zip(candidate.logprob) else {
        return (PartingKind::Sampled, None);
    };
    let gap = (left - right).abs();
    (
        if gap <= widest_tie {
            PartingKind::NearTie
        } else {
            PartingKind::Unjudged
        },
        Some(gap),
    )
}
