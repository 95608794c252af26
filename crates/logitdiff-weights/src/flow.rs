//! The whole flow of a check of weights.

use std::path::Path;

use super::assess::assess;
use super::checkpoint::Checkpoint;
use super::export::export;
use super::pairing::{Pairing, pair};
use super::report::WeightsReport;
use logitdiff_core::internal::Control;
use logitdiff_files::{Error, Result};

pub struct Checked {
    pub report: WeightsReport,
    reference: Checkpoint,
    pairing: Pairing,
    /// The first of the candidate's tensors that cannot be decoded.
    unreadable: Option<Error>,
}

/// Each side is its path, and what the report calls it.
pub fn check_weights(reference: (&Path, &str), candidate: (&Path, &str), control: Control) -> Result<Checked> {
    let reference = Checkpoint::open(reference.0, reference.1)?;
    let candidate = Checkpoint::open(candidate.0, candidate.1)?;
    let pairing = pair(&reference, &candidate)?;
    let assessment = assess(&pairing, &reference, &candidate, control)?;
    let report = WeightsReport::new(&assessment, &pairing, &reference, &candidate);
    let unreadable = candidate.unreadable.first().map(|(tensor, format)| {
        let next_step = "Dequantise it with its own library, and give that model as the reference.";
        Error::new(format!("{tensor} cannot be read, as it is in {format}"), next_step).in_file(&candidate.name)
    });
    Ok(Checked {
        report,
        reference,
        pairing,
        unreadable,
    })
}

impl Checked {
    /// Writes the candidate's values into `folder`, as a model that the reference's code can load.
    pub fn export(&self, folder: &Path) -> Result<()> {
        self.unreadable.clone().map_or(Ok(()), Err)?;
        export(&self.reference, &self.pairing, folder)
    }
}
