//! Chooses the run of the reference model that shows how much noise the candidate is allowed.

use logitdiff_core::internal::baseline_precision;
use logitdiff_core::{Precision, Result, Run};

use crate::model::Model;

/// Other ways to compute the same thing, by how little they ask of a model.
const MODES: [&str; 3] = ["sdpa", "eager", "chunked"];

/// The baseline, unless transformers cannot compute in the candidate's precision, and a note that says what was done.
pub fn choose(
    reference: &Model,
    recorded: &Run,
    candidate: &Run,
    stated: Option<Precision>,
) -> Result<(Option<Model>, String)> {
    // The report says so where the precision is inferred.
    let precision = match stated {
        Some(stated) => Some(stated),
        None => baseline_precision(recorded, candidate)?,
    };
    let Some(precision) = precision.map(|precision| precision.to_string()) else {
        return Ok((None, "Recorded no baseline, since nothing says what precision it should have.".to_owned()));
    };
    let precision = precision.as_str();
    // On a checkpoint's own weights, what is left of these two is the rounding of the activations.
    let rounds_activations = reference.weights.is_some() && ["int8", "fp8"].contains(&precision);
    if !["fp32", "fp16", "bf16"].contains(&precision) && !rounds_activations {
        return Ok((None, format!("Recorded no baseline, since transformers does not compute in {precision}.")));
    }
    // A reference of low precision is there because fp32 does not fit, and its own noise is then the floor.
    let precision =
        if precision == "fp32" && reference.precision() != "fp64" { reference.precision() } else { precision };
    let same_model = candidate.provenance.get("model") == Some(&reference.name);
    let candidate_mode =
        candidate.provenance.get("mode").filter(|_| same_model).and_then(|mode| mode.split(':').next());
    // A baseline that repeats the reference measures nothing, and one that repeats the candidate excuses anything.
    let is_telling =
        |mode: &&str| (precision, *mode) != (reference.precision(), reference.mode()) && Some(*mode) != candidate_mode;
    let mode = [reference.mode()]
        .into_iter()
        .filter(|mode| MODES.contains(mode))
        .chain(MODES)
        .find(is_telling)
        .unwrap_or(MODES[2]);
    let mut baseline = reference.clone();
    baseline.precision = Some(precision.into());
    baseline.mode = Some(mode.into());
    let how = if rounds_activations { "with its activations rounded to" } else { "in" };
    let note = format!(
        "The baseline recorded for it is the reference model {how} {precision}, mode {mode}; --baseline gives another."
    );
    Ok((Some(baseline), note))
}
