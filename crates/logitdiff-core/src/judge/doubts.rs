//! Reasons why a run that did not fail cannot be passed either.

use super::alarm::{Judgement, Test};
use super::floor::Floor;
use super::{Doubt, Point};
use super::{Judged, PrecisionSource};
use crate::measure::{Fault, Position};
use crate::report::body::{LayersReport, PartingKind, PartingReport};
use crate::run::Basis;
use crate::wording::{count, listed, percent, times};
use crate::{Precision, limits, stats};

pub fn gather(
    judged: &Judged,
    floor: &Floor,
    judgement: &Judgement,
    partings: &[PartingReport],
    layers: Option<&LayersReport>,
    flip_like: Option<String>,
) -> Vec<Doubt> {
    let in_inputs = [
        broken_reference(judged),
        other_inputs(judged, partings),
        missing(judged),
        mostly_unscored(judged),
        cut_vocabulary(judged),
    ];
    let flips = flip_like
        .map(|reason| (reason, "Record both runs with --layers, to judge the routers. In a dense model it is a bug."));
    let layer = layers.and_then(|layers| layers.first_divergent).map(|layer| {
        (
            format!("layer {layer} leaves the noise, though the logits do not"),
            "Check that both runs save the same tensors, or compare in fp32.",
        )
    });
    let unjudged = partings.iter().find(|parting| parting.kind == PartingKind::Unjudged).map(|parting| {
        (
            format!("the generations of sequence {} part, and not on a tie", parting.sequence),
            "Record top logprobs, or score one side's tokens with the other.",
        )
    });
    let in_evidence = [
        flips,
        borderline(floor, judgement),
        layer,
        unjudged,
        loud_baseline(floor),
        odd_reference(judged, floor),
        quiet_baseline(judged, floor),
        clean_start(floor),
        too_few(judged, floor),
    ];
    let doubt =
        |in_inputs| move |(reason, next_step): Reason| Doubt { reason, next_step: next_step.to_owned(), in_inputs };
    in_inputs
        .into_iter()
        .flatten()
        .map(doubt(true))
        .chain(in_evidence.into_iter().flatten().map(doubt(false)))
        .collect()
}

