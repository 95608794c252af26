//! Where references and baselines are kept for the next comparison. The worker fills it, since only it knows all that
//! decides a result.

use std::fs;
use std::path::PathBuf;

use logitdiff_core::{Error, Result};
use serde::Serialize;

use crate::http::variable;

const DEFAULT_GIGABYTES: f64 = 10.0;
/// The worker gives every file of its own this ending, so that no other file in the folder is ever removed.
const ENDING: &str = ".logitdiff-run";

/// Where results are kept for the next comparison.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cache {
    pub folder: PathBuf,
    pub most_bytes: u64,
}

impl Cache {
    /// None where it is switched off, or the user has no home.
    pub fn from_environment() -> Result<Option<Self>> {
        let gigabytes = match variable("LOGITDIFF_CACHE_GB") {
            Some(text) => text.parse().ok().filter(|size| *size >= 0.0).ok_or_else(|| {
                Error::usage(
                    format!("LOGITDIFF_CACHE_GB is {text:?}"),
                    "Set it to a number, or to 0 for no cache.",
                )
            })?,
            None => DEFAULT_GIGABYTES,
        };
        let caches = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let folder = variable("LOGITDIFF_CACHE_DIR")
            .map(PathBuf::from)
            .or_else(|| Some(caches?.join("logitdiff")));
        let folder = folder.filter(|folder| gigabytes > 0.0 && folder.to_str().is_some());
        Ok(folder.map(|folder| Self {
            folder,
            most_bytes: (gigabytes * 1e9) as u64,
        }))
    }

    /// Each recording's path and size.
    pub fn entries(&self) -> Vec<(PathBuf, u64)> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let own = files.filter(|file| file.file_name().to_string_lossy().ends_with(ENDING));
        own.filter_map(|file| Some((file.path(), file.metadata().ok()?.len())))
            .collect()
    }

    pub fn clear(&self) -> Result<()> {
        for (path, _) in self.entries() {
            // Another process may have removed it since.
            if let Some(error) = fs::remove_file(&path).err().filter(|_| path.exists()) {
                return Err(Error::io(error.to_string(), "Check the folder's permissions.").in_file(path.display()));
            }
        }
        Ok(())
    }
}
