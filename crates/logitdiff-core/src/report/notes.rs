//! Hints in words, followed by the guesses that were made about the input.

use super::findings::name_of;
use crate::explain::Hint;
use crate::floor::{Floor, NoisyBaseline, PrecisionSource};
use crate::limits;
use crate::precision::Precision;
use crate::selection::Selection;
use crate::wording::{percent, times};

pub fn notes(selection: &Selection, floor: &Floor, hints: &[Hint]) -> Vec<String> {
    let mut notes: Vec<String> = hints.iter().map(|&hint| say(hint, floor)).collect();
    notes.extend(selection.measurements.screened().map(|totals| {
        format!(
            "All {} logprobs were screened, and {} judged: an even sample and the loudest passages. Counts in findings and \
             rules are of those.",
            totals.positions,
            selection.rows.len()
        )
    }));
    notes.extend(selection.measurements.notes.iter().cloned());
    notes
}

fn say(hint: Hint, floor: &Floor) -> String {
    let precision = floor.precision;
    match hint {
        Hint::CoarserPrecision(coarser) => coarser_precision(coarser),
        Hint::HoldsProbabilities(party) => {
            let name = name_of(party);
            format!("The {name}'s values look like probabilities. Give the logits, or take their logarithm.")
        }
        Hint::MayBeLastTokens => "The rows were read as one sequence. If they are a batch's last tokens, save them as \
             [batch, 1, vocabulary]."
            .to_owned(),
        Hint::NoisyBaseline(baseline) => noisy_baseline(baseline, precision),
        Hint::InferredPrecision => {
            format!(
                "The precision is taken as {precision}, {}; --precision sets it.",
                source(floor)
            )
        }
        Hint::AssumedFloor if floor.baseline_shows_no_noise => {
            format!("The baseline is too close to the reference to show {precision}'s noise, so the floor is assumed.")
        }
        Hint::AssumedFloor if precision.is_quantised() => format!(
            "The noise floor is assumed from {precision}, so a fault whose error is up to {} of the logits' deviation can \
             pass, as a wrong tensor or RoPE base often does. To measure the floor, run `logitdiff compare hf:MODEL RUN \
             --checkpoint FILE`, with the file that the engine loaded.",
            percent(
                f64::from((100.0 * limits::ASSUMED.least.doubt * limits::typical_error(precision)).round()) / 100.0
            )
        ),
        Hint::AssumedFloor => {
            format!("The noise floor is assumed from {precision}. A --baseline measures it, and finds smaller bugs.")
        }
        Hint::GenerationsPart => "After generations part, their positions have different contexts and are not \
             compared. That is why one early flip ruins a generation, but does not touch a teacher-forced comparison \
             of the same tokens."
            .to_owned(),
        Hint::MixedUnits => {
            "One side holds logits and the other logprobs. Only the differences as stored, and --atol, \
             see the offset."
                .to_owned()
        }
        Hint::UnknownExpertCount => "Any near tie among a router's best experts was allowed for. Give \
             --experts-per-token to count and judge flips."
            .to_owned(),
    }
}

fn coarser_precision(precision: Precision) -> String {
    let others = if precision == Precision::Fp16 {
        ", as would an f16 KV cache or TF32"
    } else {
        ""
    };
    format!("{precision} arithmetic would explain the error{others}. If that is meant, give --precision {precision}.")
}

fn noisy_baseline(baseline: NoisyBaseline, precision: Precision) -> String {
    let size = format!("{} what {precision} usually gives", times(baseline.ratio));
    if baseline.candidate_agrees {
        format!(
            "The baseline and the candidate agree with each other against the reference, by {size}. Suspect the \
             reference, unless those two share code."
        )
    } else {
        format!("The baseline's own error is {size}, which makes this check lenient.")
    }
}

fn source(floor: &Floor) -> &'static str {
    match floor.source {
        PrecisionSource::Given => "as given",
        PrecisionSource::Recorded => "as the files say",
        PrecisionSource::Layers => "inferred from a whole block that matches so closely",
        PrecisionSource::StoredValues => "inferred from the stored values",
        PrecisionSource::Baseline => "inferred from the baseline's error",
        PrecisionSource::ErrorSize if floor.precision == Precision::Fp32 => "inferred from the error's size",
        PrecisionSource::ErrorSize => "inferred from the error's size, which would be a bug in a finer one",
    }
}