type Reason = (String, &'static str);

fn broken_reference(judged: &Judged) -> Option<Reason> {
    let (sequence, _, position) =
        judged.rows.iter().find(|(.., p)| matches!(p.fault.as_deref(), Some(Fault::BrokenReference)))?;
    let sequence = judged.measurements.sequences[*sequence as usize].index;
    let reason = format!("the reference holds NaN or infinity at position {} of sequence {sequence}", position.index);
    Some((reason, "Mend the reference first. If those rows are padding, save an attention_mask."))
}

fn other_inputs(judged: &Judged, partings: &[PartingReport]) -> Option<Reason> {
    let report = partings.iter().find(|parting| parting.kind == PartingKind::DifferentInputs)?;
    let parting = judged.measurements.sequences.iter().find(|sequence| sequence.index == report.sequence)?.parting?;
    Some((
        format!("in sequence {} {}", report.sequence, parting.describe()),
        "Rows from there on have other contexts, and were not compared. Give both runs the same token ids.",
    ))
}

fn missing(judged: &Judged) -> Option<Reason> {
    let unscored = judged
        .measurements
        .sequences
        .iter()
        .filter(|sequence| sequence.positions.is_empty() && sequence.parting.is_none());
    let unscored = unscored.filter(|sequence| sequence.tokens.as_ref().is_none_or(|tokens| tokens.len() > 1));
    let mut missing: Vec<usize> =
        unscored.map(|sequence| sequence.index).chain(judged.measurements.missing.clone()).collect();
    missing.sort_unstable();
    missing.first()?;
    Some((
        format!("the candidate does not score the reference's {}", listed("sequence", &missing)),
        "Score every sequence, or give a reference with only those that the candidate has.",
    ))
}

fn mostly_unscored(judged: &Judged) -> Option<Reason> {
    let sequences = &judged.measurements.sequences;
    let compared: usize = sequences.iter().map(|sequence| sequence.positions.len()).sum();
    // A sequence's last row has no next token, and so no logprob.
    let expected: usize = sequences.iter().map(|sequence| sequence.expected.saturating_sub(1)).sum();
    (4 * compared < expected).then(|| {
        let reason = format!("only {compared} of about {expected} positions are scored by both runs");
        (reason, "Check that the run is whole. If only its start is meant, give --token-size.")
    })
}

fn cut_vocabulary(judged: &Judged) -> Option<Reason> {
    let mass = stats::mean(judged.positions().map(|position| position.cut_mass))?;
    let width = judged.measurements.setup.width.filter(|_| mass > limits::NEGLIGIBLE_MASS)?;
    let setup = &judged.measurements.setup;
    // An engine's padding may hold any value, but a model's own ids that the candidate lacks are not padding.
    let reason = format!(
        "the reference puts {} of its probability on ids from {width} on, which are not in {}",
        percent(mass),
        setup.candidate.name
    );
    Some((reason, "Look for a lost shard or added tokens. If those ids are padding, cut them off the reference."))
}

fn borderline(floor: &Floor, judgement: &Judgement) -> Option<Reason> {
    let alarm = judgement.alarms.iter().find(|alarm| !alarm.fails)?;
    let what = if alarm.test == Test::Spike { "one position's error" } else { "the error" };
    let (ratio, limit) = (times(alarm.ratio), times(alarm.limit));
    Some(if floor.sample.allowance.measured {
        (
            format!("{what} is {ratio} the noise, and only {limit} would rule out chance"),
            "Compare more positions, or compare in fp32.",
        )
    } else {
        let reason = format!(
            "{what} is {ratio} what {} usually gives, which a noisy model could explain up to {limit}",
            floor.precision
        );
        (reason, "Measure this model's noise with --baseline.")
    })
}

fn loud_baseline(floor: &Floor) -> Option<Reason> {
    let share = stats::median(floor.sample.points.iter().map(|point| point.error.noise / point.scale))?;
    (floor.sample.allowance.measured && share > limits::USELESS_BASELINE).then(|| {
        let reason = "the baseline is so far from the reference that it would hide almost any bug".to_owned();
        (reason, "Check the baseline and the reference against each other first.")
    })
}

/// Two runs that agree far from the reference either share a fault, or show the reference's.
fn odd_reference(judged: &Judged, floor: &Floor) -> Option<Reason> {
    let (level, agrees) = judged.loud_baseline(floor.precision)?;
    (agrees && level > limits::ASSUMED.room[1] * floor.sample.allowance.room).then(|| {
        let reason = "the baseline shares the candidate's error, which is too large for noise".to_owned();
        (reason, "Check the reference, and then the baseline, against a third run.")
    })
}

/// A baseline that differs from the reference, but by less than its precision would, contradicts the assumed floor.
fn quiet_baseline(judged: &Judged, floor: &Floor) -> Option<Reason> {
    let median = |error: fn(&Position) -> Option<f32>| stats::median(judged.positions().filter_map(error));
    let (noise, error) =
        (median(|position| Some(position.noise?.error))?, median(|position| Some(position.gap.error))?);
    (floor.silent_baseline && floor.precision > Precision::Fp32 && noise > 0.0 && error > limits::FP32_ROOM * noise)
        .then(|| {
            let reason = format!(
                "the error is {} the baseline's, but the baseline is too quiet for {}",
                times(error / noise),
                floor.precision
            );
            (reason, "Give a baseline in the candidate's precision, or the precision that this one has.")
        })
}

/// A coarse precision rounds at position 0 too, so an error that spares it is not explained by one.
fn clean_start(floor: &Floor) -> Option<Reason> {
    let errors = |first: bool| {
        floor
            .sample
            .points
            .iter()
            .filter(move |point| point.first == first)
            .map(|point: &Point| point.error.error / point.scale)
    };
    let (first, rest) = (stats::max(errors(true))?, stats::median(errors(false))?);
    let guessed = matches!(floor.source, PrecisionSource::ErrorSize | PrecisionSource::Baseline)
        && floor.precision > Precision::Fp32;
    let is_fp32 = |error: f32| error < limits::FP32_REACH * limits::typical_error(Precision::Fp32) / 4.0;
    (guessed && floor.sample.allowance.has_peaks && is_fp32(first) && rest > 100.0 * first && !is_fp32(rest)).then(
        || {
            let reason = format!("the error is the size of {}, but position 0 matches as in fp32", floor.precision);
            (reason, "Say which it is with --precision. In fp32, look at RoPE, the mask and the attention scale.")
        },
    )
}

fn too_few(judged: &Judged, floor: &Floor) -> Option<Reason> {
    let thin = judged.basis() == Basis::ActualToken && judged.rows.len() < limits::FEWEST_LOGPROBS;
    (thin && floor.precision > Precision::Fp32 && judged.positions().any(|position| !position.identical)).then(|| {
        (
            format!("{} cannot tell noise from a bug", count(judged.rows.len(), "logprob")),
            "Compare more positions, or top logprobs.",
        )
    })
}
