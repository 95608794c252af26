//! A folder that appears whole or not at all, and never in the place of a user's own files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use logitdiff_core::{Error, Result};
use logitdiff_files::temporary::Temporary;
use serde::Deserialize;

const DESCRIPTION: &str = "twin.json";

pub struct TwinFolder {
    output: PathBuf,
    /// It lies beside the output, so that a rename is enough. It holds the new twin, and in the end the old one.
    scratch: Temporary,
    unfinished: PathBuf,
}

/// The part of `twin.json` that says which files are the twin's.
#[derive(Deserialize)]
struct Listing {
    files: Vec<PathBuf>,
}

impl TwinFolder {
    /// Refuses at once an output that could not be written in the end. `original` may be the model's own folder.
    pub fn begin(output: &Path, original: &Path) -> Result<Self> {
        refuse_other_files(output)?;
        // A link to a folder stays a link.
        let resolved = output.canonicalize().or_else(|_| std::path::absolute(output));
        let resolved = resolved.map_err(|error| unwritable(&error, output))?;
        if original.canonicalize().is_ok_and(|original| original == resolved) {
            let cause = "it is the model itself, and writing there would destroy it";
            return Err(Error::usage(cause, "Give another folder.").in_file(output.display()));
        }
        let create = || {
            // Folders that are missing on the way are made only once there is a twin to put into them.
            let beside = resolved.ancestors().skip(1).find(|folder| folder.exists());
            let scratch = tempfile::Builder::new()
                .prefix(".logitdiff-")
                .tempdir_in(beside.unwrap_or(&resolved))?;
            Ok(((), scratch.keep()))
        };
        let ((), scratch) = Temporary::create(create).map_err(|error| unwritable(&error, output))?;
        let unfinished = scratch.path().join("new");
        fs::create_dir(&unfinished).map_err(|error| unwritable(&error, output))?;
        Ok(Self {
            output: resolved,
            scratch,
            unfinished,
        })
    }

    pub fn unfinished(&self) -> &Path {
        &self.unfinished
    }

    pub fn finish(self) -> Result<()> {
        // Making the twin took a while, in which files may have been put there.
        refuse_other_files(&self.output)?;
        if let Some(parent) = self.output.parent() {
            fs::create_dir_all(parent).map_err(|error| unwritable(&error, &self.output))?;
        }
        let old = self.scratch.path().join("old");
        if self.output.exists() {
            fs::rename(&self.output, &old).map_err(|error| unwritable(&error, &self.output))?;
        }
        fs::rename(&self.unfinished, &self.output).map_err(|error| {
            // If even this fails, only an earlier twin is lost, which can be made again.
            let _ = fs::rename(&old, &self.output);
            unwritable(&error, &self.output)
        })
    }
}

/// The output may be new, empty, or an earlier twin to which nothing has been added.
fn refuse_other_files(output: &Path) -> Result<()> {
    if !output.exists() {
        return Ok(());
    }
    if !output.is_dir() {
        return Err(Error::usage("it is a file", "Give a new folder.").in_file(output.display()));
    }
    let mut own = Vec::new();
    if let Ok(text) = fs::read(output.join(DESCRIPTION))
        && let Ok(Listing { files }) = serde_json::from_slice(&text)
    {
        own = files;
        own.push(DESCRIPTION.into());
    }
    match other_file(output, Path::new(""), &own).map_err(|error| unwritable(&error, output))? {
        None => Ok(()),
        Some(file) => {
            let cause = format!("it holds {}, which is not part of a twin", file.display());
            Err(Error::usage(cause, "Give a new folder, or move that away.").in_file(output.display()))
        }
    }
}

fn other_file(root: &Path, within: &Path, own: &[PathBuf]) -> io::Result<Option<PathBuf>> {
    for entry in fs::read_dir(root.join(within))? {
        let entry = entry?;
        let path = within.join(entry.file_name());
        if !own.iter().any(|file| file.starts_with(&path)) {
            return Ok(Some(path));
        }
        if entry.file_type()?.is_dir()
            && let Some(file) = other_file(root, &path, own)?
        {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

fn unwritable(error: &io::Error, output: &Path) -> Error {
    Error::io(error.to_string(), "Give a folder in a place that you can write to.").in_file(output.display())
}
