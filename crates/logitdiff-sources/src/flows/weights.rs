//! `weights`: find both checkpoints on this machine, and check one against the other.

use std::path::Path;

use logitdiff_chat::glance_at_files;
use logitdiff_chat::setup::Setup;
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
    let differences = tokenizers_differences(&original, &copy);
    if differences.is_empty() {
        return Ok(checked.report);
    }
    let command = format!("logitdiff chat {} {}", reference.display(), candidate.display());
    let note = format!(
        "Outside this verdict, {}. `{command}` says more.",
        differences.join("; ")
    );
    Ok(checked.report.with_note(note))
}

fn tokenizers_differences(original: &Path, copy: &Path) -> Vec<String> {
    match (setup_beside(original), setup_beside(copy)) {
        (Ok(reference), Ok(candidate)) if reference.folder.is_some() => glance_at_files(&reference, &candidate),
        (Ok(_), Ok(_)) => Vec::new(),
        (Err(error), _) | (_, Err(error)) => vec![format!("a tokenizer's files cannot be read: {}", error.cause())],
    }
}

/// A GGUF file holds its tokenizer, and other weights have theirs in their folder.
fn setup_beside(weights: &Path) -> Result<Setup> {
    let files = logitdiff_weights::files_of(weights);
    match files.first().and_then(|first| Setup::of_gguf(first, "").ok()) {
        Some(setup) => Ok(setup),
        None if weights.is_dir() => Setup::of_folder(weights, ""),
        None => Setup::of_folder(weights.parent().unwrap_or(weights), ""),
    }
}
