//! Keeps what is written away from what is read, and outputs away from each other.

use std::path::{Path, PathBuf};

use super::path::{is_named_like_a_run, split_choice};
use logitdiff_files::{Error, Result};

/// An input is given as the user typed it, so it may be a folder of runs, `FILE#NAME`, or no path at all.
pub fn refuse_overwriting(
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let inputs: Vec<PathBuf> = inputs
        .into_iter()
        .map(|input| resolved(split_choice(input.as_ref()).0))
        .collect();
    let mut input_files: Vec<PathBuf> = inputs.clone();
    for folder in inputs.iter().filter_map(|input| input.read_dir().ok()) {
        let entries = folder.flatten().map(|entry| entry.path());
        input_files.extend(
            entries
                .filter(|path| is_named_like_a_run(path))
                .map(|path| resolved(&path)),
        );
    }
    let mut taken = Vec::new();
    for output in outputs {
        let output = output.as_ref();
        let target = resolved(output);
        let refuse = |cause, next_step| Err(Error::usage(cause, next_step).in_file(output.display()));
        // A job's dumps lie deeper in its folder.
        let is_under_an_input = is_named_like_a_run(&target) && inputs.iter().any(|input| target.starts_with(input));
        if target.is_file() && (input_files.contains(&target) || is_under_an_input) {
            return refuse(
                "it is an input, and writing there would destroy it",
                "Give another path.",
            );
        }
        if is_named_like_a_run(&target) && inputs.iter().any(|input| target.parent() == Some(input)) {
            return refuse(
                "it lies in a folder that is read as a run, and would become part of it",
                "Give a path outside it.",
            );
        }
        if taken.contains(&target) {
            return refuse("two reports would be written there", "Give each its own path.");
        }
        taken.push(target);
    }
    Ok(())
}

/// One spelling for each file, whether or not it is there yet.
fn resolved(path: &Path) -> PathBuf {
    let in_its_folder = || {
        Some(
            std::path::absolute(path)
                .ok()?
                .parent()?
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_its_folder)
        .unwrap_or_else(|| path.to_owned())
}
