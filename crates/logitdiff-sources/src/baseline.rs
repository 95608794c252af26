//! Chooses the run of the reference model that shows how much noise the candidate is allowed.

use logitdiff_core::internal::baseline_precision;
use logitdiff_core::{Precision, Result, Run};

use crate::model::Model;

/// Other ways to compute the same thing, by how little they ask of a model.
const MODES: [&str; 4] = ["sdpa", "eager", "chunked", "padded"];

pub enum Choice {
    /// The recorder takes the first of its `modes` that is sound for the model.
    Record(Box<Model>),
    /// With a note that says why.
    Nothing(String),
}

pub fn choose(reference: &Model, recorded: &Run, candidate: &Run, stated: Option<Precision>) -> Result<Choice> {
    // The report says so where the precision is inferred.
    let precision = match stated {
        Some(stated) => Some(stated),
        None => baseline_precision(recorded, candidate)?,
    };
    let Some(precision) = precision.map(|precision| precision.to_string()) else {
        return Ok(Choice::Nothing(
            "Recorded no baseline, since nothing says what precision it should have.".into(),
        ));
    };
    let precision = precision.as_str();
    if !["fp32", "fp16", "bf16"].contains(&precision) && !rounds_activations(reference, precision) {
        return Ok(Choice::Nothing(format!(
            "Recorded no baseline, since transformers does not compute in {precision}."
        )));
    }
    // A reference of low precision is there because fp32 does not fit, and its own noise is then the floor.
    let precision = if precision == "fp32" && reference.precision() != "fp64" {
        reference.precision()
    } else {
        precision
    };
    let same_model = candidate.provenance.get("model") == Some(&reference.name);
    let candidate_mode = candidate
        .provenance
        .get("mode")
        .filter(|_| same_model)
        .and_then(|mode| mode.split(':').next());

    let mut baseline = reference.clone();
    (baseline.precision, baseline.mode) = (Some(precision.into()), None);
    for mode in [reference.mode()]
        .into_iter()
        .filter(|mode| MODES.contains(mode))
        .chain(MODES)
    {
        // A baseline that repeats the reference measures nothing, and one that repeats the candidate excuses anything.
        let repeats = (precision, mode) == (reference.precision(), reference.mode()) || Some(mode) == candidate_mode;
        if !repeats && !baseline.modes.iter().any(|own| own == mode) {
            baseline.modes.push(mode.to_owned());
        }
    }
    Ok(Choice::Record(baseline.into()))
}

/// `recorded` is None where no mode was sound.
pub fn note(baseline: &Model, recorded: Option<&Run>) -> String {
    let precision = baseline.precision();
    let Some(mode) = recorded.and_then(|run| run.provenance.get("mode")) else {
        return format!("Recorded no baseline, since this model has no second way to compute the same in {precision}.");
    };
    let how = if rounds_activations(baseline, precision) {
        "with its activations rounded to"
    } else {
        "in"
    };
    format!(
        "The baseline recorded for it is the reference model {how} {precision}, mode {mode}; --baseline gives another."
    )
}

/// On a checkpoint's own weights, what is left of these two precisions is the rounding of the activations.
fn rounds_activations(model: &Model, precision: &str) -> bool {
    model.weights.is_some() && ["int8", "fp8"].contains(&precision)
}
