//! Hints in words, followed by the guesses that were made about the input.

use super::findings::name_of;
use crate::explain::Hint;
use crate::floor::{Floor, NoisyBaseline, PrecisionSource};
use crate::limits;
use crate::precision::Precision;
use crate::selection::Selection;
use crate::wording::times;
use logitdiff_files::{Flag, Spelling};

pub fn notes(selection: &Selection, floor: &Floor, hints: &[Hint]) -> Vec<String> {
    let mut notes = Vec::new();
    for &hint in hints {
        notes.push(say(hint, floor, selection.options.spelling));
    }
    if let Some(totals) = selection.measurements.screened() {
        notes.push(format!(
            "All {} logprobs were screened, and {} judged: an even sample, and the stretches with the largest errors. \
             Counts in findings and rules are of those.",
            totals.positions,
            selection.rows.len()
        ));
    }
    notes.extend(selection.measurements.notes.iter().cloned());
    notes
}

fn say(hint: Hint, floor: &Floor, spelling: Spelling) -> String {
    let precision = floor.precision;
    let option = |name| Flag::named(name).spelled(spelling);
    match hint {
        Hint::CoarserPrecision(coarser) => coarser_precision(coarser, spelling),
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
                "The precision is taken as {precision}, {}; {} sets it.",
                source(floor), option("precision")
            )
        }
        Hint::AssumedFloor if floor.baseline_shows_no_noise => {
            format!("The baseline is too close to the reference to show {precision}'s noise, so the floor is assumed.")
        }
        Hint::AssumedFloor if precision.is_quantised() => assumed_quantised_floor(precision),
        Hint::AssumedFloor => {
            format!("The noise floor is assumed from {precision}. Give a correct run as {} to find smaller bugs.", option("baseline"))
        }
        Hint::GenerationsPart => "Once two generations choose different tokens, their later positions have different \
             contexts, and are not compared. So one early flip ruins a generation. It does no harm where both runs score \
             the same given tokens."
            .to_owned(),
        Hint::MixedUnits => format!(
            "One run holds logits and the other logprobs, so each row differs by a constant. That counts only in the \
             largest difference, and for {}.",
            option("atol")
        ),
        Hint::UnknownExpertCount => format!(
            "Any near tie among a router's best experts was allowed for. Give {} to count and judge flips.",
            option("experts-per-token")
        ),
    }
}

fn assumed_quantised_floor(precision: Precision) -> String {
    let passing_share = limits::ASSUMED.least.doubt * limits::typical_error(precision);
    format!(
        "The noise floor is assumed from {precision}, so an error of up to {:.0}% of the logits' standard deviation can \
         pass. A wrong tensor or RoPE base is often smaller. To measure the floor, run `logitdiff compare hf:MODEL RUN \
         --checkpoint FILE`, with the file that the engine loaded.",
        100.0 * passing_share
    )
}

fn coarser_precision(precision: Precision, spelling: Spelling) -> String {
    let others = if precision == Precision::Fp16 {
        ", as would an f16 KV cache or TF32"
    } else {
        ""
    };
    let flag = Flag::word("precision", precision).spelled(spelling);
    format!("{precision} arithmetic would explain the error{others}. If that is meant, give {flag}.")
}

fn noisy_baseline(baseline: NoisyBaseline, precision: Precision) -> String {
    let size = format!("{} what {precision} usually gives", times(baseline.ratio));
    if baseline.candidate_agrees {
        format!(
            "The baseline and the candidate agree with each other, and both differ from the reference by {size}. Suspect the \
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
        PrecisionSource::Layers => "inferred from a whole layer that matches too closely for a coarser one",
        PrecisionSource::StoredValues => "inferred from the stored values",
        PrecisionSource::Baseline => "inferred from the baseline's error",
        PrecisionSource::ErrorSize if floor.precision == Precision::Fp32 => "inferred from the error's size",
        PrecisionSource::ErrorSize => "inferred from the error's size. In a finer precision, this error would be a bug",
    }
}
