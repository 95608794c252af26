//! Keeps what a command writes away from what it reads, and its outputs away from each other.

use std::path::{Path, PathBuf};

use logitdiff_core::internal::files_of;
use logitdiff_core::{Error, Result};

/// An input is given as the user typed it, so it may be a folder of runs, `FILE#NAME`, or no path at all.
pub fn refuse<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let inputs: Vec<PathBuf> =
        inputs.into_iter().flat_map(|input| files_of(input)).map(|file| resolved(&file)).collect();
    let mut taken = Vec::new();
    for output in outputs {
        let target = resolved(output);
        if target.is_file() && inputs.contains(&target) {
            let error = Error::usage("it is an input, and writing there would destroy it", "Give another path.");
            return Err(error.in_file(output.display()));
        }
        if taken.contains(&target) {
            let error = Error::usage("two reports would be written there", "Give each its own path.");
            return Err(error.in_file(output.display()));
        }
        taken.push(target);
    }
    Ok(())
}

/// One spelling for each file, whether or not it is there yet.
fn resolved(path: &Path) -> PathBuf {
    let in_its_folder = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_its_folder).unwrap_or_else(|| path.to_owned())
}
