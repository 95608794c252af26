//! The whole flow of a check of weights.

use std::path::Path;

use super::assess::assess;
use super::checkpoint::Checkpoint;
use super::pairing::pair;
use super::report::WeightsReport;
use logitdiff_core::internal::Control;
use logitdiff_files::Result;

pub struct Checked {
    pub report: WeightsReport,
    /// It fails where one of the candidate's tensors cannot be decoded.
    pub can_be_run: Result<()>,
}

/// Each side is its path, and what the report calls it.
pub fn check_weights(reference: (&Path, &str), candidate: (&Path, &str), control: Control) -> Result<Checked> {
    let reference = Checkpoint::open(reference.0, reference.1)?;
    let candidate = Checkpoint::open(candidate.0, candidate.1)?;
    let pairing = pair(&reference, &candidate)?;
    let assessment = assess(&pairing, &reference, &candidate, control)?;
    let report = WeightsReport::new(&assessment, &pairing, &reference, &candidate);
    let can_be_run = candidate.refuse_unreadable();
    Ok(Checked { report, can_be_run })
}
