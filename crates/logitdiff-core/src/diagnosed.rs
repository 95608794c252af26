//! Adds what a search has found to the report of the comparison that it started from.

use logitdiff_files::Result;

use crate::compare::conclude;
use crate::control::Control;
use crate::measure::Measurements;
use crate::options::Options;
use crate::outcome::Report;
use crate::report::diagnosis::Diagnosis;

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
