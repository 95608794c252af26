//! Doubts and notes in words.

use std::collections::BTreeSet;

use crate::assess::{Assessment, Doubt};
use crate::checkpoint::Checkpoint;
use crate::pairing::{Sheet, Sides};
use logitdiff_core::internal::wording::count;

const SHOWN_NAMES: usize = 6;
const COMPARE_LOGITS: &str = "If that is on purpose, compare the engine's logits. Otherwise it is a fault.";

/// A clause, and a sentence with the next step.
pub fn describe(doubt: &Doubt) -> (String, &'static str) {
    match doubt {
        Doubt::Unreadable {
            tensor,
            format,
            count: tensors,
        } => (
            format!(
                "{} cannot be read, such as {tensor} in {format}",
                count(*tensors, "tensor")
            ),
            "Dequantise it with its own library, and compare the models' logits.",
        ),
        Doubt::UnknownConversion {
            architecture,
            model_type,
        } => (
            format!(
                "how {} is converted to GGUF's {architecture} is not known",
                model_type.as_deref().unwrap_or("this model")
            ),
            "The tensors that are not named below have the reference's values, in the right layers. It was not checked \
                that their names and forms are those that the engine expects, so compare its logits.",
        ),
        Doubt::Rescaled(tensors) => (
            format!(
                "{} have scales folded into them, as by AWQ or SmoothQuant, and cannot be judged one by one",
                count(*tensors, "tensor")
            ),
            "Each still resembles the reference's. `logitdiff compare --checkpoint` measures their effect on the logits.",
        ),
        Doubt::Moved(tensors) => (
            format!(
                "the error of {} is more than the format explains, though a method such as GPTQ has no fixed bound",
                count(*tensors, "tensor")
            ),
            "Check which model it was made from. `logitdiff compare --checkpoint` measures the effect on the logits.",
        ),
        Doubt::Transformed(roles) => (
            format!("the candidate holds {} in no form that is known", some_of(roles)),
            COMPARE_LOGITS,
        ),
        Doubt::UnknownNames(roles) => (
            format!(
                "the candidate's {} matches by its values, but its architecture has no such name",
                some_of(roles)
            ),
            "Check that the engine loads it under that name.",
        ),
        Doubt::UnknownTensors(roles) => (format!("only the candidate has {}", some_of(roles)), COMPARE_LOGITS),
        Doubt::Vocabulary { reference, candidate } => (
            format!(
                "the candidate has {candidate} tokens and the reference {reference}, and the further ones may be real"
            ),
            "Rows that a converter cuts off are known for padding if tokenizer.json lies beside the reference.",
        ),
        Doubt::UnknownSettings(names) => (
            format!(
                "the sides may differ in {}, which one of them does not state in a known way",
                some_of(names)
            ),
            "State it on both sides, or compare the engine's logits.",
        ),
        Doubt::UnlikeSettings(names) => (
            format!("the sides seem to differ in {}", some_of(names)),
            COMPARE_LOGITS,
        ),
        Doubt::ShorterContext { reference, candidate } => (
            format!("the candidate allows sequences of {candidate} tokens, and the reference of {reference}"),
            "An engine refuses or cuts longer ones. If that is meant, state the same in the reference.",
        ),
    }
}

fn some_of(names: &[String]) -> String {
    let shown = names[..names.len().min(SHOWN_NAMES)].join(", ");
    match names.len().saturating_sub(SHOWN_NAMES) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn notes(assessment: &Assessment, sides: &Sides, checkpoints: [&Checkpoint; 2]) -> Vec<String> {
    let mut notes = Vec::new();
    for checkpoint in checkpoints {
        if let Some((read, other)) = &checkpoint.choice {
            let name = &checkpoint.name;
            notes.push(format!(
                "{name} holds more than one set of weights. {read} was read, and {other} was not."
            ));
        }
    }
    let unpaired = [
        ("reference", &sides.reference, &assessment.missing),
        ("candidate", &sides.candidate, &assessment.added),
    ];
    for (side, sheets, unpaired) in unpaired {
        if let Some(tensors) = count_with_example(sheets, &unpaired.other_parts) {
            notes.push(format!(
                "Only the {side} has a part that sees, hears or drafts further tokens, so it was not compared: {tensors}."
            ));
        }
    }
    let Some(settings) = &assessment.settings else {
        notes.push("No settings were compared, since one checkpoint has no config.json or GGUF metadata.".to_owned());
        return notes;
    };
    if !settings.left_to_engine.is_empty() {
        notes.push(format!(
            "The GGUF file does not state {}, which llama.cpp fixes for this architecture. Only its logits can show that it agrees.",
            some_of(&settings.left_to_engine)
        ));
    }
    notes
}

/// "3 tensors, such as NAME". None where none is chosen.
fn count_with_example(sheets: &[Sheet], chosen: &[usize]) -> Option<String> {
    let example = &sheets[*chosen.first()?].tensor;
    let tensors: BTreeSet<usize> = chosen.iter().map(|&sheet| sheets[sheet].weight).collect();
    Some(format!("{}, such as {example}", count(tensors.len(), "tensor")))
}
