//! `weights`: find both checkpoints on this machine, and check one against the other.

use std::path::Path;

use logitdiff_core::Result;
use logitdiff_core::internal::Control;
use logitdiff_weights::WeightsReport;

use crate::comparison::weights_path;
use crate::source::Context;

/// Each side is a path or `hf:MODEL`.
pub fn check_weights(reference: &Path, candidate: &Path, context: &Context) -> Result<WeightsReport> {
    let original = weights_path(reference, context)?;
    let copy = weights_path(candidate, context)?;
    let progress = context.observer.progress("comparing weights");
    let checked = logitdiff_weights::check_weights(
        (&original, &reference.display().to_string()),
        (&copy, &candidate.display().to_string()),
        Control {
            progress: Some(&*progress),
            ..Control::default()
        },
    )?;
    Ok(checked.report)
}
