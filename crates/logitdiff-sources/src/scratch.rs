//! Room for what is recorded for one comparison only.

use logitdiff_core::{Error, Result};

pub fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("logitdiff-")
        .tempdir()
        .map_err(|error| {
            let next_step = "Set TMPDIR to a folder with room for the recorded logits.";
            Error::io(error.to_string(), next_step).in_file(std::env::temp_dir().display())
        })
}
