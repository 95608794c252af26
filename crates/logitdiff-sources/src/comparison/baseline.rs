//! Asks the reference model for a second run, which shows how much noise the candidate is allowed.

use logitdiff_core::internal::baseline_precision;
use logitdiff_core::{Precision, Result, Run};
use logitdiff_files::{Flag, Spelling};

use crate::scorer::{Answer, Request, RunOptions, Scored, Scorer};

/// Other ways to compute the same thing, by how little they ask of a model.
const MODES: [&str; 4] = ["sdpa", "eager", "chunked", "padded"];

/// The precision that the candidate is held to. The report says so where it is inferred.
pub fn precision(reference: &Run, candidate: &Run, stated: Option<Precision>) -> Result<Option<Precision>> {
    match stated {
        Some(stated) => Ok(Some(stated)),
        None => baseline_precision(reference, candidate),
    }
}

/// On a checkpoint's own weights, all that is left of int8 and fp8 is the rounding of the activations.
pub fn can_compute_in(precision: Precision, has_checkpoint: bool) -> bool {
    match precision {
        Precision::Fp32 | Precision::Fp16 | Precision::Bf16 => true,
        Precision::Int8 | Precision::Fp8 => has_checkpoint,
        _ => false,
    }
}

/// How the baseline will probably be run, as far as that can be told before there is a reference.
pub fn likely_options(
    of_reference: &RunOptions,
    candidate: Option<&Run>,
    stated: Option<Precision>,
) -> Option<RunOptions> {
    // Held against itself, a run shows all that its own file says of its precision.
    let precision = stated.or_else(|| baseline_precision(candidate?, candidate?).ok()?)?;
    let candidate_mode = candidate.and_then(|run| run.provenance.get("mode"));
    can_compute_in(precision, of_reference.weights.is_some())
        .then(|| options(of_reference, precision, candidate_mode.map(|mode| without_size(mode))))
}

/// A run that the model has made together with the reference.
pub struct Prepared {
    pub options: RunOptions,
    pub scored: Scored,
}

/// Returns the baseline, if the model can give one, and a note that says what it is or why there is none.
pub fn record(
    model: &dyn Scorer,
    of_reference: &Request,
    precision: Option<Precision>,
    [reference, candidate]: [&Run; 2],
    prepared: Option<Prepared>,
    spelling: Spelling,
) -> Result<(Option<Scored>, String)> {
    let Some(precision) = precision else {
        return Ok(none_since("nothing says what precision it should have"));
    };
    if !can_compute_in(precision, of_reference.options.weights.is_some()) {
        return Ok(none_since(&format!("transformers does not compute in {precision}")));
    }
    let options = options(
        of_reference.options,
        precision,
        mode_of_the_same_model(candidate, reference),
    );
    let request = Request {
        options: &options,
        ..*of_reference
    };
    let answer = match prepared.filter(|prepared| prepared.options == options) {
        Some(prepared) => Answer::Given(prepared.scored),
        None => model.score(&request)?,
    };
    let scored = match answer {
        Answer::Given(scored) => scored,
        Answer::Declined(reason) => return Ok(none_since(&reason)),
    };
    let how = match precision {
        Precision::Int8 | Precision::Fp8 => "with its activations rounded to",
        _ => "in",
    };
    let mode = scored.run.provenance.get("mode").map_or("eager", String::as_str);
    let note = format!(
        "The baseline is this model {how} {}, in the execution mode {mode}; {} gives another.",
        options.precision(),
        Flag::named("baseline").spelled(spelling)
    );
    Ok((Some(scored), note))
}

fn none_since(reason: &str) -> (Option<Scored>, String) {
    (None, format!("Recorded no baseline, since {reason}."))
}

fn options(of_reference: &RunOptions, precision: Precision, candidate_mode: Option<&str>) -> RunOptions {
    // A reference of low precision is there because fp32 does not fit, and its own noise is then the floor.
    let precision = if precision == Precision::Fp32 && of_reference.precision() != "fp64" {
        of_reference.precision().to_owned()
    } else {
        precision.to_string()
    };
    // The reference's own mode comes first, so that only the precision differs if that is enough.
    let reference_mode = without_size(of_reference.mode());
    let mut modes = MODES;
    modes.sort_by_key(|&mode| mode != reference_mode);

    let mut baseline_modes = Vec::new();
    for mode in modes {
        // A baseline that repeats the reference measures nothing, and one that repeats the candidate excuses anything.
        let repeats_reference = precision == of_reference.precision() && mode == reference_mode;
        if !repeats_reference && Some(mode) != candidate_mode {
            baseline_modes.push(mode.to_owned());
        }
    }
    RunOptions {
        precision: Some(precision),
        mode: None,
        baseline_modes,
        ..of_reference.clone()
    }
}

/// The mode in which the candidate was recorded, if it is a recording of the reference's own model.
fn mode_of_the_same_model<'a>(candidate: &'a Run, reference: &Run) -> Option<&'a str> {
    let mode = candidate.provenance.get("mode")?;
    let is_same_model = candidate.provenance.get("model")? == reference.provenance.get("model")?;
    is_same_model.then_some(without_size(mode))
}

/// `chunked` for `chunked:24`.
fn without_size(mode: &str) -> &str {
    mode.split(':').next().unwrap_or(mode)
}
