//! What was guessed, and what else the reader should know.

use super::body::{Finding, PartingKind, Pattern};
use crate::align::StateKind;
use crate::judge::{Judged, PrecisionSource, Ruling, Test, judge_sample};
use crate::measure::Side;
use crate::run::Basis;
use crate::wording::times;
use crate::{Precision, limits};

/// Where a coarser precision would explain the error, the first finding is made to point at that too.
pub fn notes(judged: &Judged, ruling: &Ruling, findings: &mut [Finding]) -> Vec<String> {
    let coarser = coarser_precision(judged, ruling, findings);
    if let Some(((precision, _), finding)) = coarser.as_ref().zip(findings.first_mut())
        && !precision.is_quantised()
    {
        finding.look_at =
            format!("the precision first, as the error is the size of {precision}. Otherwise {}", finding.look_at);
    }
    let hints = [
        coarser.map(|(_, note)| note),
        probabilities(judged),
        maybe_last_tokens(judged, ruling),
        lenient_baseline(judged, ruling),
        precision_guess(ruling),
        assumed_floor(judged, ruling),
        generations(ruling),
        mixed_units(judged),
        unknown_experts(judged, ruling),
    ];
    hints.into_iter().flatten().chain(judged.measurements.notes.iter().cloned()).collect()
}

fn coarser_precision(judged: &Judged, ruling: &Ruling, findings: &[Finding]) -> Option<(Precision, String)> {
    let shapeless = |finding: &Finding| matches!(finding.pattern, Pattern::Uniform | Pattern::PositionDependent);
    if !findings.iter().all(shapeless) || !ruling.judgement.alarms.iter().any(|alarm| alarm.test == Test::Size) {
        return None;
    }
    let choices = [
        (Precision::Fp16, "fp16 arithmetic"),
        (Precision::Bf16, "bf16 arithmetic"),
        (Precision::Int8, "8-bit weights"),
        (Precision::Int4, "4-bit weights"),
    ];
    let explains = |precision: Precision| {
        precision > ruling.floor.precision && judge_sample(&judged.sample(precision, false)).alarms.is_empty()
    };
    let (precision, name) = choices.into_iter().find(|&(precision, _)| explains(precision))?;
    // Long contexts make a coarser cache louder too, but quantised weights are as loud at the start.
    let grows = findings.iter().any(|finding| finding.pattern == Pattern::PositionDependent);
    let note = match precision {
        Precision::Fp16 => format!(
            "{name} would explain the error, as would an f16 KV cache or TF32. If that is meant, give --precision fp16."
        ),
        Precision::Bf16 => format!("{name} would explain the error. If that is meant, give --precision bf16."),
        _ => format!("The error is the size that {name} would give. If the candidate is quantised, give --accept-kl."),
    };
    (precision == Precision::Fp16 || !grows).then_some((precision, note))
}

fn lenient_baseline(judged: &Judged, ruling: &Ruling) -> Option<String> {
    let (level, agrees) = judged.loud_baseline(ruling.floor.precision)?;
    let size = format!("{} what {} usually gives", times(level), ruling.floor.precision);
    Some(match agrees {
        true => format!(
            "The baseline and the candidate agree with each other against the reference, by {size}. Suspect the reference, unless those two share code."
        ),
        false => format!("The baseline's own error is {size}, which makes this check lenient."),
    })
}

fn probabilities(judged: &Judged) -> Option<String> {
    let position = judged.positions().next().filter(|position| position.entries as usize > limits::FEW_CLASSES)?;
    let holds_them = |side: &Side| {
        let values = || side.top().iter().map(|entry| entry.value).chain(side.probes);
        values().all(|value| value >= 0.0)
            && (0.001..1.001).contains(&side.top().iter().map(|entry| entry.value).sum::<f32>())
    };
    let (name, _) = [("reference", &position.reference), ("candidate", &position.candidate)]
        .into_iter()
        .find(|(_, side)| holds_them(side))?;
    Some(format!("The {name}'s values look like probabilities. Give the logits, or take their logarithm."))
}

/// [batch, vocabulary] cannot be told from [position, vocabulary].
fn maybe_last_tokens(judged: &Judged, ruling: &Ruling) -> Option<String> {
    const LARGEST_BATCH: usize = 64;
    let [only] = &judged.measurements.sequences[..] else { return None };
    let is_bare = only.tokens.is_none() && only.numbered && judged.basis() >= Basis::Sketch;
    (is_bare && (2..=LARGEST_BATCH).contains(&only.positions.len()) && !ruling.opinion.passes()).then(|| {
        "The rows were read as one sequence. If they are a batch's last tokens, save them as [batch, 1, vocabulary].".to_owned()
    })
}

fn precision_guess(ruling: &Ruling) -> Option<String> {
    let precision = ruling.floor.precision;
    let evidence = match ruling.floor.source {
        PrecisionSource::Given => return None,
        PrecisionSource::Recorded => "as the files say",
        PrecisionSource::StoredValues => "inferred from the stored values",
        PrecisionSource::Baseline => "inferred from the baseline's error",
        PrecisionSource::ErrorSize if precision == Precision::Fp32 => "inferred from the error's size",
        PrecisionSource::ErrorSize => "inferred from the error's size, which would be a bug in a finer one",
    };
    Some(format!("The precision is taken as {precision}, {evidence}; --precision sets it."))
}

fn assumed_floor(judged: &Judged, ruling: &Ruling) -> Option<String> {
    if ruling.floor.sample.allowance.measured || judged.positions().all(|position| position.identical) {
        return None;
    }
    let precision = ruling.floor.precision;
    Some(match ruling.floor.silent_baseline {
        true => {
            format!("The baseline is too close to the reference to show {precision}'s noise, so the floor is assumed.")
        }
        false => {
            format!("The noise floor is assumed from {precision}. A --baseline measures it, and finds smaller bugs.")
        }
    })
}

fn generations(ruling: &Ruling) -> Option<String> {
    ruling.partings.iter().any(|parting| parting.kind != PartingKind::DifferentInputs).then(|| {
        "After generations part, their positions have different contexts and are not compared. That is why one early \
         flip ruins a generation, but does not touch a teacher-forced comparison of the same tokens."
            .to_owned()
    })
}

fn mixed_units(judged: &Judged) -> Option<String> {
    let position = judged.positions().next().filter(|_| judged.basis() >= Basis::Sketch)?;
    (position.reference.normalised != position.candidate.normalised).then(|| {
        "One side holds logits and the other logprobs. Only the differences as stored, and --atol, see the offset."
            .to_owned()
    })
}

fn unknown_experts(judged: &Judged, ruling: &Ruling) -> Option<String> {
    let has_routers = judged.measurements.setup.states.iter().any(|name| name.kind == StateKind::Router);
    (has_routers && ruling.routing.is_none())
        .then(|| "Any near tie among a router's best experts was allowed for. Give --experts-per-token to count and judge flips.".to_owned())
}
