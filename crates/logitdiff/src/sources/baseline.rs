//! Chooses the run of the reference model that shows how much noise the candidate is allowed.

use logitdiff_core::internal::{Dtype, Scores};
use logitdiff_core::{Result, Run};

use super::model::{Model, short_precision};

/// Other ways to compute the same thing, by how little they ask of a model.
const MODES: [&str; 3] = ["sdpa", "eager", "chunked"];

/// The baseline, unless transformers cannot compute in the candidate's precision, and a note that says what was done.
pub fn choose(reference: &Model, candidate: &Run, stated: Option<&str>) -> Result<(Option<Model>, String)> {
    let (precision, guess) = match stated {
        Some(stated) => (stated, String::new()),
        None => {
            let (precision, evidence) = guess_precision(candidate)?;
            (precision, format!(" Took the candidate for {precision}, {evidence}; --precision overrides that."))
        }
    };
    let precision = &*short_precision(precision);
    if !["fp32", "fp16", "bf16"].contains(&precision) {
        return Ok((None, format!("Recorded no baseline, since transformers does not compute in {precision}.{guess}")));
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
    let note =
        format!("Its baseline is the reference model in {precision}, mode {mode}; --baseline gives another.{guess}");
    Ok((Some(baseline), note))
}

fn guess_precision(candidate: &Run) -> Result<(&str, &'static str)> {
    if let Some(precision) = candidate.provenance.get("precision") {
        return Ok((precision, "as it says of itself"));
    }
    let dense = candidate.sequences.iter().find_map(|sequence| match &sequence.scores {
        Scores::Dense(rows) if rows.rows() > 0 => Some(rows),
        _ => None,
    });
    let Some(rows) = dense else { return Ok(("bf16", "which servers use unless told otherwise")) };
    let mut buffer = Vec::new();
    let row = rows.read(rows.rows() - 1, &mut buffer)?;
    // Widening to f32 before saving leaves the added bits of each value zero.
    let widened_by = |bits: u32| row.iter().all(|value| value.to_bits().trailing_zeros() >= bits);
    Ok(match rows.dtype() {
        Dtype::Bf16 => ("bf16", "from its dtype"),
        Dtype::F16 => ("fp16", "from its dtype"),
        _ if widened_by(16) => ("bf16", "from its values"),
        _ if widened_by(13) => ("fp16", "from its values"),
        Dtype::F32 | Dtype::F64 => ("fp32", "from its dtype"),
    })
}
