//! The report of a diagnosis, from what its search hands over.

use crate::compare::conclude;
use crate::control::Control;
use crate::measure::Measurements;
use crate::options::Options;
use crate::outcome::Report;
use crate::report::checkpoint::CheckpointReport;
use logitdiff_files::{Error, Result};

pub struct Searched {
    /// The measurements of the comparison, and of the one with the mistakes replayed.
    pub before: Vec<u8>,
    pub after: Option<Vec<u8>>,
    /// As JSON.
    pub diagnosis: Vec<u8>,
    pub checkpoint: Option<CheckpointReport>,
}

pub fn diagnosed(searched: &Searched, options: &Options, control: Control) -> Result<Report> {
    let diagnosis = serde_json::from_slice(&searched.diagnosis).map_err(|error| {
        let next_step = "Install the same version of the logitdiff command and the logitdiff package.";
        Error::new(format!("the search's result cannot be read: {error}"), next_step)
    })?;
    let report_of = |bytes: &Vec<u8>| conclude(Measurements::from_bytes(bytes)?, options, control);
    let replayed = searched.after.as_ref().map(report_of).transpose()?;
    Ok(report_of(&searched.before)?
        .with_diagnosis(diagnosis, replayed)
        .with_checkpoint(searched.checkpoint.clone()))
}
