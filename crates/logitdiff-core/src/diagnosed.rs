//! Adds what a search has found to the report of the comparison that it started from.

use logitdiff_files::{Error, Result};

use crate::compare::conclude;
use crate::control::Control;
use crate::measure::Measurements;
use crate::ops::first_wrong_op;
use crate::options::Options;
use crate::outcome::Report;
use crate::precision::Precision;
use crate::report::diagnosis::Diagnosis;
use crate::run::{Dump, Run};
use crate::verdict::Verdict;

/// `replayed` holds the measurements of the comparison with the mistakes replayed, if any were named.
pub fn diagnosed(
    report: Report,
    diagnosis: Diagnosis,
    replayed: Option<Vec<u8>>,
    options: &Options,
    control: Control,
) -> Result<Report> {
    let replayed = match replayed {
        Some(bytes) => Some(conclude(Measurements::from_bytes(&bytes)?, options, control)?),
        None => None,
    };
    Ok(report.with_diagnosis(diagnosis, replayed))
}

/// The diagnosis for two runs of one engine, whose comparison gave `report`. Both must hold activations.
pub fn diagnose_between_dumps(good: &Run, bad: &Run, report: &Report, options: &Options) -> Result<Diagnosis> {
    let sequence = report.worst_sequence();
    let tokens = |run: &Run| run.sequences.get(sequence).and_then(|own| own.tokens.clone());
    let have_the_same_tokens = tokens(good).zip(tokens(bad)).is_none_or(|(good, bad)| good == bad);
    let grid = |dump: &Dump| (dump.batch, dump.length);
    let dumps = good.dump_of(sequence).zip(bad.dump_of(sequence));
    let Some(((of_good, _), (of_bad, place))) =
        dumps.filter(|((of_good, _), (of_bad, _))| have_the_same_tokens && grid(of_good) == grid(of_bad))
    else {
        let cause = format!("its tokens, or their batches, are not those of {}", good.name);
        return Err(Error::mismatch(cause, "Make both dumps from the same call.").in_file(&bad.name));
    };
    // Where nothing fails, the precision that the comparison has inferred must be allowed for.
    let logits_pass = report.verdict() != Verdict::Diverged;
    let inferred = if logits_pass {
        report.precision()
    } else {
        Precision::Fp32
    };
    let precision = options.precision.unwrap_or(inferred);
    let (op, pairing) = first_wrong_op([of_good, of_bad], sequence - place, precision, logits_pass)?;
    Ok(Diagnosis {
        first_wrong_op: op,
        pairing: Some(pairing),
        ..Diagnosis::default()
    })
}
