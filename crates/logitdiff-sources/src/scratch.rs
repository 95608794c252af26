//! Room for what is recorded for one comparison only.

use std::path::{Path, PathBuf};

use logitdiff_core::{Error, Result};
use logitdiff_files::temporary::Temporary;

pub fn scratch_folder() -> Result<Temporary> {
    let create = || Ok(((), tempfile::Builder::new().prefix("logitdiff-").tempdir()?.keep()));
    let ((), folder) = Temporary::create(create).map_err(|error| {
        let next_step = "Set TMPDIR to a folder with room for the recorded logits.";
        Error::io(error.to_string(), next_step).in_file(std::env::temp_dir().display())
    })?;
    Ok(folder)
}

/// The file of a run. One that was made for a comparison is removed when this is dropped.
///
/// An open run can still be read after that. So it is dropped early, and not even a kill leaves gigabytes behind.
pub struct RunFile {
    path: PathBuf,
    _scratch: Option<Temporary>,
}

impl RunFile {
    pub fn temporary() -> Result<Self> {
        let scratch = scratch_folder()?;
        Ok(Self {
            path: scratch.path().join("run"),
            _scratch: Some(scratch),
        })
    }

    pub fn of_the_user(path: PathBuf) -> Self {
        Self { path, _scratch: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
